"""tofd's settings, from the optional file `etc/robot/tofd.toml`."""

from typing import Annotated, Literal

from pydantic import Field

from actors.runtime.class_loader import require_backend
from ducklib.files import read_settings
from ducklib.robotd_toml import read_robotd_toml
from protocols.access import DaemonSettings
from protocols.base_models import Section
from protocols.boards import BOARDS, BoardFile
from protocols.services import Layout


class SensorSettings(Section):
    backend: str = "actors.sensors.depth.vl53.Vl53"
    link: Literal["i2c", "spi"] = "i2c"
    buses: tuple[str, ...] = BOARDS["zero3"].tof.devices
    """If neither this nor `link` is set, both are the board's."""
    addresses: tuple[Annotated[int, Field(ge=0x08, le=0x77)], ...] = (0x29, 0x52)
    firmware_folder: str = "/etc/robot/firmware"
    """This path and `buses` resolve under `--root`, so a simulation opens no real device."""


class DepthSettings(DaemonSettings):
    sensor: SensorSettings = SensorSettings()


def load(layout: Layout) -> DepthSettings:
    path = layout.config / "tofd.toml"
    settings = read_settings(DepthSettings, path)
    require_backend(settings.sensor.backend, f"{path}: sensor.backend")
    if settings.sensor.model_fields_set & {"link", "buses"}:
        return settings
    tof = read_robotd_toml(BoardFile, layout).board.row.tof
    sensor = settings.sensor.model_copy(update={"link": tof.bus, "buses": tof.devices})
    return settings.model_copy(update={"sensor": sensor})
