"""`etc/robot/padd.toml`, which a robot does not need, and the pad's tables of `robotd.toml`."""

from dataclasses import dataclass

from actors.runtime.backends import require_backend
from ducklib.files import read_settings
from protocols.access import Access, DaemonSettings
from protocols.models import Section
from protocols.pad_settings import PadTables
from protocols.services import Layout


class InputSettings(Section):
    backend: str = "transports.gamepad.evdev.EventDevices"
    folder: str = "/dev/input"


class PaddFile(DaemonSettings):
    input: InputSettings = InputSettings()


@dataclass(frozen=True)
class GamepadSettings:
    access: Access
    input: InputSettings
    tables: PadTables


def load(layout: Layout) -> GamepadSettings:
    path = layout.config / "padd.toml"
    own = read_settings(PaddFile, path)
    require_backend(own.input.backend, f"{path}: input.backend")
    tables = read_settings(PadTables, layout.config / "robotd.toml")
    return GamepadSettings(own.access, own.input, tables)
