"""`pad.status`, `pad.pair` and `pad.forget`."""
