"""The model of each settings file."""

from pathlib import Path
from pkgutil import resolve_name

from pydantic import BaseModel

from protocols.media_settings import MediaSettings
from protocols.pad_settings import Axes, BodyTravel, HeadTravel, Skills, Speeds
from protocols.robot_settings import RobotSettings


class RobotdToml(RobotSettings):
    """The whole file, including the tables that mediad and padd read."""

    media: MediaSettings = MediaSettings()
    pad: Skills = Skills()
    pad_drive: Speeds = Speeds()
    pad_head: HeadTravel = HeadTravel()
    pad_body: BodyTravel = BodyTravel()
    pad_axes: Axes = Axes()


MODELS = {
    "robotd.toml": f"{__name__}.RobotdToml",
    "updater.toml": "protocols.update_settings.UpdaterSettings",
    "configd.toml": "actors.config.settings.ConfigSettings",
    "flockd.toml": "protocols.flock_settings.FlockSettings",
    "tofd.toml": "actors.sensors.depth.settings.DepthSettings",
    "btd.toml": "transports.ble.settings.BleSettings",
    "padd.toml": "transports.gamepad.settings.PaddFile",
}


def model_for(path: Path) -> type[BaseModel]:
    """Goes by the name, so `new-updater.toml` is updaterd's. Any other file is robotd's."""
    name = next((name for name in MODELS if Path(name).stem in path.name), "robotd.toml")
    model: type[BaseModel] = resolve_name(MODELS[name])
    return model
