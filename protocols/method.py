"""`Method` and `Event`, the rows of the method table, which also encode and decode their JSON."""

import json
from dataclasses import KW_ONLY, dataclass
from enum import Enum
from functools import cached_property
from typing import Any, Generic, TypeVar, cast

from pydantic import TypeAdapter, ValidationError

from protocols.base_models import NO_PARAMS, Model, NoParams, Params, explain
from protocols.errors import Code, RpcError
from protocols.services import Service
from protocols.via_and_priority import Via

P = TypeVar("P", bound=Params)
R = TypeVar("R")
E = TypeVar("E", bound=Model)


class Effect(Enum):
    """What a method may change, which decides who may call it."""

    READS = "reads"
    STOPS = "stops"
    ACTS = "acts"
    CHANGES = "changes"
    REVEALS = "reveals a secret"

    @property
    def open_to_all(self) -> bool:
        return self in (Effect.READS, Effect.STOPS)


class Lane(Enum):
    """How long a call may take. Each lane has its own connection, so slow calls delay no others."""

    PROMPT = "prompt"
    SLOW = "slow"
    OPERATION = "operation"
    STREAM = "stream"


@dataclass(frozen=True)
class Event(Generic[E]):
    """A notification that a service sends."""

    name: str
    params: type[E]
    summary: str
    _: KW_ONLY
    perishable: bool = False
    """Each event supersedes the previous one, so a late event is dropped instead of sent."""
    ours: bool = False

    def encode(self, params: E) -> bytes:
        return params.model_dump_json().encode()

    def decode(self, params: object) -> E:
        return self.params.model_validate(params)


@dataclass(frozen=True)
class Method(Generic[P, R]):
    name: str
    params: type[P]
    result: type[R]
    summary: str
    _: KW_ONLY
    service: Service | None
    """None when every service answers it."""
    effect: Effect = Effect.READS
    via: Via = Via.LOCAL
    trusts: tuple[str, ...] = ()
    """Has no effect, and stays for programs that pass it. See `access.OWN_CALLS`."""
    needs_consent: bool = False
    """The method reveals what the camera sees, so a network caller needs the owner's consent."""
    lane: Lane = Lane.PROMPT
    timeout_s: float = 5.0
    notifiable: bool = False
    """The method may also be sent as a notification, with no id."""
    latest_wins: bool = False
    """Of a burst of notifications from one connection, only the last matters."""
    never_stale: bool = False
    """The call runs however long it was queued, because a late stop is better than none."""
    urgent: bool = False
    """The call is never queued or shed, and it cancels its sender's queued motion."""
    starts_motion: bool = False
    """The call can move the robot, or allow it to move."""
    walks: bool = False
    """The call drives the legs until the deadman stops them, so a slow link must stop it too."""
    streams: Event[Any] | None = None
    """The event that a call subscribes its connection to. `params.hz`, if any, sets the rate."""
    silent: bool = False
    """The server sends no response to a successful call, only to a failed one."""
    params_optional: bool = False
    ours: bool = False
    """The method is this project's addition to the Microduck's original API."""

    def __hash__(self) -> int:
        return hash(self.name)  # Hashing every field would walk the whole row of its service.

    def is_motion(self, params: object) -> bool:
        """Whether an urgent call cancels this one. A `robot.enable` that disables is no motion."""
        disables = (
            isinstance(params, dict) and params.get("on") is False and not params.get("toggle")
        )
        return self.starts_motion and not disables

    def decode_params(self, params: object) -> P:
        if self.params is NoParams:
            return cast(P, NO_PARAMS)
        if params is None and self.params_optional:
            params = {}
        if not isinstance(params, dict):
            raise RpcError(Code.INVALID_PARAMS, f"{self.name} needs params, as an object")
        try:
            # The params are encoded as JSON again, because pydantic's strict mode converts an array
            # to a tuple, or a string to an enum, only when it parses JSON text.
            return self.params.model_validate_json(json.dumps(params))
        except ValidationError as error:
            raise RpcError(Code.INVALID_PARAMS, f"{self.name}: {explain(error)}") from None

    def encode_params(self, params: P | None) -> bytes:
        return b"{}" if params is None else params.model_dump_json(exclude_unset=True).encode()

    def encode_result(self, result: R) -> bytes:
        return self._result_adapter.serializer.to_json(result)

    def decode_result(self, result: object) -> R:
        try:
            return self._result_adapter.validate_python(result)
        except ValidationError as error:
            message = f"unreadable answer to {self.name}: {explain(error)}"
            raise RpcError(Code.INTERNAL, message) from None

    def prepare(self) -> None:
        """Build the validators now, rather than during the first call."""
        self.params.model_rebuild()
        self._result_adapter.rebuild()
        if self.streams:
            self.streams.params.model_rebuild()

    @cached_property
    def _result_adapter(self) -> TypeAdapter[R]:
        return TypeAdapter(self.result)


AnyMethod = Method[Any, Any]
