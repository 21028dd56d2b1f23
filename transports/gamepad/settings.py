"""Loads the settings of padd, the gamepad daemon.

They come from the optional `etc/robot/padd.toml`, and from the `[pad*]` tables of `robotd.toml`.
"""

from dataclasses import dataclass

from actors.runtime.class_loader import require_backend
from ducklib.files import read_settings
from ducklib.robotd_toml import read_robotd_toml
from protocols.access import Access, DaemonSettings
from protocols.base_models import Section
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
    padd_file = read_settings(PaddFile, path)
    require_backend(padd_file.input.backend, f"{path}: input.backend")
    tables = read_robotd_toml(PadTables, layout)
    return GamepadSettings(padd_file.access, padd_file.input, tables)
