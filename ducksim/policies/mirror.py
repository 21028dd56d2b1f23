"""Matrices that swap left and right. A row times one of them is that row's mirror image."""

import numpy as np

from actors.robot.policy import observation_layout as layout

MIRROR_JOINTS = np.zeros((layout.ACTION_LEN, layout.ACTION_LEN))
MIRROR_JOINTS[layout.LEFT_LEG_JOINTS, layout.RIGHT_LEG_JOINTS] = -np.eye(5)
MIRROR_JOINTS[layout.RIGHT_LEG_JOINTS, layout.LEFT_LEG_JOINTS] = -np.eye(5)
MIRROR_JOINTS[layout.HEAD_JOINTS, layout.HEAD_JOINTS] = np.diag([1, 1, -1, -1])

MIRROR_OBS = np.zeros((layout.OBS_LEN, layout.OBS_LEN))
for _columns, _block in (
    (layout.GYRO, np.diag([-1, 1, -1])),
    (layout.GRAVITY, np.diag([1, -1, 1])),
    (layout.POSITIONS, MIRROR_JOINTS),
    (layout.VELOCITIES, MIRROR_JOINTS),
    (layout.LAST_ACTION, MIRROR_JOINTS),
    (layout.TWIST, np.diag([1, -1, -1])),
    (layout.HEAD, np.diag([1, 1, -1, -1])),
    (layout.BODY, np.diag([1, -1, 1])),
):
    MIRROR_OBS[_columns, _columns] = _block
