"""`fleet.toml`: the robots that one person's `robotctl` knows by name."""

from typing import Annotated, Literal

from pydantic import Field

from protocols.models import Section

MAX_ROBOTS = 128

RobotName = Annotated[str, Field(max_length=40, pattern=r"^\w[\w.-]*$")]


class Entry(Section):
    address: Annotated[str, Field(repr=False)]
    """Checked when it is used, so that one bad address keeps no other robot from stopping."""
    token: Annotated[str | None, Field(repr=False)] = None
    ca_file: str | None = None


class Fleet(Section):
    format_version: Literal[1] = 1
    robots: dict[RobotName, Entry] = Field(default_factory=dict, max_length=MAX_ROBOTS)
