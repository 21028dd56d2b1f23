"""What a network sees and says, for those who run one and those who make one."""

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
"""z, roll and pitch. The body's x, y and yaw, on either side, are always zero."""

OBS = "obs"
ACTIONS = "actions"
STATE_IN = ("h_in", "c_in")
STATE_OUT = ("h_out", "c_out")
