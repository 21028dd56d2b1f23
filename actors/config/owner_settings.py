"""Edits the owner's layer of robotd.toml. Comments and other keys stay as they were."""

from collections.abc import Mapping, MutableMapping
from typing import Any

from ducklib.files import replace_file
from ducklib.robotd_toml import read_both_layers, read_robotd_toml
from protocols.boards import Board, BoardFile
from protocols.errors import Code, RpcError
from protocols.file_parsing import DocumentError, decode
from protocols.services import Layout
from protocols.settings_layers import Layer, parse_layers


def change(layout: Layout, values: Mapping[str, object]) -> bool:
    """Returns whether the file changed. Raises RpcError if the change would add a mistake."""
    base, before = read_both_layers(layout)
    try:
        before.load()
    except DocumentError as error:
        raise RpcError(Code.PREFLIGHT_FAILED, f"not changed: first correct {error}") from None
    assert isinstance(before.data, bytes)
    after = Layer(before.name, _edit(decode(before.data, before.name), values).encode())
    known = _mistakes(base, before)
    if new := [mistake for mistake in _mistakes(base, after) if mistake not in known]:
        causes = (mistake.removeprefix(f"{after.name}: ") for mistake in new)
        raise RpcError(Code.INVALID_PARAMS, f"not changed: {'; '.join(causes)}")
    if after.load() == before.load():
        return False
    assert isinstance(after.data, bytes)
    try:
        replace_file(layout.owner_settings, after.data)
    except OSError as error:
        message = f"not saved: {layout.owner_settings}: {error.strerror}"
        raise RpcError(Code.INTERNAL, message) from None
    return True


def declared_board(layout: Layout) -> Board:
    """The default board if the settings are broken, because configd must work without them."""
    try:
        return read_robotd_toml(BoardFile, layout).board.row
    except DocumentError:
        return BoardFile().board.row


def _edit(text: str, values: Mapping[str, object]) -> str:
    import tomlkit  # Imported late, as most robots never change a setting while they run.

    document = tomlkit.parse(text)
    for key, value in values.items():
        path = key.split(".")
        if value is None:
            _remove(document, path)
            continue
        document.setdefault("format_version", 1)
        table: Any = document
        for name in path[:-1]:
            if not isinstance(table.get(name), MutableMapping):
                table[name] = {}
            table = table[name]
        try:
            table[path[-1]] = value
        except (TypeError, ValueError):
            raise RpcError(Code.INVALID_PARAMS, f"{key}: TOML cannot hold a null") from None
    return tomlkit.dumps(document)


def _remove(table: Any, path: list[str]) -> None:
    name, *rest = path
    if not isinstance(table, MutableMapping) or name not in table:
        return
    if rest:
        _remove(table[name], rest)
    else:
        del table[name]


def _mistakes(base: Layer, owner: Layer) -> list[str]:
    from protocols.robotd_toml import RobotdToml  # Imported late too: its models take 1 MB.

    try:
        reading = parse_layers(RobotdToml, base, owner)
    except DocumentError as error:
        return list(error.args[0].splitlines())
    return [*reading.unknown, *reading.ignored]
