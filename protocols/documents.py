"""Reads a TOML or JSON file's bytes into a model, or says what a person should change."""

import difflib
import json
import tomllib
from collections.abc import Callable, Iterator
from typing import TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

MAX_DOCUMENT_BYTES = 1024 * 1024

M = TypeVar("M", bound=BaseModel)


class DocumentError(ValueError):
    """A file that cannot be used. The message names the file and the cause."""


def parse_toml(model: type[M], data: bytes, name: str) -> M:
    return _parse(model, data, name, tomllib.loads)


def parse_json(model: type[M], data: bytes, name: str) -> M:
    return _parse(model, data, name, json.loads)


def _parse(model: type[M], data: bytes, name: str, loads: Callable[[str], object]) -> M:
    if len(data) > MAX_DOCUMENT_BYTES:
        raise DocumentError(f"{name}: larger than {MAX_DOCUMENT_BYTES} bytes")
    try:
        value = loads(data.decode("utf-8-sig"))
        return model.model_validate_json(json.dumps(value, default=str))
    except UnicodeDecodeError as error:
        raise DocumentError(f"{name}: not UTF-8 at byte {error.start}: save it as UTF-8") from None
    except ValidationError as error:
        faults = error.errors(include_input=False, include_url=False)
        raise DocumentError("\n".join(f"{name}: {_explain(model, f)}" for f in faults)) from None
    except ValueError as error:
        raise DocumentError(f"{name}: {error}") from None
    except RecursionError:
        raise DocumentError(f"{name}: nested too deeply") from None


def _explain(model: type[BaseModel], fault: ErrorDetails) -> str:
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] != "extra_forbidden":
        return f"{key}: {fault['msg']}" if key else fault["msg"]
    # The nearest key may be in another table: a line pasted under the wrong heading.
    typed, known = str(fault["loc"][-1]).lower(), list(_keys(model))
    nearest = max(
        known,
        key=lambda path: 2 * _likeness(typed, path.rpartition(".")[2]) + _likeness(key, path),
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
