"""padd: turns gamepad input into calls to robotd."""
