"""The gamepad's tables in `etc/robot/robotd.toml`. Every key is optional."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from protocols.models import Section
from protocols.robot import Name

Stick = Literal["left_x", "left_y", "right_x", "right_y"]
Least = Annotated[float, Field(le=0)]
Most = Annotated[float, Field(ge=0)]


class Skills(Section):
    """The skill that each button starts. An empty name leaves the button unbound."""

    a: Name = "sit_toggle"
    b: Name = "ground_pick"
    x: Name = ""
    y: Name = ""
    lb: Name = "kick_left"
    rb: Name = "kick_right"


class Speeds(Section):
    vx_min: Least = -0.3
    vx_max: Most = 0.3
    vy_min: Least = -0.3
    vy_max: Most = 0.3
    vyaw_min: Least = -1.5
    vyaw_max: Most = 1.5


class HeadTravel(Section):
    neck_pitch_max: Most = 2.5
    head_pitch_max: Most = 2.5
    head_yaw_max: Most = 2.5
    head_roll_max: Most = 2.5


class BodyTravel(Section):
    z_min: Least = -0.025
    z_max: Most = 0.010
    pitch_max: Most = 0.26
    roll_max: Most = 0.26


class Rebinding(Section):
    """What is left out stays as the mode has it."""

    source: Stick | Literal["none"] | None = None
    invert: bool | None = None
    gain: Most = 1.0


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
    """The file as padd reads it. The other tables are not its business, mistakes and all."""

    model_config = ConfigDict(extra="ignore")

    pad: Skills = Skills()
    pad_drive: Speeds = Speeds()
    pad_head: HeadTravel = HeadTravel()
    pad_body: BodyTravel = BodyTravel()
    pad_axes: Axes = Axes()
