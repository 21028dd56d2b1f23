"""The method table for scripts: `from robotctl.api import robot`, then `robot.MOUTH`."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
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
else:

    def __getattr__(name):
        from protocols.table import NAMESPACES

        if name not in NAMESPACES:
            raise AttributeError(f"no namespace {name!r}: there are {', '.join(NAMESPACES)}")
        return import_module(f"protocols.{name}")
