"""The format of `fleet.toml`, which lists the robots that `robotctl` can reach by name."""

from typing import Annotated, Literal

from pydantic import Field

from protocols.base_models import Section, matching

MAX_ROBOTS = 128

RobotName = Annotated[str, matching(r"^\w[\w.-]*$", "letters, digits and _.-", max_length=40)]


class Entry(Section):
    address: Annotated[str, Field(repr=False)]
    """Validated only when used, so that one bad address cannot block `fleet stop` for the rest."""
    token: Annotated[str | None, Field(repr=False)] = None
    ca_file: str | None = None


class Fleet(Section):
    format_version: Literal[1] = 1
    robots: dict[RobotName, Entry] = Field(default_factory=dict, max_length=MAX_ROBOTS)
