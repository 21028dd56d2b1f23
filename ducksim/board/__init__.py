"""Simulated wifi, Bluetooth and system backends for configd. None controls the real machine."""
