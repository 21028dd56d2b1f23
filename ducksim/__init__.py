"""The simulated hardware. No daemon's code imports it."""
