"""The actor runtime, and the workers that own the robot's state, with one folder for each area."""
