"""The gamepad's tables in robotd.toml. Every key is optional."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from protocols.base_models import Section, Unsupported
from protocols.robot import Name

Stick = Literal["left_x", "left_y", "right_x", "right_y"]
NonPositive = Annotated[float, Field(le=0)]
NonNegative = Annotated[float, Field(ge=0)]


class Skills(Section):
    """The skill that each button starts. An empty name leaves the button unbound."""

    a: Name = "sit_toggle"
    b: Name = "ground_pick"
    x: Name = ""
    y: Name = ""
    lb: Name = "kick_left"
    rb: Name = "kick_right"


class Speeds(Section):
    vx_min: NonPositive = -0.3
    vx_max: NonNegative = 0.4
    vy_min: NonPositive = -0.3
    vy_max: NonNegative = 0.3
    vyaw_min: NonPositive = -1.0
    vyaw_max: NonNegative = 1.0


class HeadTravel(Section):
    neck_pitch_max: NonNegative = 2.5
    head_pitch_max: NonNegative = 2.5
    head_yaw_max: NonNegative = 2.5
    head_roll_max: NonNegative = 2.5
    expo: Annotated[float, Field(ge=0, le=1)] = 0.6
    """Makes small movements of a stick finer: at 0.6, half a stick gives 28%."""
    max_speed: Unsupported = None


class BodyTravel(Section):
    z_min: NonPositive = -0.025
    z_max: NonNegative = 0.010
    pitch_max: NonNegative = 0.26
    roll_max: NonNegative = 0.26


class Rebinding(Section):
    """Overrides one stick binding. A key that is left out keeps the mode's default."""

    source: Stick | Literal["none"] | None = None
    invert: bool | None = None
    gain: NonNegative = 1.0


class DriveAxes(Section):
    vx: Rebinding = Rebinding()
    vy: Rebinding = Rebinding()
    vyaw: Rebinding = Rebinding()


class HeadAxes(Section):
    neck_pitch: Rebinding = Rebinding()
    head_pitch: Rebinding = Rebinding()
    head_yaw: Rebinding = Rebinding()
    head_roll: Rebinding = Rebinding()


class HeadDriveAxes(DriveAxes, HeadAxes):
    pass


class BodyPoseAxes(HeadAxes):
    z: Rebinding = Rebinding()
    pitch: Rebinding = Rebinding()
    roll: Rebinding = Rebinding()


class Axes(Section):
    deadzone: Annotated[float, Field(ge=0, lt=1)] = 0.1
    drive: DriveAxes = DriveAxes()
    head: HeadAxes = HeadAxes()
    head_drive: HeadDriveAxes = HeadDriveAxes()
    body_pose: BodyPoseAxes = BodyPoseAxes()


class PadTables(Section):
    """The tables that padd reads. It ignores all other tables, even if they contain mistakes."""

    model_config = ConfigDict(extra="ignore")

    pad: Skills = Skills()
    pad_drive: Speeds = Speeds()
    pad_roller: Unsupported = None
    pad_head: HeadTravel = HeadTravel()
    pad_body: BodyTravel = BodyTravel()
    pad_axes: Axes = Axes()
