"""Reads flockd's settings."""

from actors.runtime.storage import read_settings
from protocols.flock_settings import FlockSettings
from protocols.services import Layout


def load(layout: Layout) -> FlockSettings:
    return read_settings(FlockSettings, layout.config / "flockd.toml")
