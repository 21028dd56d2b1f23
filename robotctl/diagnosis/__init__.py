"""The checks of `robotctl doctor`, and the support archive of `robotctl bundle`."""
