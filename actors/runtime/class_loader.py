"""Loads a class by its dotted name, as the service table and the settings files give it."""

from importlib import import_module
from typing import Any

from protocols.file_parsing import DocumentError

_MOVED = (
    ("actors.sim.dial.", "ducksim.shared_clock."),
    ("actors.sim.radio.", "ducksim.ble_radio."),
    ("actors.sim.updates.units.", "ducksim.updates.service_manager."),
    ("actors.sim.", "ducksim."),
)
"""Pairs of an old module prefix, which a settings file may contain, and its replacement."""


def resolve(dotted: str) -> Any:
    """The class or function of this name. An error from importing its module propagates."""
    for old, new in _MOVED:
        if dotted.startswith(old):
            dotted = new + dotted.removeprefix(old)
    module, _, name = dotted.rpartition(".")
    return getattr(import_module(module), name)


def require_backend(name: str, where: str) -> None:
    """Raise DocumentError if `name` cannot be imported, before it can crash a worker repeatedly."""
    try:
        resolve(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise DocumentError(f"{where}: {error}") from None
