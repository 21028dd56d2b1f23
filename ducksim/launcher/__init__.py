"""`robotctl sim`: supervises the daemons as systemd would, and enables the simulated robots."""
