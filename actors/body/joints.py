"""The fifteen joints, in the order of every joint array. Angles are in radians."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import radians


@dataclass(frozen=True)
class Joint:
    name: str
    servo_id: int
    home: float
    """Its angle when the robot stands."""
    rest: float
    """Its angle when the robot is folded down, and stable without torque."""
    travel_deg: tuple[float, float]

    @property
    def travel(self) -> tuple[float, float]:
        return radians(self.travel_deg[0]), radians(self.travel_deg[1])

    def __str__(self) -> str:
        return f"{self.name} (servo {self.servo_id})"


JOINTS: tuple[Joint, ...] = (
    Joint("left_hip_yaw", 20, 0.0, 0.3129, (-25, 30)),
    Joint("left_hip_roll", 21, -0.0873, 0.4050, (-22, 22)),
    Joint("left_hip_pitch", 22, -0.4579, -0.2338, (-90, 90)),
    Joint("left_knee", 23, -0.0049, 1.5493, (-90, 90)),
    Joint("left_ankle", 24, 0.4530, 0.5522, (-90, 90)),
    Joint("neck_pitch", 30, 0.3491, 0.9572, (-90, 60)),
    Joint("head_pitch", 31, 0.3491, 1.4787, (-90, 90)),
    Joint("head_yaw", 32, 0.0, -0.0129, (-170, 170)),
    Joint("head_roll", 33, 0.0, -0.0522, (-25, 25)),
    Joint("mouth", 34, 0.0, -0.0121, (-5, 30)),
    Joint("right_hip_yaw", 10, 0.0, 0.0353, (-30, 25)),
    Joint("right_hip_roll", 11, 0.0873, -0.5660, (-22, 22)),
    Joint("right_hip_pitch", 12, 0.4579, 0.2853, (-90, 90)),
    Joint("right_knee", 13, 0.0049, -1.4696, (-90, 90)),
    Joint("right_ankle", 14, -0.4530, -0.4096, (-90, 90)),
)

Angles = Sequence[float]
"""One value for each joint."""
HeadAngles = tuple[float, float, float, float]
"""The offsets of neck_pitch, head_pitch, head_yaw and head_roll from their `home` angles."""

HOME = tuple(joint.home for joint in JOINTS)
SERVO_IDS = tuple(joint.servo_id for joint in JOINTS)
HEAD = slice(5, 9)
MOUTH = 9
POLICY_JOINTS = tuple(index for index in range(len(JOINTS)) if index != MOUTH)

IMU_ID = 200
SIMULATED_IMU_MODEL = 0x5D0C
"""Only the emulated IMU reports this model number, which the simulator's policies require."""
