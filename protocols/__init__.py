"""The formats of everything sent or stored. Does no I/O, and imports no other package of ours."""
