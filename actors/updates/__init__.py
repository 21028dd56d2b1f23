"""updaterd: the actors around the update engine."""
