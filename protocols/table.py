"""The method table. Its rows stand at the foot of each namespace's module, under their shapes."""

from collections import UserDict
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from itertools import chain
from typing import Any, TypeVar

from protocols.errors import Code, RpcError
from protocols.method import AnyMethod, Event, Method
from protocols.services import Service

NAMESPACES = {
    "session": ("hello", "peer"),
    "robot": ("robot",),
    "state": ("robot",),
    "recording": ("robot",),
    "update": ("update",),
    "net": ("net",),
    "system": ("system",),
    "consent": ("consent", "token"),
    "pad": ("pad",),
    "pad_input": ("pad",),
    "tof": ("tof",),
    "ble": ("system",),
    "media": ("media",),
    "flock": ("flock",),
    "world": ("world",),
}
"""Each module of `protocols`, and the first word of the names in it."""

Row = TypeVar("Row", AnyMethod, Event[Any])


@cache
def _rows(module: str, kind: object) -> dict[str, Any]:
    values: list[Any] = list(vars(import_module(f"protocols.{module}")).values())
    return {row.name: row for row in values if type(row) is kind}


class _Table(UserDict[str, Row]):
    """Imports a module when a name in it is first wanted: the rest would cost a service 2 MB."""

    def __init__(self, kind: type[Row]) -> None:
        super().__init__()
        self._kind: type = kind

    def __missing__(self, name: str) -> Row:
        for module, words in NAMESPACES.items():
            if name.partition(".")[0] in words and name in (rows := _rows(module, self._kind)):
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


def find(name: str, service: Service) -> AnyMethod:
    """The row for a call that arrived on `service`'s socket."""
    method = METHODS.get(name)
    if method is None:
        raise RpcError(Code.METHOD_NOT_FOUND, f"unknown method {name[:80]!r}")
    if method.service is not None and method.service != service:
        message = f"{name} is served by {method.service.name}, and this is {service.name}"
        raise RpcError(Code.METHOD_NOT_FOUND, message)
    return method
