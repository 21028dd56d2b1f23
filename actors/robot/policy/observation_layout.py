"""The layout of a policy's observation vector, and the names of its input and output tensors."""

OBS_LEN = 61
ACTION_LEN = 14

GYRO = slice(0, 3)
GRAVITY = slice(3, 6)
POSITIONS = slice(6, 20)
"""Offsets from the home pose."""
VELOCITIES = slice(20, 34)
LAST_ACTION = slice(34, 48)
TWIST = slice(48, 51)
HEAD = slice(51, 55)
BODY = slice(57, 60)
"""The trunk's z, roll and pitch. Elements 55, 56 and 60 are its x, y and yaw, and stay zero."""

# Within an action, or within POSITIONS, VELOCITIES or LAST_ACTION.
LEFT_LEG_JOINTS = slice(0, 5)
HEAD_JOINTS = slice(5, 9)
RIGHT_LEG_JOINTS = slice(9, 14)

OBS = "obs"
ACTIONS = "actions"
STATE_IN = ("h_in", "c_in")
STATE_OUT = ("h_out", "c_out")
