"""Where robotd's settings come from."""

from actors.runtime.storage import read_settings
from protocols.robot_settings import RobotSettings
from protocols.services import Layout


def load(layout: Layout) -> RobotSettings:
    return read_settings(RobotSettings, layout.config / "robotd.toml")
