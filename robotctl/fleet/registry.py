"""The fleet's file. It is replaced whole, so a reader needs no lock."""

import contextlib
import difflib
import os
import tempfile
import tomllib
import unicodedata
from collections.abc import Iterator, MutableMapping
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ducklib.files import read_settings, read_text
from protocols.fleet import Entry, Fleet, RobotName
from protocols.parsing import DocumentError, parse_toml
from robotctl.errors import AddressError
from robotctl.remote import RemoteAddress

FLEET_VARIABLE = "ROBOT_FLEET"

_LOCK_TIMEOUT_S = 30
_NEW = """\
# The robots that "robotctl --robot NAME" can reach. Keep it private: it holds their tokens.
format_version = 1
"""


class Registry:
    def __init__(self) -> None:
        config = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config")
        chosen = os.environ.get(FLEET_VARIABLE) or config / "ducktroupe/fleet.toml"
        # Through any link, so that replacing the file leaves the link.
        self.path = Path(os.path.realpath(Path(chosen).expanduser()))

    def read(self) -> dict[str, Entry]:
        return read_settings(Fleet, self.path).robots

    def is_exposed(self) -> bool:
        return os.name == "posix" and self.path.exists() and bool(self.path.stat().st_mode & 0o077)

    def entry(self, name: str) -> Entry:
        robots = self.read()
        name = self._spelling(name, robots)
        if len(alike := _alike(name, robots)) > 1:
            raise AddressError(
                f"{' and '.join(alike)} differ only in case: rename one in {self.path}"
            )
        return robots[name]

    def address_of(self, entry: Entry) -> RemoteAddress:
        ca_file = entry.ca_file and self.path.parent / Path(entry.ca_file).expanduser()
        try:
            return RemoteAddress.parse(entry.address, entry.token, ca_file)
        except AddressError as error:
            raise AddressError(f"{self.path}: {error}") from None

    def add(self, name: str, robot: RemoteAddress, *, replace: bool = False) -> None:
        try:
            TypeAdapter(RobotName).validate_python(name)
        except ValidationError:
            raise AddressError('a name is up to 40 letters, digits, "-", "_" and "."') from None
        keys = {"address": robot.url, "token": robot.token, "ca_file": robot.ca_file}
        with self._editing() as robots:
            for taken in _alike(name, robots):
                if not replace:
                    raise AddressError(f"{taken} is in the fleet already: --force replaces it")
                if taken != name:
                    del robots[taken]
            if name not in robots:
                robots[name] = {key: str(value) for key, value in keys.items() if value}
                return
            for key, value in keys.items():  # One by one, which keeps the comments among them.
                if value:
                    robots[name][key] = str(value)
                else:
                    robots[name].pop(key, None)

    def remove(self, name: str) -> None:
        with self._editing() as robots:
            del robots[self._spelling(name, robots)]

    def _spelling(self, name: str, robots: MutableMapping[str, Any]) -> str:
        """The name as the file has it, where an accent may be a character of its own."""
        for known in robots:
            if _composed(known) == _composed(name):
                return known
        # What was typed is not quoted: it may be a link with a token, after the wrong flag.
        near = _alike(name, robots) or difflib.get_close_matches(name, list(robots))
        hint = f"did you mean {' or '.join(near)}?" if near else 'see "robotctl fleet list"'
        raise AddressError(f"no robot in {self.path} has that name: {hint}")

    @contextlib.contextmanager
    def _editing(self) -> Iterator[MutableMapping[str, Any]]:
        """The `robots` table, with its comments and layout, for one writer at a time."""
        import tomlkit
        from filelock import FileLock

        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(f"{self.path}.lock", timeout=_LOCK_TIMEOUT_S, mode=0o600):
            self.read()
            text = read_text(self.path) if self.path.exists() else ""
            document = tomlkit.parse(f"{text.rstrip()}\n" if text.strip() else _NEW)
            document.setdefault("format_version", 1)
            document.setdefault("robots", tomlkit.table(is_super_table=True))
            robots: Any = document["robots"]
            yield robots
            text = document.as_string()
            # tomlkit misplaces a table that is added among dotted keys.
            if not _reads_as(text, document.unwrap()):
                advice = "give each robot a [robots.NAME] heading, or make the change by hand"
                raise DocumentError(f"{self.path}: cannot edit this layout: {advice}")
            parse_toml(Fleet, text.encode(), f"{self.path}, after this change")
            self._replace(text.encode())

    def _replace(self, data: bytes) -> None:
        """As the daemons' `replace_file`, which opens the folder and so cannot run on Windows."""
        with tempfile.TemporaryDirectory(dir=self.path.parent, prefix=".fleet-") as folder:
            descriptor, scratch = tempfile.mkstemp(dir=folder)  # Its mode is 0600.
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(descriptor)
            Path(scratch).replace(self.path)


def _reads_as(text: str, meant: object) -> bool:
    try:
        return {"robots": {}, **tomllib.loads(text)} == meant  # An empty table is not written.
    except tomllib.TOMLDecodeError:
        return False


def _alike(name: str, robots: MutableMapping[str, Any]) -> list[str]:
    return [each for each in robots if _composed(each).casefold() == _composed(name).casefold()]


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)
