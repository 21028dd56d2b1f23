"""Reads and edits `fleet.toml`. The file is replaced atomically, so a reader needs no lock."""

import contextlib
import difflib
import os
import tomllib
import unicodedata
from collections.abc import Iterator, MutableMapping
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ducklib.file_lock import file_lock
from ducklib.files import read_capped, read_settings, read_text, replace_file
from protocols.file_parsing import DocumentError, parse_toml
from protocols.fleet_file import Entry, Fleet, RobotName
from robotctl.address import NetworkAddress, parse_url
from robotctl.errors import AddressError
from robotctl.fleet.salvage import SalvagedEntry, salvage
from robotctl.remote_address import RemoteAddress

FLEET_VARIABLE = "ROBOT_FLEET"

_LOCK_TIMEOUT_S = 30
_NEW_FILE = """\
# The robots that "robotctl --robot NAME" can reach. Keep it private: it holds their tokens.
format_version = 1
"""


class Registry:
    def __init__(self) -> None:
        config = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config")
        chosen = os.environ.get(FLEET_VARIABLE) or config / "ducktroupe/fleet.toml"
        # Symbolic links are resolved, so that replacing the file does not replace a link to it.
        self.path = Path(os.path.realpath(Path(chosen).expanduser()))

    def read(self) -> dict[str, Entry]:
        return read_settings(Fleet, self.path).robots

    def salvage(self) -> list[SalvagedEntry]:
        """The entries of a file that `read` refuses."""
        return salvage(read_capped(self.path).decode("utf-8-sig", errors="replace"))

    def is_exposed(self) -> bool:
        """True if other users have any permission on the file."""
        return os.name == "posix" and self.path.exists() and bool(self.path.stat().st_mode & 0o077)

    def entry(self, name: str) -> Entry:
        """A mistake in another robot's entry is ignored, so that this robot can be stopped."""
        try:
            robots = self.read()
        except DocumentError as error:
            robots = self._entries_without_mistakes(name, error)
        name = self._stored_name(name, robots)
        if len(matches := _same_ignoring_case(name, robots)) > 1:
            raise AddressError(
                f"{' and '.join(matches)} differ only in case: rename one in {self.path}"
            )
        return robots[name]

    def address_of(self, entry: Entry) -> NetworkAddress:
        ca_file = entry.ca_file and self.path.parent / Path(entry.ca_file).expanduser()
        try:
            return parse_url(entry.address, entry.token, ca_file)
        except AddressError as error:
            raise AddressError(f"{self.path}: {error}") from None

    def add(self, name: str, robot: NetworkAddress, *, replace: bool = False) -> None:
        try:
            TypeAdapter(RobotName).validate_python(name)
        except ValidationError:
            raise AddressError('a name is up to 40 letters, digits, "-", "_" and "."') from None
        keys: dict[str, object] = {"address": robot.url, "token": None, "ca_file": None}
        if isinstance(robot, RemoteAddress):
            keys |= {"token": robot.token, "ca_file": robot.ca_file}
        with self._editing() as robots:
            for taken in _same_ignoring_case(name, robots):
                if not replace:
                    raise AddressError(f"{taken} is in the fleet already: --force replaces it")
                if taken != name:
                    del robots[taken]
            if name not in robots:
                robots[name] = {key: str(value) for key, value in keys.items() if value}
                return
            for key, value in keys.items():  # Editing key by key keeps the comments.
                if value:
                    robots[name][key] = str(value)
                else:
                    robots[name].pop(key, None)

    def remove(self, name: str) -> None:
        with self._editing() as robots:
            del robots[self._stored_name(name, robots)]

    def _entries_without_mistakes(self, name: str, error: DocumentError) -> dict[str, Entry]:
        """Raises `error` unless `name` is one of them, and the mistake is in another entry."""
        with contextlib.suppress(OSError):
            salvaged = self.salvage()
            robots = {e.name: e.entry for e in salvaged if e.entry and not e.has_mistake}
            if len(robots) < len(salvaged) and _same_ignoring_case(name, robots):
                return robots
        raise error

    def _stored_name(self, name: str, robots: MutableMapping[str, Any]) -> str:
        """The name as the file spells it, which may be in another Unicode normal form."""
        for known in robots:
            if _composed(known) == _composed(name):
                return known
        # The error does not quote `name`: by mistake, it could be a link that contains a token.
        similar = _same_ignoring_case(name, robots) or difflib.get_close_matches(name, list(robots))
        hint = f"did you mean {' or '.join(similar)}?" if similar else 'see "robotctl fleet list"'
        raise AddressError(f"no robot in {self.path} has that name: {hint}")

    @contextlib.contextmanager
    def _editing(self) -> Iterator[MutableMapping[str, Any]]:
        """Locks the file, yields its `robots` table, then saves it with its comments and layout."""
        import tomlkit

        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with file_lock(Path(f"{self.path}.lock"), _LOCK_TIMEOUT_S):
            self.read()  # Raises if the file is invalid.
            text = read_text(self.path) if self.path.exists() else ""
            document = tomlkit.parse(f"{text.rstrip()}\n" if text.strip() else _NEW_FILE)
            document.setdefault("format_version", 1)
            document.setdefault("robots", tomlkit.table(is_super_table=True))
            robots: Any = document["robots"]
            yield robots
            text = document.as_string()
            # tomlkit writes a new table in the wrong place if the file uses dotted keys, such as
            # `robots.NAME.address = ...`. So check that the text parses to the intended data.
            if not _parses_to(text, document.unwrap()):
                advice = "give each robot a [robots.NAME] heading, or make the change by hand"
                raise DocumentError(f"{self.path}: cannot edit this layout: {advice}")
            parse_toml(Fleet, text.encode(), f"{self.path}, after this change")
            replace_file(self.path, text.encode(), mode=0o600)


def _parses_to(text: str, expected: object) -> bool:
    try:
        # tomlkit leaves an empty `robots` table out of the text, so supply it for the comparison.
        return {"robots": {}, **tomllib.loads(text)} == expected
    except tomllib.TOMLDecodeError:
        return False


def _same_ignoring_case(name: str, robots: MutableMapping[str, Any]) -> list[str]:
    return [each for each in robots if _composed(each).casefold() == _composed(name).casefold()]


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)
