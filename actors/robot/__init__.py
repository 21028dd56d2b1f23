"""robotd: the control loop, and the only code that moves the robot."""
