"""The head pitches at which the camera sees a ball on the floor."""

import math

from actors.body.planar_geometry import Point

SCAN_PITCH_RAD = 0.45
FEET_PITCH_RAD = 1.0
_HIGHEST_PITCH_RAD = 0.3
_CAMERA_HEIGHT_M = 0.22


def pitch_to(ball: Point) -> float:
    """The head pitch that keeps a ball in view. `ball` is in the trunk's frame."""
    return max(_HIGHEST_PITCH_RAD, min(FEET_PITCH_RAD, math.atan2(_CAMERA_HEIGHT_M, ball.length)))
