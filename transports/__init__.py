"""The ways in which outside programs and devices reach the robot's services."""
