"""Runs the real robotd and its bus driver on the physics, in one process and in virtual time."""
