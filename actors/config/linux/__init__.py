"""The backends on a board: NetworkManager, BlueZ, and systemd with logind and the journal."""
