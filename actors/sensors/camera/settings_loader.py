"""Loads mediad's settings, which are the `[media]` tables of robotd.toml."""

from ducklib.robotd_toml import read_robotd_toml
from protocols import media_defaults
from protocols.media_settings import MediaFile, MediaSettings
from protocols.services import Layout


def load(layout: Layout) -> MediaSettings:
    file = read_robotd_toml(MediaFile, layout)
    return media_defaults.complete(file.media, file.board.row, file.audio.device)
