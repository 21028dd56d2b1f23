"""Loads mediad's settings, which are the `[media]` tables of robotd.toml."""

from ducklib.files import read_settings
from protocols.media_settings import MediaFile, MediaSettings
from protocols.services import Layout


def load(layout: Layout) -> MediaSettings:
    return read_settings(MediaFile, layout.config / "robotd.toml").media
