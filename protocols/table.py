"""The method table. Its rows stand at the foot of each namespace's module, under their shapes."""

from importlib import import_module
from typing import Any, TypeVar

from protocols.errors import Code, RpcError
from protocols.method import AnyMethod, Event, Method
from protocols.services import Service

NAMESPACES = (
    "session",
    "robot",
    "state",
    "recording",
    "update",
    "net",
    "system",
    "consent",
    "pad",
    "pad_input",
    "tof",
    "ble",
    "media",
    "flock",
    "world",
)

Row = TypeVar("Row", AnyMethod, Event[Any])


def _rows(kind: type[Row]) -> dict[str, Row]:
    modules = [import_module(f"protocols.{name}") for name in NAMESPACES]
    values = [value for module in modules for value in vars(module).values()]
    return {row.name: row for row in values if isinstance(row, kind)}


METHODS: dict[str, AnyMethod] = _rows(Method)
EVENTS: dict[str, Event[Any]] = _rows(Event)


def find(name: str, service: Service) -> AnyMethod:
    """The row for a call that arrived on `service`'s socket."""
    method = METHODS.get(name)
    if method is None:
        raise RpcError(Code.METHOD_NOT_FOUND, f"unknown method {name[:80]!r}")
    if method.service is not None and method.service != service:
        message = f"{name} is served by {method.service.name}, and this is {service.name}"
        raise RpcError(Code.METHOD_NOT_FOUND, message)
    return method
