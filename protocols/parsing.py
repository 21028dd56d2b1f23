"""Reads a file's bytes into text or a model, or says what a person should change."""

import difflib
import io
import json
import re
import tomllib
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from protocols.rpc import MAX_DEPTH, too_deep
from protocols.syntax_hints import hint_for

MAX_DOCUMENT_BYTES = 1024 * 1024

_SHOWN_FAULTS = 10
_SHOWN_LENGTH = 80
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+"""
_LONG_DOTTED_KEY = re.compile(rf"(?:\.{_KEY_PART}){{{MAX_DEPTH}}}")
_NEWER = "a later release may have written this file"
_RETYPE: dict[tuple[str, type], str] = {
    ("int_type", str): "write a number, with no quotes",
    ("float_type", str): "write a number, with no quotes",
    ("int_type", float): "write it with no decimal point",
    ("bool_type", str): "write true or false, with no quotes",
    ("bool_type", int): "write true or false",
    ("string_type", int): "put it in double quotes",
    ("string_type", float): "put it in double quotes",
    ("tuple_type", str): 'write a list, as ["one", "two"]',
}

M = TypeVar("M", bound=BaseModel)


class DocumentError(ValueError):
    """A file that cannot be used. The message names the file and the cause."""


def decode(data: bytes, name: str, limit_bytes: int = MAX_DOCUMENT_BYTES) -> str:
    """Any file that a person saved: with a byte-order mark or none, and any line ends."""
    if len(data) > limit_bytes:
        raise DocumentError(f"{name}: larger than {limit_bytes} bytes")
    try:
        return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        raise DocumentError(f"{name}: not UTF-8 at byte {error.start}: save it as UTF-8") from None


def parse_toml(model: type[M], data: bytes, name: str) -> M:
    return _parse(model, data, name, _load_toml)


def parse_json(model: type[M], data: bytes, name: str) -> M:
    return _parse(model, data, name, lambda text: json.loads(text, object_pairs_hook=_unrepeated))


def _load_toml(text: str) -> object:
    if _LONG_DOTTED_KEY.search(text):  # tomllib's time grows with the square of a key's parts.
        raise RecursionError
    return tomllib.loads(text)


def _unrepeated(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(members := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key[:_SHOWN_LENGTH]!r} is given twice: keep one")
    return members


def _parse(model: type[M], data: bytes, name: str, loads: Callable[[str], object]) -> M:
    text = decode(data, name)
    try:
        if too_deep(value := loads(text)):
            raise RecursionError
        return model.model_validate_json(json.dumps(value, default=str))
    except ValidationError as error:
        faults = error.errors(include_url=False)
        lines = [_explain(model, fault) for fault in faults[:_SHOWN_FAULTS]]
        lines += [f"and {len(faults) - len(lines)} more"] * (len(faults) > len(lines))
        raise DocumentError("\n".join(f"{name}: {line}" for line in lines)) from None
    except ValueError as error:
        causes = (name, str(error), hint_for(text, error))
        raise DocumentError(": ".join(filter(None, causes))) from None
    except RecursionError:
        raise DocumentError(f"{name}: nested too deeply, past {MAX_DEPTH} levels") from None


def _explain(model: type[BaseModel], fault: ErrorDetails) -> str:
    """Never with the value, which may be a secret."""
    path = [str(part)[:_SHOWN_LENGTH] for part in fault["loc"]]
    key = ".".join(path)
    if fault["type"] != "extra_forbidden":
        advice = _RETYPE.get((fault["type"], type(fault["input"])))
        if key == "format_version" and fault["type"] == "literal_error":
            advice = _NEWER if type(fault["input"]) is int else _RETYPE["int_type", str]
        return ": ".join(filter(None, (key, fault["msg"].removeprefix("Value error, "), advice)))
    # The nearest key may be in another table: a line pasted under the wrong heading.
    typed, known = path[-1].lower(), list(_keys(model))
    nearest = max(
        known,
        key=lambda each: 2 * _likeness(typed, each.rpartition(".")[2]) + _likeness(key, each),
    )
    return f"unknown key {key!r}: the nearest valid one is {nearest!r}"


def _likeness(a: str, b: str) -> float:
    return difflib.SequenceMatcher(None, a, b).ratio()


def _keys(annotation: object, prefix: str = "") -> Iterator[str]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            path = prefix + (field.alias or name)
            yield path
            yield from _keys(field.annotation, f"{path}.")
    for argument in get_args(annotation):
        yield from _keys(argument, prefix)
