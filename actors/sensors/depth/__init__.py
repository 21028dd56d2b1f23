"""tofd: reads the time-of-flight depth sensor in the robot's head, and publishes its frames."""
