"""`system.changeSettings`, the one way in which a program writes the owner's layer of settings."""

from typing import Annotated

from pydantic import Field, JsonValue

from protocols.base_models import Params, Result, matching
from protocols.method import Effect, Lane, Method
from protocols.services import CONFIGD

DottedKey = Annotated[str, matching(r"^\w+(\.\w+){0,7}$", "a key such as safety.max_vx")]


class Change(Params):
    values: Annotated[dict[DottedKey, JsonValue], Field(max_length=64, repr=False)]
    """The new value of each key. Null removes the key from the owner's layer."""


class Changed(Result):
    path: str
    changed: bool


# fmt: off
CHANGE = Method("system.changeSettings", Change, Changed,
                "Change keys in the owner's robotd.toml, which a daemon reads when it starts.",
                service=CONFIGD, effect=Effect.CHANGES, lane=Lane.SLOW, timeout_s=8.0, ours=True)
# fmt: on
