"""`pad.input`."""
