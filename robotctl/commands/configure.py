"""`robotctl configure`: validates `robotd.toml`, and prints it with its defaults."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from pydantic import BaseModel

from ducklib.files import read_settings
from protocols.media_settings import MediaSettings
from protocols.pad_settings import Axes, BodyTravel, HeadTravel, Skills, Speeds
from protocols.robot_settings import RobotSettings
from robotctl.cli.output import Json, show
from robotctl.cli.target import layout


class _RobotdToml(RobotSettings):
    """The whole file, including the tables that mediad and padd read."""

    media: MediaSettings = MediaSettings()
    pad: Skills = Skills()
    pad_drive: Speeds = Speeds()
    pad_head: HeadTravel = HeadTravel()
    pad_body: BodyTravel = BodyTravel()
    pad_axes: Axes = Axes()


def command(
    file: Annotated[
        Path | None,
        typer.Argument(exists=True, dir_okay=False, help="Check this in place of the robot's own."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Check robotd.toml, and show the settings that robotd, mediad and padd would start with."""
    path = file or layout().config / "robotd.toml"
    settings = read_settings(_RobotdToml, path)
    source = f"{path} is valid" if path.exists() else f"{path} does not exist"
    heading = f"# {source}. Defaults are commented out. Each daemon reads it when it starts."
    show(settings, as_json, [heading, *_toml(settings)])


def _toml(table: BaseModel, name: str = "", in_file: bool = True) -> Iterator[str]:
    written = table.model_fields_set if in_file else set()
    tables = {key: value for key, value in table if isinstance(value, BaseModel)}
    for key, value in table.model_dump(mode="json", exclude=set(tables)).items():
        line = f"{key} = {json.dumps(value, ensure_ascii=False)}"
        if value is None:
            yield f"# {key} is not set"
        else:
            yield line if key in written else f"# {line}"
    for key, inner in tables.items():
        header = f"[{name}{key}]"
        yield from ("", header if key in written else f"# {header}")
        yield from _toml(inner, f"{name}{key}.", key in written)
