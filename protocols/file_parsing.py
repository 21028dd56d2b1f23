"""Parses TOML and JSON files into models, with errors that tell a person what to change."""

import difflib
import io
import json
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from protocols.base_models import message_of
from protocols.rpc import MAX_DEPTH, too_deep
from protocols.syntax_hints import hint_for

MAX_DOCUMENT_BYTES = 1024 * 1024

_MAX_ERRORS_SHOWN = 10
_MAX_KEY_LENGTH_SHOWN = 80
_CLOSE_ENOUGH = 0.7
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+"""
_LONG_DOTTED_KEY = re.compile(rf"(?:\.{_KEY_PART}){{{MAX_DEPTH}}}")
_NEWER_FORMAT_ADVICE = "a later release may have written this file"
# Advice for a value of the wrong type, keyed by pydantic's error and the type that was given.
_TYPE_ADVICE: dict[tuple[str, type], str] = {
    ("int_type", str): "write a number, with no quotes",
    ("float_type", str): "write a number, with no quotes",
    ("int_type", float): "write it with no decimal point",
    ("bool_type", str): "write true or false, with no quotes",
    ("bool_type", int): "write true or false",
    ("string_type", int): "put it in double quotes",
    ("string_type", float): "put it in double quotes",
    ("tuple_type", str): 'write a list, as ["one", "two"] or [1, 2]',
    ("tuple_type", int): "write a list in square brackets",
    ("tuple_type", float): "write a list in square brackets",
    ("tuple_type", dict): "write a list, or give each table a heading in [[double brackets]]",
}

M = TypeVar("M", bound=BaseModel)


class DocumentError(ValueError):
    """A file that cannot be used. The message names the file and the cause."""


def decode(data: bytes, name: str, limit_bytes: int = MAX_DOCUMENT_BYTES) -> str:
    """Decode UTF-8 text, accepting a byte-order mark and any style of line ending."""
    if len(data) > limit_bytes:
        raise DocumentError(f"{name}: larger than {limit_bytes} bytes")
    try:
        return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise DocumentError(f"{name}: not UTF-8 at byte {error.start}: save it as UTF-8") from None


def parse_toml(model: type[M], data: bytes, name: str) -> M:
    return validate(model, load_toml(data, name), name)


def parse_json(model: type[M], data: bytes, name: str) -> M:
    loads = partial(json.loads, object_pairs_hook=_reject_duplicate_keys)
    return validate(model, _load(data, name, loads), name)


def load_toml(data: bytes, name: str) -> dict[str, Any]:
    """The file's tables, checked for syntax, size and depth only."""
    tables: dict[str, Any] = _load(data, name, _load_toml)
    return tables


def to_model(model: type[M], value: object) -> M:
    """Raises ValidationError. A strict model takes a list for a tuple only from JSON text."""
    return model.model_validate_json(json.dumps(value, default=str))


def _load_toml(text: str) -> object:
    # tomllib takes quadratic time on a key with many parts (a.b.c...), so refuse it as too deep.
    if _LONG_DOTTED_KEY.search(text):
        raise RecursionError
    return tomllib.loads(text)


def _reject_duplicate_keys(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(members := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key[:_MAX_KEY_LENGTH_SHOWN]!r} is given twice: keep one")
    return members


def _load(data: bytes, name: str, loads: Callable[[str], Any]) -> Any:
    text = decode(data, name)
    try:
        if too_deep(value := loads(text)):
            raise RecursionError
        return value
    except ValueError as error:
        causes = (name, str(error), hint_for(text, error))
        raise DocumentError(": ".join(filter(None, causes))) from None
    except RecursionError:
        raise DocumentError(f"{name}: nested too deeply, past {MAX_DEPTH} levels") from None


def validate(model: type[M], value: object, name: str) -> M:
    try:
        return to_model(model, value)
    except ValidationError as error:
        errors = error.errors(include_url=False)
        lines = [explain_error(model, error) for error in errors[:_MAX_ERRORS_SHOWN]]
        if len(errors) > len(lines):
            lines.append(f"and {len(errors) - len(lines)} more")
        raise DocumentError("\n".join(f"{name}: {line}" for line in lines)) from None


def explain_error(model: type[BaseModel], error: ErrorDetails) -> str:
    """Describe one validation error. The value is left out, because it may be a secret."""
    path = [str(part)[:_MAX_KEY_LENGTH_SHOWN] for part in error["loc"]]
    key = ".".join(path)
    if error["type"] == "too_long" and isinstance(error["input"], list):
        limit = error["ctx"]["max_length"]
        return f"{key}: has {len(error['input'])} entries, and the limit is {limit}"
    if error["type"] == "missing" and isinstance(error["input"], list):
        return f"{key.rpartition('.')[0]}: needs more than {len(error['input'])} values"
    if error["type"] == "missing" and key == "format_version":
        return "start the file with the line: format_version = 1"
    if error["type"] != "extra_forbidden":
        advice = _TYPE_ADVICE.get((error["type"], type(error["input"])))
        if key == "format_version" and error["type"] == "literal_error":
            advice = (
                _NEWER_FORMAT_ADVICE
                if type(error["input"]) is int
                else _TYPE_ADVICE["int_type", str]
            )
        return ": ".join(filter(None, (key, message_of(error), advice)))
    # Suggest the most similar key of any table, as the key may be under the wrong table's heading.
    typed = path[-1].lower()
    scores = {
        each: 2 * likeness + _similarity(key, each)
        for each in dotted_keys(model)
        if (likeness := _similarity(typed, each.rpartition(".")[2])) >= _CLOSE_ENOUGH
    }
    if not scores:
        return f"unknown key {key!r}"
    return f"unknown key {key!r}: the nearest valid one is {max(scores, key=scores.__getitem__)!r}"


def _similarity(a: str, b: str) -> float:
    return difflib.SequenceMatcher(None, a, b).ratio()


def dotted_keys(annotation: object, prefix: str = "") -> Iterator[str]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            path = prefix + (field.alias or name)
            yield path
            yield from dotted_keys(field.annotation, f"{path}.")
    for argument in get_args(annotation):
        yield from dotted_keys(argument, prefix)
