"""Gives scripts the API's method definitions, in one module for each namespace.

For example, after `from robotctl.api import robot`, `robot.MOUTH` is the method `robot.mouth`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from protocols.table import NAMESPACES

if TYPE_CHECKING:
    # These imports are only for type checkers and editors. At run time, `__getattr__` imports any
    # namespace, whether or not it is listed here.
    from protocols import (
        behaviour,
        consent,
        flock,
        goal,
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
        "behaviour", "consent", "flock", "goal", "media", "net", "pad", "pad_input", "recording",
        "robot", "state", "system", "tof", "update", "world",
    ]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in NAMESPACES:
        raise AttributeError(f"no namespace {name!r}: there are {', '.join(NAMESPACES)}")
    return import_module(f"protocols.{name}")
