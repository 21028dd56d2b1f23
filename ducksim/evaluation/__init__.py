"""Measures a gait through the real robotd in virtual time, for `robotctl policy eval`."""
