"""Loads robotd.toml, and warns about keys in it that have no effect."""

import logging

from ducklib.files import read_settings
from protocols.robot_settings import RobotSettings, unused_keys
from protocols.services import Layout

log = logging.getLogger(__name__)


def load(layout: Layout) -> RobotSettings:
    path = layout.config / "robotd.toml"
    settings = read_settings(RobotSettings, path)
    if unused := unused_keys(settings):
        log.warning("%s: these settings have no effect here: %s", path, ", ".join(unused))
    return settings
