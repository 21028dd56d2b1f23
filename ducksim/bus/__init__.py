"""Fifteen servos and an IMU board, emulated down to the bytes on their wire."""
