"""Loads mediad's settings, which are the `[media]` tables of robotd.toml."""

from ducklib.robotd_toml import read_robotd_toml
from protocols.media_settings import MediaFile, MediaSettings
from protocols.services import Layout


def load(layout: Layout) -> MediaSettings:
    return read_robotd_toml(MediaFile, layout).media
