"""Merges the two layers of robotd.toml, and decides which mistakes in them stop a daemon.

The owner's layer, in `var/lib/robot`, wins over the base in `etc/robot`. Tables merge key by key,
and a list is replaced whole. A mistake never removes a limit or a restriction unnoticed:

| Mistake | Result |
|---|---|
| An unknown key in a `_STRICT_TABLES` table, or a near miss of such a table's name | Refused |
| Any other unknown key | Left out, and listed in `unknown` |
| A bad value in the base, or in a `_PROTECTED_TABLES` table | Refused |
| Any other bad value, or a `BASE_ONLY` key, in the owner's layer | Left out, and in `ignored` |
"""

from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Generic

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from protocols.file_parsing import (
    DocumentError,
    M,
    dotted_keys,
    explain_error,
    load_toml,
    to_model,
)

MAX_MISTAKES = 100
BASE_ONLY = ("access", "sound.player", "media.camera.backend", "media.audio.backend")
"""These choose who may call a daemon, or what code it runs, so only root may set them."""

_STRICT_TABLES = ("safety", "depth_guard", "access")
_PROTECTED_TABLES = (*_STRICT_TABLES, "media.web")
_NEAR_MISS = 0.75

Tables = dict[str, Any]
_Path = tuple[str | int, ...]


@dataclass(frozen=True)
class Layer:
    name: str = ""
    data: bytes | DocumentError = b""
    """The file's contents, or why it cannot be read."""

    def load(self) -> Tables:
        if isinstance(self.data, DocumentError):
            raise self.data
        return load_toml(self.data, self.name)


@dataclass(frozen=True)
class ParsedLayers(Generic[M]):
    """Each message begins with the name of its file."""

    settings: M
    unknown: tuple[str, ...]
    invalid: tuple[str, ...]
    base_only: tuple[str, ...]

    @property
    def ignored(self) -> tuple[str, ...]:
        return (*self.base_only, *self.invalid)


def parse_layers(model: type[M], base: Layer, owner: Layer | None = None) -> ParsedLayers[M]:
    """Raises DocumentError if the daemon that reads `model` must not start."""
    owner = owner or Layer()
    base_tables = base.load()
    owner_tables, ignored = _load_owner_layer(model, owner)
    base_only = _remove_base_only_keys(owner_tables, owner.name)
    unknown: list[str] = []
    refused: list[str] = []
    # Each pass removes one faulty value and validates again, so that every mistake is reported.
    for _ in range(MAX_MISTAKES + 1):
        try:
            settings = to_model(model, merge(base_tables, owner_tables))
        except ValidationError as invalid:
            error = invalid.errors(include_url=False)[0]
        else:
            if not refused:
                return ParsedLayers(settings, tuple(unknown), tuple(ignored), base_only)
            break
        is_owners = _remove_faulty_value(owner_tables, error)
        message = f"{owner.name if is_owners else base.name}: {explain_error(model, error)}"
        if not is_owners and not _remove_faulty_value(base_tables, error):
            refused.append(message)
            break
        if error["type"] == "extra_forbidden":
            (refused if _is_strict(error) else unknown).append(message)
        elif is_owners and not _is_under(error["loc"], _PROTECTED_TABLES):
            ignored.append(message)
        else:
            refused.append(message)
    else:
        refused.append(f"{owner.name if is_owners else base.name}: over {MAX_MISTAKES} mistakes")
    raise DocumentError("\n".join(refused))


def merge(base: Tables, over: Tables) -> Tables:
    merged = base | over
    for key in base.keys() & over.keys():
        if isinstance(base[key], dict) and isinstance(over[key], dict):
            merged[key] = merge(base[key], over[key])
    return merged


def protected_keys(tables: Tables, path: _Path = ()) -> list[str]:
    """The dotted names of the limits and restrictions that `tables` sets."""
    keys = []
    for name, value in tables.items():
        if isinstance(value, dict):
            keys += protected_keys(value, (*path, name))
        elif _is_under(path, _PROTECTED_TABLES):
            keys.append(".".join(map(str, (*path, name))))
    return keys


def _load_owner_layer(model: type[BaseModel], layer: Layer) -> tuple[Tables, list[str]]:
    try:
        return layer.load(), []
    except DocumentError as error:
        if _may_hold_limits(model, layer):
            raise
        return {}, [str(error)]


def _remove_base_only_keys(tables: Tables, file: str) -> tuple[str, ...]:
    removed = []
    for key in BASE_ONLY:
        *parents, name = key.split(".")
        table = tables
        for parent in parents:
            table = table[parent] if isinstance(table.get(parent), dict) else {}
        if table.pop(name, None) is not None:
            removed.append(f"{file}: {key} can be set only in /etc/robot/robotd.toml")
    return tuple(removed)


def _may_hold_limits(model: type[BaseModel], layer: Layer) -> bool:
    """Whether a layer that does not load may have a protected table that `model` reads."""
    protected = set(_PROTECTED_TABLES).intersection(dotted_keys(model))
    if isinstance(layer.data, DocumentError):
        return bool(protected)
    text = layer.data.replace(b"\0", b"").lower()  # A file saved as UTF-16 has NULs in each word.
    return any(name.encode() in text for name in protected)


def _remove_faulty_value(tables: Tables, error: ErrorDetails) -> bool:
    """Remove the value that `error` is about. False if `tables` did not supply it."""
    parent: Any = tables
    path = error["loc"]
    for depth, key in enumerate(path):
        if isinstance(parent, dict) and key not in parent:
            return False
        value = parent[key]
        is_whole_entry = isinstance(parent, list) and error["type"] != "extra_forbidden"
        if depth == len(path) - 1 or is_whole_entry or not _holds_tables(value):
            del parent[key]
            return True
        parent = value
    return False


def _holds_tables(value: object) -> bool:
    if isinstance(value, list):
        return bool(value) and all(isinstance(each, dict) for each in value)
    return isinstance(value, dict)


def _is_strict(error: ErrorDetails) -> bool:
    """Whether an unknown key is in a strict table, or may be a misspelling of such a table."""
    path = error["loc"]
    if _is_under(path, _STRICT_TABLES):
        return True
    if len(path) > 1 and not isinstance(error["input"], dict):
        return False  # Only a table or a top-level key can be a misspelt table name.
    name = str(path[-1]).lower()
    spellings = (*_STRICT_TABLES, "depth", "guard")
    is_close = get_close_matches(name, spellings, cutoff=_NEAR_MISS)
    return bool(is_close) or any(table in name for table in _STRICT_TABLES)


def _is_under(path: _Path, tables: tuple[str, ...]) -> bool:
    dotted = ".".join(map(str, path)) + "."
    return dotted.startswith(tuple(f"{table}." for table in tables))
