"""`robotctl configure`: validates the settings files, and prints one with its defaults."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from pydantic import BaseModel

from ducklib.files import read_capped, read_settings
from protocols.file_parsing import DocumentError
from protocols.services import Layout
from protocols.update_settings import UpdaterSettings
from robotctl.address import LocalAddress
from robotctl.cli.on_robot import run_on_robot
from robotctl.cli.output import Json, show
from robotctl.cli.target import address, layout
from robotctl.diagnosis import settings_mistakes
from robotctl.diagnosis.settings_files import MODELS, model_for
from robotctl.local_root import BOARD
from robotctl.ssh.address import SshAddress


def command(
    file: Annotated[
        Path | None,
        typer.Argument(exists=True, dir_okay=False, help="Check this in place of the robot's own."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Check every settings file, and show what robotd, mediad and padd would start with."""
    if isinstance(robot := address(), SshAddress):
        given = {f"./{file.name}": read_capped(file)} if file else {}
        run_on_robot(robot, "configure", *given, as_json=as_json, given=given)
    files = robot.robot if isinstance(robot, LocalAddress) else BOARD
    paths = [file] if file else [layout().config / name for name in MODELS]
    if problems := [problem for path in paths for problem in _problems(path, files)]:
        raise DocumentError("\n".join(problems))
    path = paths[0]
    settings = read_settings(model_for(path), path)
    source = f"{path} is valid" if path.exists() else f"{path} does not exist"
    heading = f"# {source}. Defaults are commented out. Each daemon reads it when it starts."
    show(settings, as_json, [heading, *_toml(settings)])


def _problems(path: Path, files: Layout) -> list[str]:
    try:
        settings = read_settings(model_for(path), path)
    except DocumentError as error:
        return [str(error)]
    return [f"{path}: {mistake}" for mistake in settings_mistakes.find(settings, path, files)]


def _toml(table: BaseModel, name: str = "", in_file: bool = True) -> Iterator[str]:
    written = table.model_fields_set if in_file else set()
    tables = {key: value for key, value in table if isinstance(value, BaseModel)}
    for key, value in table:
        if isinstance(value, dict) and isinstance(table, UpdaterSettings):
            tables |= {f"{key}.{json.dumps(name)}": inner for name, inner in value.items()}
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
