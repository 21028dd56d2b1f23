"""Generates the API page: `python -m tests.robotctl.api_page > docs/reference/api.md`."""

import ast
import inspect
import json
from collections.abc import Iterable, Iterator
from enum import Enum
from itertools import pairwise
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from protocols import rpc, session, table
from protocols.base_models import Params
from protocols.errors import Code, RpcError
from protocols.method import AnyMethod, Event
from protocols.services import WORLD, Service
from protocols.via_and_priority import Via
from robotctl.cli.exit_codes import exit_for

_INTRODUCTION = f"""\
# The API

This page is generated from the method table: \
`python -m tests.robotctl.api_page > docs/reference/api.md`.

Each service speaks JSON-RPC 2.0 on its own Unix socket, one UTF-8 object a line, with no batches.
An `id` is any number, a string or null. Only a request with no `id` is a notification.
A connection is served in order, except that a stop, halt, relax or shutdown
[overtakes and cancels](../explanation/safety.md#the-five-rules) its sender's queued motion.
Every call has the model that it has in Microduck API \
{session.API_VERSION};
**†** marks a method or an event that is our addition. Results may carry members that upstream's
lack, so ignore those that you do not know. Params are strict: an unknown member, a wrong type or
nesting past {rpc.MAX_DEPTH} levels is an error that names the cause.

Units are metres, radians and seconds. In the trunk's frame x is forward, y left and z up.

```console
$ echo '{{"jsonrpc":"2.0","id":1,"method":"robot.mode"}}' | nc -UN /run/robotd.sock
{{"jsonrpc":"2.0","id":1,"result":{{"mode":"walk"}}}}
```

| Column | Meaning |
|---|---|
| Effect | Whoever can open the socket may call what `reads` or `stops`. The rest needs an account \
that the service's `[access]` table allows |
| Also over | The transports that may carry the method, besides the socket |
| Params, Result | A dash is none. `name?` is a member that may be absent |
"""
_NOT_SERVED = """\
## What upstream has and we lack

Each of these gets error -32601, which names the method.

| Methods | Why |
|---|---|
| `robot.autonomous`, `.laserTrack`, `.theremin`, `.soccer`, `.chorale`, `.vetbook*`, \
`vetbook.share`, `media.laser`, `.ball`, `nfc.*`, `photo.*`, `map.*`, `detector.*` | Toys, \
with daemons and models of their own. Write a [behaviour](python.md#behaviours) instead |
| `robot.flashlight`, `head_imu.stream` | Nothing here drives that LED or reads that sensor |
| `telemetry.*` | Nothing is sent to anyone, and upstream's clients read the error as "off" |

Secure Bluetooth is missing too: its key is in each robot's EEPROM, and we have no robot to check \
it on. So the maker's phone app cannot reach a factory-coded robot. `robot.do` has no keyframed \
emotions. `robot.loadPolicy`, `robot.setSkill` and installing policies stay off the network, \
as they choose what code moves the robot.
"""
_TRANSPORTS = {Via.BLE: "BLE", Via.NETWORK: "WebRTC, WebSocket", Via.MQTT: "MQTT"}
_SCALARS = {bool: "boolean", int: "integer", float: "number", str: "string", NoneType: "null"}
_BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<", "min_length": "length ≥"}
_BOUNDS |= {"max_length": "length ≤"}


class _Page:
    def __init__(self) -> None:
        self._models: list[type[BaseModel]] = []

    def lines(self) -> Iterator[str]:
        yield _INTRODUCTION
        methods = sorted(table.METHODS.values(), key=lambda method: method.service == WORLD)
        services = list(dict.fromkeys(method.service for method in methods))
        for service in services:
            yield from _heading(service)
            rows = (self._method(method) for method in methods if method.service == service)
            yield from _table(("Method", "Params", "Result", "Effect", "Also over", "Notes"), rows)
        yield _NOT_SERVED
        yield "## Events\n\nAn event is a notification from a service.\n"
        events = map(self._event, table.EVENTS.values())
        yield from _table(("Event", "Params", "Notes"), events)
        yield "## Errors\n\nA refused command is not an error: its result has `accepted: false`.\n"
        yield from _table(("Code", "Meaning", "robotctl exits with"), map(_error, Code))
        yield "## Models\n"
        for model in self._models:  # The list grows, because a model may refer to other models.
            yield from self._model(model)

    def _method(self, method: AnyMethod) -> tuple[str, ...]:
        notes = [method.summary]
        if method.notifiable:
            notes.append("Also works as a notification.")
        if method.streams and method.streams.name not in method.summary:
            notes.append(f"Streams `{method.streams.name}`.")
        return (
            _name(method),
            self._type(method.params),
            "no reply" if method.silent else self._type(method.result),
            method.effect.value,
            ", ".join(_TRANSPORTS[via] for via in method.via),
            " ".join(notes),
        )

    def _event(self, event: Event[Any]) -> tuple[str, ...]:
        drop_note = " A slow reader loses some." if event.perishable else ""
        return _name(event), self._type(event.params), event.summary + drop_note

    def _model(self, model: type[BaseModel]) -> Iterator[str]:
        yield f"### {_title(model)}\n"
        if model.__doc__:
            yield inspect.cleandoc(model.__doc__) + "\n"
        notes = _member_notes(model)
        rows = (
            self._member(name, field, issubclass(model, Params), notes.get(name, ""))
            for name, field in model.model_fields.items()
        )
        yield from _table(("Member", "Type", "Notes"), rows)

    def _member(self, name: str, field: FieldInfo, is_input: bool, note: str) -> tuple[str, ...]:
        kind = self._type(field.annotation) + _bounds(field.metadata)
        label = field.alias or name
        if is_input and not field.is_required():
            label += "?"
            default = field.get_default(call_default_factory=True)
            if default is not None and not isinstance(default, BaseModel):
                note = f"{note} Default `{json.dumps(to_jsonable_python(default))}`.".strip()
        elif field.exclude_if:
            label += "?"
            kind = kind.replace(" or null", "")
        return f"`{label}`", kind, note

    def _type(self, kind: Any) -> str:
        origin = get_origin(kind)
        inner = get_args(kind)
        if origin is Annotated:
            return self._type(inner[0]) + _bounds(inner[1:])
        if origin in (Union, UnionType):
            return " or ".join(map(self._type, inner))
        if origin is Literal:
            return " or ".join(f"`{json.dumps(value)}`" for value in inner)
        if origin is dict:
            return f"{{name: {self._type(inner[1])}}}"
        if origin:
            return f"[{', '.join('…' if item is ... else self._type(item) for item in inner)}]"
        return self._class(kind)

    def _class(self, kind: Any) -> str:
        if isinstance(kind, type) and issubclass(kind, Enum):
            return " or ".join(f"`{json.dumps(member.value)}`" for member in kind)
        if not (isinstance(kind, type) and issubclass(kind, BaseModel)):
            return _SCALARS.get(kind, "any")
        if not kind.model_fields:
            return "-" if issubclass(kind, Params) else "`{}`"
        if kind not in self._models:
            self._models.append(kind)
        return f"[{kind.__name__}](#{_title(kind).replace('.', '').lower()})"


def render() -> str:
    return "\n".join(_Page().lines())


def _heading(service: Service | None) -> Iterator[str]:
    if service is None:
        yield "## Every service\n"
    elif service == WORLD:
        yield "## The simulator's world\n"
        yield f"Only the simulator has these. They are on `{service.socket}` in its folder.\n"
    elif not service.socket:
        yield f"## {service.name}\n\nIt has no socket: it answers these for its own peers.\n"
    else:
        yield f"## {service.name}\n"
        yield f"On `/{service.socket}`. A line may be {service.max_line_bytes // 1024} KiB long.\n"


def _table(headers: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> Iterator[str]:
    yield f"| {' | '.join(headers)} |\n{'|---' * len(headers)}|"
    for row in rows:
        yield "| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |"
    yield ""


def _name(row: AnyMethod | Event[Any]) -> str:
    return f"`{row.name}` †" if row.ours else f"`{row.name}`"


def _title(model: type[BaseModel]) -> str:
    return f"{model.__module__.rpartition('.')[2]}.{model.__name__}"


def _error(code: Code) -> tuple[str, ...]:
    return str(code.value), code.name.lower().replace("_", " "), str(exit_for(RpcError(code, "")))


def _bounds(metadata: Iterable[object]) -> str:
    rules = [rule for item in metadata for rule in getattr(item, "metadata", [item])]
    found = [
        f"{sign} {getattr(rule, name):.12g}"
        for rule in rules
        for name, sign in _BOUNDS.items()
        if getattr(rule, name, None) is not None
    ]
    return f" ({', '.join(found)})" if found else ""


def _member_notes(model: type[BaseModel]) -> dict[str, str]:
    """Each field's docstring. Python discards these, so they are parsed from the source."""
    notes = {}
    for ancestor in reversed(model.__mro__):
        if not ancestor.__module__.startswith("protocols."):
            continue
        (definition,) = ast.parse(inspect.getsource(ancestor)).body
        assert isinstance(definition, ast.ClassDef)
        for pair in pairwise(definition.body):
            match pair:
                case ast.AnnAssign(ast.Name(member)), ast.Expr(ast.Constant(str(note))):
                    notes[member] = " ".join(note.split())
    return notes


if __name__ == "__main__":
    print(render(), end="")
