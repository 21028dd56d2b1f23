"""`system.*`."""
