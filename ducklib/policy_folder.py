"""Finds the folder that holds a robot's set of policies."""

import os
from pathlib import Path

from protocols.robot_settings import PolicySettings
from protocols.services import Layout


def installed_set(layout: Layout) -> Path:
    in_state = layout.policies_in_state
    return in_state if os.path.isdir(in_state) else layout.policies  # noqa: PTH112 (never raises)


def set_folder(settings: PolicySettings, layout: Layout) -> Path:
    return layout.root / settings.folder if settings.folder else installed_set(layout)
