"""configd's backends on a real board: NetworkManager, BlueZ and systemd, over D-Bus."""
