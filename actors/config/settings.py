"""configd's settings, from the optional file `etc/robot/configd.toml`.

Each `backend` is the dotted name of a class that takes the Layout and these settings.
"""

from typing import Annotated

from pydantic import Field

from actors.runtime.class_loader import require_backend
from ducklib.files import read_settings
from protocols.access import Access, DaemonSettings
from protocols.base_models import Section
from protocols.services import Layout

DeviceName = Annotated[str, Field(min_length=1)]


class ConfigAccess(Access):
    # btd and mediad relay remote clients' calls. Being listed here does not let them call every
    # method: `Account.check_call` also limits each by the transport that it serves.
    allow_users: tuple[str, ...] = ("btd", "mediad", "robotd")


class WifiSettings(Section):
    backend: str = "actors.config.linux.network_manager.NetworkManager"
    interface: DeviceName | None = None
    """The default is the first wifi device that NetworkManager manages."""
    reconnect_s: Annotated[float, Field(ge=0, le=3600)] = 15
    """How often to check whether a saved network must be rejoined. 0 means never."""


class BluetoothSettings(Section):
    backend: str = "actors.config.linux.bluez.BlueZ"
    adapter: DeviceName | None = None
    """Such as `hci0`. The default is the first adapter."""


class HostSettings(Section):
    backend: str = "actors.config.linux.systemd.Systemd"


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
