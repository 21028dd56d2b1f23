"""The pydantic base classes for a call's params, its result, and a table in a settings file."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import ErrorDetails

T = TypeVar("T")

Maybe = Annotated[T | None, Field(exclude_if=lambda value: value is None)]
"""A field that is left out of the JSON when it is None. A plain `T | None` is sent as null."""

Positive = Annotated[float, Field(gt=0)]
Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]


class Model(BaseModel):
    # Validators are built on first use, so a short command builds only those that it needs.
    model_config = ConfigDict(
        frozen=True,
        defer_build=True,
        hide_input_in_errors=True,
        serialize_by_alias=True,
        validate_by_name=True,
    )


class Params(Model):
    """Untrusted input. Types must match exactly, numbers must be finite, and keys must be known."""

    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)


class Result(Model):
    """A call's result. Unknown keys are ignored, so a later release can add fields."""


class Section(Params):
    """A table in a TOML file that a person edits, such as a settings file."""


UNSUPPORTED = "unsupported"
Unsupported = Annotated[Any, Field(exclude=True, repr=False, description=UNSUPPORTED)]
"""A setting of the original Microduck daemons. It loads, and has no effect."""


def unsupported_keys(section: Section) -> list[str]:
    """The dotted names of the `Unsupported` keys that are set."""
    keys = []
    for name, value in section:
        is_unsupported = type(section).model_fields[name].description == UNSUPPORTED
        if isinstance(value, Section):
            keys += [f"{name}.{key}" for key in unsupported_keys(value)]
        elif is_unsupported and value not in (None, {}):
            keys.append(name)
    return keys


class NoParams(Params):
    """For a method that takes nothing. `Method.decode_params` discards any params that are sent."""


NO_PARAMS = NoParams.model_construct()


class Empty(Result):
    """For a method with nothing to report."""


_PATTERN_MEANINGS: dict[str, str] = {}


def matching(pattern: str, meaning: str, **limits: Any) -> Any:
    """A `Field` for text that must match `pattern`. An error says that it "must be" `meaning`."""
    _PATTERN_MEANINGS[pattern] = meaning
    return Field(pattern=pattern, **limits)


ClassName = Annotated[str, matching(r"^[A-Za-z0-9_]+(\.[A-Za-z0-9_]+)+$", "a class's dotted name")]
"""With `\\w`, which matches any script, this pattern would take 1 MB of each service's memory."""


def message_of(fault: ErrorDetails) -> str:
    """pydantic's message, without its prefixes and regular expressions."""
    if fault["type"] == "string_pattern_mismatch":
        return f"must be {_PATTERN_MEANINGS.get(fault['ctx']['pattern'], 'in another form')}"
    return fault["msg"].removeprefix("Value error, ")


def explain(error: ValidationError) -> str:
    """Describe up to five invalid fields. Their values are left out, as they may be secrets."""
    causes = []
    for fault in error.errors(include_input=False, include_url=False)[:5]:
        member = ".".join(map(str, fault["loc"]))[:80]
        cause = "unknown member" if fault["type"] == "extra_forbidden" else message_of(fault)
        causes.append(f"{member}: {cause}" if member else cause)
    return "; ".join(causes)
