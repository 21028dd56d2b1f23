"""Finds settings that a daemon accepts, but that cannot be what their writer meant.

The daemons do not refuse these, because a file that started a daemon once must always start it.
"""

import stat
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ducklib.policy_folder import active_set
from protocols.policy_slots import named_files
from protocols.release import DAEMON
from protocols.robot_settings import RobotSettings
from protocols.services import Layout
from protocols.update_settings import ComponentSettings, UpdaterSettings


def find(settings: BaseModel, written: dict[str, Any], layout: Layout) -> list[str]:
    """`settings` is what was made of the tables in `written`. Each mistake begins with its key."""
    mistakes = list(_paths_from_home(written))
    if isinstance(settings, RobotSettings):
        mistakes += [*_missing_policies(settings, layout), *_temperatures(settings)]
    if isinstance(settings, UpdaterSettings):
        mistakes += [*_interval(written.get("check_interval")), *_components(settings)]
    return mistakes


def _paths_from_home(value: object, key: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _paths_from_home(inner, f"{key}.{name}" if key else name)
    elif isinstance(value, list):
        for inner in value:
            yield from _paths_from_home(inner, key)
    elif isinstance(value, str) and value.startswith("~"):
        yield f'{key}: a daemon has no home folder, so "~" means nothing: write the whole path'


def _missing_policies(settings: RobotSettings, layout: Layout) -> Iterator[str]:
    policy = settings.policy
    if not policy.enabled or (policy.folder or "").startswith("~"):
        return
    folder = active_set(policy, layout)
    if policy.folder and _is_missing(folder, stat.S_ISDIR):
        yield f"policy.folder: there is no folder {folder}"
    for key, file in named_files(policy).items():
        if not file.startswith("~") and _is_missing(folder / file, stat.S_ISREG):
            yield f'{key}: there is no file {folder / file}: correct it, or write "none"'


def _is_missing(path: Path, is_right_kind: Callable[[int], bool]) -> bool:
    """A path that this user may not look at may still be open to the daemon."""
    try:
        return not is_right_kind(path.stat().st_mode)
    except (OSError, ValueError) as error:
        return not isinstance(error, PermissionError)


def _temperatures(settings: RobotSettings) -> Iterator[str]:
    slow_c = settings.safety.thermal_slow_c
    sit_c = settings.safety.thermal_sit_c
    if slow_c >= sit_c:
        yield (
            f"safety.thermal_slow_c: {slow_c:g} is not below thermal_sit_c, {sit_c:g}, "
            "so the robot would sit down without slowing first"
        )


def _interval(written: object) -> Iterator[str]:
    if isinstance(written, int | float) and written:
        advice = f'write "{written:g}h" for hours, or "{written:g}s" for seconds'
        yield f"check_interval: it has no unit, and so counts as seconds: {advice}"


def _components(settings: UpdaterSettings) -> Iterator[str]:
    for name, component in settings.component.items():
        has_its_folder = component.install_dir == ComponentSettings().install_dir
        if name != DAEMON and (has_its_folder or get_close_matches(name, [DAEMON], cutoff=0.8)):
            yield f'component.{name}: the robot\'s own software must be called "{DAEMON}"'
