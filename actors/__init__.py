"""The actor systems: the runtime, and one folder for each owner of state."""
