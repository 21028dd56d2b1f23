"""The simulator: emulated hardware for the real daemons to run on. No daemon's code imports it."""
