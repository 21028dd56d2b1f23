"""configd: wifi, the name and secrets, Bluetooth bonds and power. It needs no other service."""
