"""btd's settings, from the optional file `etc/robot/btd.toml`."""

from typing import Annotated

from actors.runtime.class_loader import require_backend
from ducklib.files import read_settings
from protocols.access import DaemonSettings
from protocols.base_models import Section, matching
from protocols.services import Layout


class RadioSettings(Section):
    backend: str = "transports.ble.bluez.BluezRadio"
    adapter: Annotated[str, matching(r"^hci\d+$", "an adapter such as hci0")] = "hci0"


class BleSettings(DaemonSettings):
    radio: RadioSettings = RadioSettings()


def load(layout: Layout) -> BleSettings:
    path = layout.config / "btd.toml"
    settings = read_settings(BleSettings, path)
    require_backend(settings.radio.backend, f"{path}: radio.backend")
    return settings
