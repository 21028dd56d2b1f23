"""Finds the folder that holds a robot's set of policies."""

import os
from pathlib import Path

from protocols.robot_settings import PolicySettings
from protocols.services import Layout


def installed_set(layout: Layout) -> Path:
    """The set that `policy.install` has chosen. One in the state folder overrides the usual one."""
    in_state = layout.policies_in_state
    return in_state if os.path.isdir(in_state) else layout.policies  # noqa: PTH112 (never raises)


def active_set(settings: PolicySettings, layout: Layout) -> Path:
    """The set that robotd loads: the folder that the settings name, or else the installed set."""
    return layout.root / settings.folder if settings.folder else installed_set(layout)
