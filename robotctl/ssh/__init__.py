"""Reaches a robot's own sockets and files through the system's `ssh`."""
