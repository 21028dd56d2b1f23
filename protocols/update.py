"""`update.*`."""
