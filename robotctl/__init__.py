"""The Python client of a Microduck, and the `robotctl` program.

import robotctl

with robotctl.Robot() as duck:
    duck.move(vx=0.3, seconds=2)
"""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["AsyncRobot", "GoalError", "RefusedError", "Robot", "RpcError", "UnreachableError"]

if TYPE_CHECKING:
    from protocols.errors import RpcError, UnreachableError
    from robotctl.async_client import AsyncRobot
    from robotctl.client import Robot
    from robotctl.errors import GoalError, RefusedError
else:
    # Each name is imported on first use, so that the `robotctl` program starts quickly.
    _MODULES = {
        "AsyncRobot": "robotctl.async_client",
        "GoalError": "robotctl.errors",
        "RefusedError": "robotctl.errors",
        "Robot": "robotctl.client",
        "RpcError": "protocols.errors",
        "UnreachableError": "protocols.errors",
    }

    def __getattr__(name):
        if name in ("api", "behaviour", "lan"):
            return import_module(f"robotctl.{name}")
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_MODULES[name]), name)

    def __dir__():
        return [*__all__, "api", "behaviour", "lan"]
