"""The duck as numbers: joints, geometry and kinematics. Pure Python, for any service."""
