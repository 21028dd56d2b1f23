"""Loads robotd's settings, and finds the mistakes in robotd.toml that do not stop it."""

import logging

from ducklib.robotd_toml import read_layers
from protocols.base_models import unsupported_keys
from protocols.file_parsing import DocumentError
from protocols.robot_settings import RobotSettings
from protocols.robotd_toml import RobotdToml
from protocols.services import Layout

log = logging.getLogger(__name__)


class LoadedSettings(RobotSettings):
    """The settings, with what was wrong in their files when robotd started."""

    warnings: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    """What is left out of the owner's layer. It makes health degraded."""


def load(layout: Layout) -> LoadedSettings:
    own = read_layers(RobotSettings, layout)
    try:  # Only robotd reports health, so it checks mediad's and padd's tables too.
        whole = read_layers(RobotdToml, layout)
    except DocumentError as error:
        ignored = own.ignored
        warnings = (*ignored, *own.unknown, *str(error).splitlines())
    else:
        ignored = whole.ignored
        warnings = (*ignored, *whole.unknown)
        if unsupported := unsupported_keys(whole.settings):
            log.warning("these settings are unsupported here: %s", ", ".join(unsupported))
    for warning in warnings:
        log.warning("%s", warning)
    return LoadedSettings.model_construct(**dict(own.settings), warnings=warnings, ignored=ignored)
