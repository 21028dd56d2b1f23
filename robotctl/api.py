"""The method table for scripts: `from robotctl.api import robot`, then `robot.MOUTH`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from protocols.table import NAMESPACES

if TYPE_CHECKING:
    # This list only gives type checkers and editors the details. A namespace that is missing from
    # it is still found by `__getattr__`.
    from protocols import (
        consent,
        flock,
        media,
        net,
        pad,
        pad_input,
        recording,
        robot,
        state,
        system,
        tof,
        update,
        world,
    )

    __all__ = [
        "consent", "flock", "media", "net", "pad", "pad_input", "recording", "robot", "state",
        "system", "tof", "update", "world",
    ]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in NAMESPACES:
        raise AttributeError(f"no namespace {name!r}: there are {', '.join(NAMESPACES)}")
    return import_module(f"protocols.{name}")
