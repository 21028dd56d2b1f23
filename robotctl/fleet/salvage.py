"""Reads what it can of an invalid `fleet.toml`, so that one mistake blocks no other robot's stop.

Each line is parsed alone, which limits a syntax error to the entry that holds it.
"""

import re
import tomllib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from protocols.fleet_file import Entry

KeyPath = tuple[str, ...]

_MAX_LINE_LENGTH = 4096
_NO_KEY = ""
_NO_NAME = "an unnamed robot"
_HEADING = re.compile(r"\s*\[|[^=#]*\]")
"""Also matches a heading that lacks one of its brackets."""
_NAME_IN_HEADING = re.compile(r"robots?\W+([\w.-]+)")


@dataclass
class SalvagedEntry:
    name: str
    line_number: int
    has_mistake: bool
    values: dict[str, str] = field(default_factory=dict)

    @property
    def entry(self) -> Entry | None:
        """None if there is no address to try."""
        return Entry(**self.values) if "address" in self.values else None


def salvage(text: str) -> list[SalvagedEntry]:
    """Every entry, in the file's order. Two may have the same name."""
    reader = _Reader()
    for line in text.splitlines():
        reader.read_line(line)
    names = Counter(each.name for each in reader.entries)
    for each in reader.entries:
        each.has_mistake |= each.entry is None or names[each.name] > 1
    return reader.entries


class _Reader:
    def __init__(self) -> None:
        self.entries: list[SalvagedEntry] = []
        self._latest_by_path: dict[KeyPath, SalvagedEntry] = {}
        self._heading: KeyPath = ()
        self._line_number = 0

    def read_line(self, line: str) -> None:
        self._line_number += 1
        parsed = _parse(line)
        if _HEADING.match(line):
            self._heading = next(_leaves(parsed))[0] if parsed else _guess_heading(line)
            if self._heading != ("robots",):
                self._begin(self._heading, has_mistake=not parsed)
            return
        if parsed is None:  # Its key may still show which entry it belongs to.
            parsed = _parse(f"{line.partition('=')[0]}= 0") or {_NO_KEY: 0}
        for keys, value in _leaves(parsed):
            *path, key = self._heading + keys
            if path == ["robots"] and key != _NO_KEY:
                self._set(("robots", key), _NO_KEY, value)
            elif path or key in Entry.model_fields:
                self._set(tuple(path), key, value)

    def _set(self, path: KeyPath, key: str, value: object) -> None:
        entry = self._latest_by_path.get(path) or self._begin(path)
        if key == "address" and key in entry.values:
            # A heading is missing. The next token must not go to the previous address.
            entry = self._begin(path, has_mistake=True)
        if key in Entry.model_fields and key not in entry.values and isinstance(value, str):
            entry.values[key] = value
        else:
            entry.has_mistake = True

    def _begin(self, path: KeyPath, *, has_mistake: bool = False) -> SalvagedEntry:
        misplaced = len(path) != 2 or path[0] != "robots"
        name = path[-1] if path else _NO_NAME
        entry = SalvagedEntry(name, self._line_number, has_mistake or misplaced)
        self._latest_by_path[path] = entry
        self.entries.append(entry)
        return entry


def _parse(line: str) -> dict[str, object] | None:
    try:
        return tomllib.loads(line) if len(line) <= _MAX_LINE_LENGTH else None
    except (ValueError, RecursionError):
        return None


def _leaves(table: dict[str, object]) -> Iterator[tuple[KeyPath, object]]:
    tables: list[tuple[KeyPath, dict[str, object]]] = [((), table)]
    for path, members in tables:
        for key, value in members.items():
            if isinstance(value, dict) and value:
                tables.append(((*path, key), value))
            else:
                yield (*path, key), value


def _guess_heading(line: str) -> KeyPath:
    name = _NAME_IN_HEADING.search(line)
    return ("robots", name[1] if name else _NO_NAME)
