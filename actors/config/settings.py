"""`etc/robot/configd.toml`, which may be absent."""

from typing import Annotated

from pydantic import Field

from actors.runtime.backends import require_backend
from ducklib.files import read_settings
from protocols.access import Access, DaemonSettings
from protocols.models import Section
from protocols.services import Layout

DeviceName = Annotated[str, Field(min_length=1)]
Backend = str
"""A class that is built from the Layout and these settings."""


class ConfigAccess(Access):
    # The method table narrows what the two gateways may call.
    allow_users: tuple[str, ...] = ("btd", "mediad", "robotd")


class WifiSettings(Section):
    backend: Backend = "actors.config.linux.network_manager.NetworkManager"
    interface: DeviceName | None = None
    """Without one, the first wifi device that NetworkManager manages."""


class BluetoothSettings(Section):
    backend: Backend = "actors.config.linux.bluez.BlueZ"
    adapter: DeviceName | None = None
    """Such as `hci0`. Without one, the first."""


class HostSettings(Section):
    backend: Backend = "actors.config.linux.systemd.Systemd"


class ConfigSettings(DaemonSettings):
    access: ConfigAccess = ConfigAccess()
    wifi: WifiSettings = WifiSettings()
    bluetooth: BluetoothSettings = BluetoothSettings()
    host: HostSettings = HostSettings()


def load(layout: Layout) -> ConfigSettings:
    path = layout.config / "configd.toml"
    settings = read_settings(ConfigSettings, path)
    for table in ("wifi", "bluetooth", "host"):
        require_backend(getattr(settings, table).backend, f"{path}: {table}.backend")
    return settings
