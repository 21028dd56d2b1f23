"""configd: manages wifi, the robot's name and secrets, Bluetooth bonds and power."""
