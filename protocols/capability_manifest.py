"""The robot manifest: a description of a robot's abilities, and its digest.

The format comes from quackd, third-party flocking software that these robots interoperate with.
"""

import hashlib
import json
import re
import unicodedata
from collections.abc import Sequence
from typing import Annotated, Literal, Self, TypeVar

from pydantic import AfterValidator, ConfigDict, Field, JsonValue, field_validator, model_validator

from protocols.base_models import Model, matching

T = TypeVar("T")

_ALIASES = {"walk": "move", "walk_to": "go_to", "get_frame": "observe"}


def _unique(values: Sequence[T]) -> Sequence[T]:
    if len(set(values)) != len(values):
        raise ValueError("lists something twice")
    return values


Slug = Annotated[str, matching(r"^[a-z0-9][a-z0-9_-]{0,63}$", "up to 64 of a-z, 0-9, _ and -")]
Amount = Annotated[float, Field(ge=0)]
Sentence = Annotated[str, AfterValidator(lambda text: " ".join(text.split()))]
"""Text with its white space collapsed, as quackd does before it computes the digest."""
Intent = Literal["twist", "skill", "gaze", "sound", "joint", "pose", "gripper"]
Sensor = Literal["camera", "battery", "odometry", "imu", "tof", "microphone", "joint_state"]


class _ManifestModel(Model):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Verb(_ManifestModel):
    name: Slug
    core: bool = False
    description: str = ""
    params_schema: dict[str, JsonValue] = Field(default_factory=dict)
    safety_class: Literal["safe", "confirm", "dangerous"] = "safe"
    timeout_s: Annotated[float, Field(gt=0, le=600)] | None = None


class SafetyAuthority(_ManifestModel):
    native: Literal["none", "robotd_deadman", "lease", "torque_limit", "estop"] = "none"
    deadman: bool = False
    heartbeat_hz: Annotated[float, Field(gt=0, le=50)] = 2.0


class Frame(_ManifestModel):
    reference: Literal["body", "head", "base", "world"] = "body"
    note: str = ""


class _SourcedValue(_ManifestModel):
    confidence: Literal["official", "estimate", "measured"]
    source: Annotated[str, Field(min_length=1)]
    note: str = ""


class Figure(_SourcedValue):
    value: Amount


class Span(_SourcedValue):
    low: Amount
    high: Amount


class Datasheet(_ManifestModel):
    manipulator: Literal["none", "beak", "gripper", "arms"]
    arms: Annotated[int, Field(ge=0, le=4)] = 0
    tethered: bool | None = None
    terrain: Literal["indoor_flat", "indoor", "outdoor"] | None = None
    not_rated: tuple[Sentence, ...] = ()
    cannot: tuple[Sentence, ...] = ()
    notes: tuple[Sentence, ...] = ()
    mass_kg: Figure | None = None
    height_m: Figure | None = None
    dof: Figure | None = None
    payload_kg: Figure | None = None
    reach_m: Figure | None = None
    endurance_min: Figure | None = None
    workspace_height_m: Span | None = None


class Manifest(_ManifestModel):
    manifest: Literal[1] = 1
    id: Slug
    vendor: str
    model: str
    embodiment: Literal["biped", "quadruped", "wheeled", "arm", "humanoid"]
    mobility: Literal["none", "legged", "wheeled"]
    intents: Annotated[tuple[Intent, ...], AfterValidator(_unique)]
    sensors: Annotated[tuple[Sensor, ...], AfterValidator(_unique)] = ()
    verbs: tuple[Verb, ...]
    preconditions: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    safety_authority: SafetyAuthority = Field(default_factory=SafetyAuthority)
    frame: Frame = Field(default_factory=Frame)
    limits: dict[str, float] = Field(default_factory=dict)
    backend: str = ""
    blurb: str = ""
    datasheet: Datasheet | None = None
    extras: dict[str, JsonValue] = Field(default_factory=dict)

    @field_validator("verbs")
    @classmethod
    def _check_verbs(cls, verbs: tuple[Verb, ...]) -> tuple[Verb, ...]:
        names = _unique([verb.name for verb in verbs])
        if alias := min(_ALIASES.keys() & names, default=None):
            raise ValueError(f"{alias} is an alias: call it {_ALIASES[alias]}")
        if any(verb.name == "stop" and verb.safety_class != "safe" for verb in verbs):
            raise ValueError("stop must be safe")
        return verbs if "stop" in names else (*verbs, Verb(name="stop", core=True))

    @model_validator(mode="after")
    def _check_preconditions(self) -> Self:
        if unknown := self.preconditions.keys() - {verb.name for verb in self.verbs}:
            raise ValueError(f"{min(unknown)[:64]!r} has preconditions, but is not among the verbs")
        return self

    def digest(self) -> str:
        """A hash of everything but `id` and `backend`, so identical robots have the same digest."""
        members = self.model_dump(mode="json", exclude={"id", "backend"})
        canonical = json.dumps(members, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        return hashlib.sha256(canonical.encode()).hexdigest()[:16]


def microduck(name: str) -> Manifest:
    """The manifest of a Microduck. Its id is `name`, reduced to the characters that ids allow."""
    core = ("report_state", "stop", "move", "observe", "go_to", "search_scan")
    extra = ("kick", "grab", "sit", "stand", "stand_up", "gaze", "quack")
    return Manifest(
        id=slug(name),
        vendor="pollen-robotics",
        model="microduck",
        embodiment="biped",
        mobility="legged",
        intents=("twist", "skill", "gaze", "sound", "pose"),
        sensors=("camera", "battery", "odometry", "imu", "tof"),
        verbs=tuple(Verb(name=verb, core=verb in core) for verb in (*core, *extra)),
        preconditions=dict.fromkeys(
            ("move", "go_to", "search_scan", "kick", "grab"), ("standing",)
        ),
        safety_authority=SafetyAuthority(native="robotd_deadman", deadman=True),
        backend="ducktroupe",
        blurb="a walking duck, 25 cm tall",
        datasheet=Datasheet(manipulator="beak", tethered=False, terrain="indoor_flat"),
    )


def slug(name: str) -> str:
    """`name` in the characters of an id. Other scripts are spelt in Latin letters."""
    if not name.isascii():
        from anyascii import anyascii  # Imported late, as most names do not need it.

        # anyascii writes some signs, such as the Russian soft sign, as quotes inside a word.
        name = re.sub(
            r"[^\x00-\x7f]+",
            lambda letters: re.sub("['`]", "", anyascii(letters[0])),
            unicodedata.normalize("NFC", name),
        )
    return re.sub(r"[^a-z0-9_-]+", "-", name.lower()).strip("_-")[:64] or "duck"
