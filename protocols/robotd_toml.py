"""The model of the whole of robotd.toml, for checking it. Each daemon reads only its own tables."""

from protocols.base_models import Unsupported
from protocols.media_settings import MediaSettings
from protocols.pad_settings import Axes, BodyTravel, HeadTravel, Skills, Speeds
from protocols.robot_settings import RobotSettings


class RobotdToml(RobotSettings):
    media: MediaSettings = MediaSettings()
    pad: Skills = Skills()
    pad_drive: Speeds = Speeds()
    pad_roller: Unsupported = None
    pad_head: HeadTravel = HeadTravel()
    pad_body: BodyTravel = BodyTravel()
    pad_axes: Axes = Axes()
