"""Emulates the servo bus at the byte level: fifteen servos and an IMU board."""
