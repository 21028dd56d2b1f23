"""Checks the settings files, by loading them as each service will at its next start."""

import contextlib
import logging
from collections.abc import Iterator
from pkgutil import resolve_name

from ducklib.files import read_settings
from ducklib.robotd_toml import read_robotd_toml
from protocols.file_parsing import DocumentError
from protocols.robot_settings import RobotSettings, SafetySettings
from protocols.services import SERVICES, Layout
from protocols.update_settings import UpdaterSettings
from robotctl.diagnosis.finding import Finding, denied, fail, ok, warn
from robotctl.diagnosis.settings_files import MODELS, check


def examine(layout: Layout) -> Iterator[Finding]:
    logging.disable()  # The loaders log warnings that are meant for a daemon's journal.
    try:
        faults = [_fault(name, layout) for name in SERVICES]
    finally:
        logging.disable(logging.NOTSET)
    faults += _mistakes(layout)
    # Several services read robotd.toml, so drop the duplicate findings.
    yield from dict.fromkeys(filter(None, faults)) or [ok("the settings", "are valid")]


def safety(layout: Layout) -> SafetySettings:
    with contextlib.suppress(DocumentError):
        return read_robotd_toml(RobotSettings, layout).safety
    return SafetySettings()


def _mistakes(layout: Layout) -> Iterator[Finding]:
    for name in MODELS:
        with contextlib.suppress(Exception):  # `_fault` reports a file that cannot be loaded.
            checked = check(layout.config / name, layout)
            for mistake in checked.mistakes:
                path, _, cause = mistake.partition(".toml: ")
                yield warn(f"{path}.toml", f"has a mistake: {cause}", "correct it before a restart")
            if checked.unsupported:
                yield ok(name, f"has unsupported keys: {', '.join(checked.unsupported)}")


def _fault(service: str, layout: Layout) -> Finding | None:
    try:
        # updaterd's own loader ignores errors so that updaterd always starts, so bypass the loader.
        if service == "updaterd":
            read_settings(UpdaterSettings, layout.config / "updater.toml")
        else:
            resolve_name(SERVICES[service].settings)(layout)
    except DocumentError as error:
        path, _, cause = str(error).partition(".toml: ")
        if isinstance(error.__context__, PermissionError):
            return denied(f"{path}.toml")
        cause = cause.replace(f"\n{path}.toml: ", "; ")
        return fail(f"{path}.toml", f"cannot be used: {cause}", "correct it before a restart")
    except Exception as error:  # The code of a damaged release can raise anything.
        says = f"cannot load its settings: {error!r}"
        return fail(service, says, 'run "robotctl update rollback"')
    return None
