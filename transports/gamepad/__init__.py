"""padd, the gamepad daemon: turns gamepad input into calls to robotd, the control daemon."""
