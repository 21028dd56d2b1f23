"""The model of the robot's body: joints, geometry and kinematics. It has no I/O."""
