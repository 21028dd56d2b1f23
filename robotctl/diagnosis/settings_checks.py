"""Findings on the settings files, read as each service will read them at its next start."""

import contextlib
import logging
from collections.abc import Iterator
from pkgutil import resolve_name

from ducklib.files import read_settings
from protocols.parsing import DocumentError
from protocols.robot_settings import RobotSettings, SafetySettings
from protocols.services import SERVICES, Layout
from protocols.update_settings import UpdaterSettings
from robotctl.diagnosis.finding import Finding, denied, fail, ok


def examine(layout: Layout) -> Iterator[Finding]:
    logging.disable()  # The loaders' remarks are for a daemon's log.
    try:
        faults = {name: _fault(name, layout) for name in SERVICES}
    finally:
        logging.disable(logging.NOTSET)
    # Three services read robotd.toml, and each would report the same slip of syntax.
    yield from dict.fromkeys(filter(None, faults.values())) or [ok("the settings", "are valid")]


def safety(layout: Layout) -> SafetySettings:
    with contextlib.suppress(DocumentError):
        return read_settings(RobotSettings, layout.config / "robotd.toml").safety
    return SafetySettings()


def _fault(service: str, layout: Layout) -> Finding | None:
    try:
        if service == "updaterd":  # Its own loader forgives all, so that it always starts.
            read_settings(UpdaterSettings, layout.config / "updater.toml")
        else:
            resolve_name(SERVICES[service].settings)(layout)
    except DocumentError as error:
        path, _, cause = str(error).partition(".toml: ")
        if isinstance(error.__context__, PermissionError):
            return denied(f"{path}.toml")
        cause = cause.replace(f"\n{path}.toml: ", "; ")
        return fail(f"{path}.toml", f"cannot be used: {cause}", "correct it before a restart")
    except Exception as error:  # A damaged release can raise anything, and must still be examined.
        says = f"cannot load its settings: {error!r}"
        return fail(service, says, 'run "robotctl update rollback"')
    return None
