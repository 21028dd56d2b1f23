"""`robotctl doctor` and `robotctl bundle`: ask everything at once, and rely on no one answer."""
