"""This robot's own corrections to its joint angles and its IMU, and the file that keeps them."""

from math import radians
from typing import Annotated, Literal

from pydantic import Field

from protocols.base_models import Maybe, NoParams, Params, Result
from protocols.method import Effect, Lane, Method
from protocols.services import ROBOTD

MAX_JOINT_OFFSET_DEG = 10
MAX_IMU_TILT_DEG = 8
SAVE_TIMEOUT_S = 20.0

PoseName = Literal["legs", "head"]
_MAX_OFFSET = radians(MAX_JOINT_OFFSET_DEG)
_MAX_TILT = radians(MAX_IMU_TILT_DEG)
Offset = Annotated[float, Field(ge=-_MAX_OFFSET, le=_MAX_OFFSET)]
Tilt = Annotated[float, Field(ge=-_MAX_TILT, le=_MAX_TILT)]


class Calibration(Params):
    """Angles are in radians. With every member left out, nothing is corrected."""

    joint_offsets: dict[Annotated[str, Field(max_length=32)], Offset] = Field(default={})
    """By joint name: what the servo reads, less the joint's true angle. At most 10° either way."""
    imu_roll: Tilt = 0.0
    imu_pitch: Tilt = 0.0
    """The roll and the pitch that the uncorrected IMU reads on a level trunk. At most 8° each."""


class CalibrationRecord(Result):
    """`var/lib/robot/robotd/calibration.json`."""

    version: Literal[1] = 1
    current: Calibration = Calibration()
    previous: Calibration | None = None


class CalibrationStatus(Result):
    current: Calibration
    previous: Calibration | None
    """What `robot.undoCalibration` would bring back."""
    torque_off: bool
    """Whether every servo is limp. The calibration can be changed only then."""
    problem: Maybe[str] = None
    """Why the stored calibration is not in use."""


_CHANGES = Effect.CHANGES
_TIMEOUT_S = SAVE_TIMEOUT_S + 5

# fmt: off
GET = Method("robot.calibration", NoParams, CalibrationStatus,
             "The joint offsets and the IMU's level that robotd corrects for.",
             service=ROBOTD, ours=True)
SET = Method("robot.setCalibration", Calibration, CalibrationStatus,
             "Store a calibration, and apply it. The torque must be off.",
             service=ROBOTD, effect=_CHANGES, lane=Lane.SLOW, timeout_s=_TIMEOUT_S, ours=True)
UNDO = Method("robot.undoCalibration", NoParams, CalibrationStatus,
              "Swap the calibration with the one before it. The torque must be off.",
              service=ROBOTD, effect=_CHANGES, lane=Lane.SLOW, timeout_s=_TIMEOUT_S, ours=True)
# fmt: on
