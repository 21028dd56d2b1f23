"""tofd's settings, from the optional file `etc/robot/tofd.toml`."""

from typing import Annotated

from pydantic import Field

from actors.runtime.class_loader import require_backend
from ducklib.files import read_settings
from protocols.access import DaemonSettings
from protocols.base_models import Section
from protocols.services import Layout


class SensorSettings(Section):
    backend: str = "actors.sensors.depth.vl53.Vl53"
    buses: tuple[str, ...] = ("/dev/i2c-pihat", "/dev/i2c-3")
    addresses: tuple[Annotated[int, Field(ge=0x08, le=0x77)], ...] = (0x29, 0x52)
    firmware_folder: str = "/etc/robot/firmware"
    """This path and `buses` resolve under `--root`, so a simulation opens no real device."""


class DepthSettings(DaemonSettings):
    sensor: SensorSettings = SensorSettings()


def load(layout: Layout) -> DepthSettings:
    path = layout.config / "tofd.toml"
    settings = read_settings(DepthSettings, path)
    require_backend(settings.sensor.backend, f"{path}: sensor.backend")
    return settings
