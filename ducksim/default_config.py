"""Writes the simulator's settings into a TOML file that a person may have edited."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import RootModel

from ducklib.files import read_record, read_settings, replace_file

_HEADING = "# Started by the simulator, which keeps whatever you change or add."


class _Tables(RootModel[dict[str, Any]]):
    pass


def write_defaults(path: Path, stock: Mapping[str, object]) -> None:
    """A value that is missing, or is still the one that we last wrote, becomes the stock one.

    The file is rewritten only if that changes something. That loses its comments, so a copy stays
    beside it as `.before`. Raises DocumentError.
    """
    record = path.with_name(f".{path.name}.stock")
    ours = json.loads(json.dumps(stock, default=str))
    last, found = read_record(_Tables, record), read_settings(_Tables, path).root
    before = last.root if last else {}
    # Two daemons may share a file, and each call speaks only for its own tables.
    merged = _merge(ours, {key: before[key] for key in before.keys() & ours}, found)
    if merged != found:
        if path.exists() and path.read_bytes() != to_toml(found):
            path.replace(path.with_name(f"{path.name}.before"))
        replace_file(path, to_toml(merged))
    replace_file(record, json.dumps(before | ours).encode())


def _merge(stock: dict[str, Any], last: dict[str, Any], found: dict[str, Any]) -> dict[str, Any]:
    merged = dict(stock)
    for key, value in found.items():
        ours, was = stock.get(key, {}), last.get(key, {})
        if all(isinstance(each, dict) for each in (value, ours, was)):
            merged[key] = _merge(ours, was, value)
        elif value != last.get(key):
            merged[key] = value
    return merged


def to_toml(tables: Mapping[str, Any]) -> bytes:
    return "\n".join([_HEADING, *_lines(tables, ""), ""]).encode()


def _lines(table: Mapping[str, Any], prefix: str) -> list[str]:
    lines = [_pair(key, value) for key, value in table.items() if not isinstance(value, dict)]
    for key, value in table.items():
        if isinstance(value, dict):
            name = prefix + _key(key)
            lines += ["", f"[{name}]", *_lines(value, f"{name}.")]
    return lines


def _pair(key: str, value: object) -> str:
    return f"{_key(key)} = {_value(value)}"


def _key(key: str) -> str:
    return key if re.fullmatch(r"[\w-]+", key, re.ASCII) else _value(key)


def _value(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(_pair(*item) for item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_value, value)) + "]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
