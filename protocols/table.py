"""Looks up methods and events by name. Each is defined at the end of a module in NAMESPACES."""

from collections import UserDict
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from itertools import chain
from typing import Any, TypeVar

from protocols.errors import Code, RpcError
from protocols.method import AnyMethod, Event, Method
from protocols.services import SERVICES, WORLD, Service

NAMESPACES = ("session", *chain(*(row.namespaces for row in (*SERVICES.values(), WORLD))))
"""The modules of `protocols` that define methods."""

_PREFIXES = {
    "session": ("hello", "peer"),
    "state": ("robot",),
    "goal": ("robot",),
    "policy_choice": ("robot", "pad"),
    "policy_channel": ("policy",),
    "account_and_os": ("account", "os"),
    "behaviour_permit": ("robot",),
    "recording": ("robot",),
    "calibration": ("robot",),
    "consent": ("consent", "token"),
    "pad_input": ("pad",),
    "ble": ("system",),
    "settings_change": ("system",),
}
"""The first word of a module's method names, where that is not the module's own name."""

Row = TypeVar("Row", AnyMethod, Event[Any])


@cache
def _rows(module: str, kind: object) -> dict[str, Any]:
    values: list[Any] = list(vars(import_module(f"protocols.{module}")).values())
    return {row.name: row for row in values if type(row) is kind}


class _Table(UserDict[str, Row]):
    """Maps names to methods or events, and imports a module only when a lookup needs it.

    Importing every module in NAMESPACES would cost each service 2 MB of memory.
    """

    def __init__(self, kind: type[Row]) -> None:
        super().__init__()
        self._kind: type = kind

    def __missing__(self, name: str) -> Row:
        for module in NAMESPACES:
            prefixes = _PREFIXES.get(module, (module,))
            if name.partition(".")[0] in prefixes and name in (rows := _rows(module, self._kind)):
                return self.data.setdefault(name, rows[name])
        raise KeyError(name)

    def __contains__(self, name: Any) -> bool:
        try:
            return bool(self[name])
        except KeyError:
            return False

    def __iter__(self) -> Iterator[str]:
        rows = [_rows(module, self._kind) for module in NAMESPACES]
        return iter(dict.fromkeys(chain(*rows, self.data)))

    def __len__(self) -> int:
        return sum(1 for _ in self)


METHODS: _Table[AnyMethod] = _Table(Method)
EVENTS: _Table[Event[Any]] = _Table(Event)


def find(name: str, service: Service | None = None) -> AnyMethod:
    """Look up a method. Raises RpcError if it is unknown, or if `service` does not serve it."""
    method = METHODS.get(name)
    if method is None:
        raise RpcError(Code.METHOD_NOT_FOUND, f"unknown method {name[:80]!r}")
    if service and method.service and method.service.name != service.name:
        message = f"{name} is served by {method.service.name}, and this is {service.name}"
        raise RpcError(Code.METHOD_NOT_FOUND, message)
    return method
