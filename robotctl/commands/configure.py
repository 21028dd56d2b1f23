"""`robotctl configure`: checks the settings files, prints one, or changes the owner's settings."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import BaseModel

from ducklib.files import read_capped
from protocols import settings_change
from protocols.file_parsing import DocumentError, load_toml
from protocols.services import Layout
from protocols.update_settings import UpdaterSettings
from robotctl.address import LocalAddress
from robotctl.cli.on_robot import run_on_robot
from robotctl.cli.output import Json, show
from robotctl.cli.target import address, call, layout
from robotctl.diagnosis.settings_files import MODELS, Checked, check
from robotctl.local_root import BOARD
from robotctl.ssh.address import SshAddress

_READERS = {"media": {"mediad"}, "pad": {"padd"}, "audio": {"robotd", "mediad"}}
"""The daemons that read a key, by its first word. robotd reads the rest."""


def command(
    file: Annotated[
        Path | None,
        typer.Argument(exists=True, dir_okay=False, help="Check this in place of the robot's own."),
    ] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Set a key, as safety.max_vx=0.3."),
    ] = None,
    removals: Annotated[
        list[str] | None,
        typer.Option("--unset", metavar="KEY", help="Remove a key from the owner's settings."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Check every settings file and show robotd.toml, or change the owner's settings."""
    if not (assignments or removals):
        _check(file, as_json)
    elif file:
        raise typer.BadParameter("--set and --unset change the robot's settings, so take no file")
    else:
        values = dict.fromkeys(removals or ()) | dict(map(_assignment, assignments or ()))
        changed = call(settings_change.CHANGE, settings_change.Change(values=values))
        saved = f"saved in {changed.path}: restart {readers_of(values)}, or reboot"
        show(changed, as_json, saved if changed.changed else f"{changed.path} says that already")


def readers_of(keys: Iterable[str]) -> str:
    """The daemons that must restart after these keys have changed, in words."""
    first_words = {key.split(".")[0].split("_")[0] for key in keys}
    if "board" in first_words:
        return "every daemon"
    daemons = {daemon for word in first_words for daemon in _READERS.get(word, {"robotd"})}
    return " and ".join(sorted(daemons))


def _assignment(text: str) -> tuple[str, Any]:
    """The value is TOML. The shell takes quotes away, so anything else is taken as text."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise typer.BadParameter(f"write {key}=VALUE", param_hint="--set")
    try:
        parsed = load_toml(f"value = {value}".encode(errors="replace"), key)["value"]
    except DocumentError:
        return key, value
    return key, json.loads(json.dumps(parsed, default=str))  # JSON has no dates.


def _check(file: Path | None, as_json: bool) -> None:
    if isinstance(robot := address(), SshAddress):
        given = {f"./{file.name}": read_capped(file)} if file else {}
        run_on_robot(robot, "configure", *given, as_json=as_json, given=given)
    files = robot.robot if isinstance(robot, LocalAddress) else BOARD
    paths = [file.absolute()] if file else [layout().config / name for name in MODELS]
    first, *_ = _check_all(paths, files)
    path = paths[0]
    source = f"{path} is valid" if path.exists() else f"{path} does not exist"
    lines = [f"# {source}. Defaults are commented out. Each daemon reads it when it starts."]
    if path == files.base_settings and files.owner_settings.exists():
        lines.append(f"# The owner's settings in {files.owner_settings} are merged in.")
    if first.unsupported:
        lines.append(f"# Unsupported, and without effect: {', '.join(first.unsupported)}")
    show(first.settings, as_json, [*lines, *_toml(first.settings)])


def _check_all(paths: list[Path], files: Layout) -> list[Checked]:
    results = []
    problems: list[str] = []
    for path in paths:
        try:
            results.append(check(path, files))
            problems += results[-1].mistakes
        except DocumentError as error:
            problems.append(str(error))
    if problems:
        raise DocumentError("\n".join(problems))
    return results


def _toml(table: BaseModel, name: str = "", in_file: bool = True) -> Iterator[str]:
    """The lines of a table and its subtables. What the file does not set is commented out."""
    written = table.model_fields_set if in_file else set()
    tables = {key: value for key, value in table if isinstance(value, BaseModel)}
    for key, value in table:
        if isinstance(value, dict) and isinstance(table, UpdaterSettings):
            tables |= {f"{key}.{json.dumps(label)}": inner for label, inner in value.items()}
    excluded = {key.partition(".")[0] for key in tables}
    for key, value in table.model_dump(mode="json", exclude=excluded).items():
        line = f"{key} = {json.dumps(value, ensure_ascii=False)}"
        if value is None:
            yield f"# {key} is not set"
        else:
            yield line if key in written else f"# {line}"
    for key, inner in tables.items():
        header = f"[{name}{key}]"
        is_written = key.partition(".")[0] in written
        yield from ("", header if is_written else f"# {header}")
        yield from _toml(inner, f"{name}{key}.", is_written)
