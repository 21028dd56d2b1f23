"""Checks the settings files, by loading them as each service will at its next start."""

import contextlib
import logging
from collections.abc import Iterator
from pkgutil import resolve_name

from ducklib.files import read_settings
from protocols.file_parsing import DocumentError
from protocols.robot_settings import RobotSettings, SafetySettings
from protocols.services import SERVICES, Layout
from protocols.update_settings import UpdaterSettings
from robotctl.diagnosis import settings_mistakes
from robotctl.diagnosis.finding import Finding, denied, fail, ok, warn
from robotctl.diagnosis.settings_files import MODELS, model_for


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
        return read_settings(RobotSettings, layout.config / "robotd.toml").safety
    return SafetySettings()


def _mistakes(layout: Layout) -> Iterator[Finding]:
    for name in MODELS:
        path = layout.config / name
        with contextlib.suppress(Exception):  # `_fault` reports a file that cannot be loaded.
            settings = read_settings(model_for(path), path)
            for mistake in settings_mistakes.find(settings, path, layout):
                yield warn(str(path), f"has a mistake in {mistake}", "correct it before a restart")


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
