"""What `robotctl sim` runs. It does the jobs of systemd and of the ducks' owner."""
