"""`robotctl record`: saves robotd's black box to a file."""

from protocols import recording
from robotctl.cli.output import Json, show
from robotctl.cli.target import call


def command(as_json: Json = False) -> None:
    """Save the black box now: the last 30 s of samples, commands and decisions, as MCAP."""
    saved = call(recording.RECORD)
    show(saved, as_json, f"saved {saved.seconds:.1f} s, {saved.ticks} ticks, as {saved.path}")
