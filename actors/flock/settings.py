"""Reads flockd.toml, and checks that the clock backend that it names exists."""

from actors.runtime.class_loader import require_backend
from ducklib.files import read_settings
from protocols.flock_settings import FlockSettings
from protocols.services import Layout


def load(layout: Layout) -> FlockSettings:
    path = layout.config / "flockd.toml"
    settings = read_settings(FlockSettings, path)
    require_backend(settings.member.clock, f"{path}: member.clock")
    return settings
