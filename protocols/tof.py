"""`tof.stream`."""
