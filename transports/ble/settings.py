"""`etc/robot/btd.toml`, which a robot does not need."""

import pkgutil
from typing import Annotated

from pydantic import Field

from actors.runtime.storage import read_settings
from protocols.access import DaemonSettings
from protocols.documents import DocumentError
from protocols.services import Layout
from protocols.shapes import Section


class RadioSettings(Section):
    backend: str = "transports.ble.bluez.BluezRadio"
    adapter: Annotated[str, Field(pattern=r"^hci\d+$")] = "hci0"


class BleSettings(DaemonSettings):
    radio: RadioSettings = RadioSettings()


def load(layout: Layout) -> BleSettings:
    path = layout.config / "btd.toml"
    settings = read_settings(BleSettings, path)
    try:
        pkgutil.resolve_name(settings.radio.backend)
    except (ImportError, AttributeError, ValueError) as error:
        raise DocumentError(f"{path}: radio.backend: {error}") from None
    return settings
