"""The format of everything that is sent or stored. It does no I/O, and imports no other package."""
