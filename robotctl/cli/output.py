"""Prints results to stdout and everything else to stderr, with control characters escaped."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated

import typer
from pydantic_core import to_jsonable_python

from ducklib.safe_text import safe

Json = Annotated[bool, typer.Option("--json", help="Print the answer as JSON.")]


def ago(seconds: float) -> str:
    if seconds < -120:
        return "at an unknown time (it is dated in the future)"
    for unit, length_s in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length_s:
            return f"{seconds // length_s:.0f} {unit} ago"
    return "just now"


def say(*lines: str) -> None:
    """Print a result to stdout."""
    for line in lines:
        print(safe(line), flush=True)


def note(*lines: str) -> None:
    """Print progress, a warning or an error to stderr."""
    for line in lines:
        print(safe(line), file=sys.stderr, flush=True)


def warn(warning: str | None) -> None:
    if warning:
        note(f"warning: {warning}")


def say_json(value: object) -> None:
    """Print a model, or a list or dict of models, as one line of JSON."""
    print(json.dumps(to_jsonable_python(value)), flush=True)


def show(value: object, as_json: bool, lines: str | Iterable[str]) -> None:
    """Print a command's result: `value` as JSON, or else `lines`."""
    if as_json:
        say_json(value)
    else:
        say(*([lines] if isinstance(lines, str) else lines))


def columns(rows: Iterable[Sequence[object]]) -> list[str]:
    """Format rows of equal length as aligned columns. None is shown as a dash."""
    cells = [["-" if cell is None else safe(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
