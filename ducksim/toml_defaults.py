"""Writes the simulator's default settings into a TOML file, and keeps the user's edits."""

import contextlib
import copy
import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit
from pydantic import RootModel
from tomlkit.exceptions import TOMLKitError

from ducklib.files import read_record, read_settings, read_text, replace_file

_HEADING = "# Started by the simulator, which keeps whatever you change or add.\n"
_Tables = RootModel[dict[str, Any]]


def write_defaults(path: Path, defaults: Mapping[str, object]) -> None:
    """Set each value that is missing, or that is still the default that the last run wrote.

    The defaults of the last run are recorded beside the file, in `.<name>.stock`. If a file that
    has the user's comments must change, the original is kept as `<name>.before`.
    An empty table in `defaults` is left out of the file. Raises DocumentError.
    """
    record = path.with_name(f".{path.name}.stock")
    new = json.loads(json.dumps(defaults, default=str))  # Paths become strings.
    recorded = (read_record(_Tables, record) or _Tables({})).root
    found = read_settings(_Tables, path).root
    # Two daemons may share a file, so this call leaves the other daemon's tables alone.
    old = {key: recorded[key] for key in recorded.keys() & new}
    wanted = _update(copy.deepcopy(found), new, old)
    if wanted != found:
        text = read_text(path) if path.exists() else _HEADING
        if "#" in text.removeprefix(_HEADING):
            path.replace(path.with_name(f"{path.name}.before"))
        data = to_toml(wanted)
        # An edit in place keeps the comments, but tomlkit can get it wrong around dotted keys.
        with contextlib.suppress(ValueError, TOMLKitError):
            edited = tomlkit.dumps(_update(tomlkit.parse(text), new, old))
            if tomllib.loads(edited) == wanted:
                data = edited.encode()
        replace_file(path, data)
    replace_file(record, json.dumps(recorded | new).encode())


def _update(table: dict[str, Any], new: dict[str, Any], old: dict[str, Any]) -> dict[str, Any]:
    """Change a table in place from the `old` defaults to the `new` ones, and return it."""
    if _is_another_variant(table, new, old):
        new = {}
    for key in new | old:
        value = table.get(key)
        subtables = (value, new.get(key, {}), old.get(key, {}))
        if isinstance(value, dict) and all(isinstance(each, dict) for each in subtables):
            _update(value, *subtables[1:])
            if not value and new.get(key) == {}:
                del table[key]
        elif new.get(key) == {}:
            continue
        elif key in new and (value in (None, old.get(key)) or _names_moved_file(value)):
            table[key] = new[key]
        elif value == old.get(key):
            del table[key]
    return table


def _is_another_variant(table: dict[str, Any], new: dict[str, Any], old: dict[str, Any]) -> bool:
    """Whether the user has given a table another `type`, or a real robot's `backend`.

    The simulator's other keys in that table then mean nothing, or mean something else. A backend of
    the user's own still gets them, as it may extend the simulator's.
    """
    if "type" in new:
        return table.get("type") not in (None, new["type"], old.get("type"))
    backend = str(table.get("backend"))
    return backend.startswith("actors.") and not backend.startswith("actors.sim.")


def _names_moved_file(value: object) -> bool:
    """Whether a setting points into `actors/sim`, a folder that only release 0.1.0 has."""
    if isinstance(value, list):
        return "actors.sim.speaker" in value
    return str(value).rstrip("/").endswith("/actors/sim/policies")


def to_toml(tables: Mapping[str, Any]) -> bytes:
    return (_HEADING + tomlkit.dumps(tables)).encode()
