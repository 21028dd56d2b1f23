"""A program that was written against a release keeps working."""

from pathlib import Path

import pytest
import typer

from robotctl.cli.command_tree import app
from tests.compatibility import public_surface

RELEASES = sorted(Path(__file__).parent.glob("*/public_surface.txt"))


@pytest.mark.parametrize("listing", RELEASES, ids=lambda path: path.parent.name)
def test_every_released_name_argument_flag_and_wire_member_is_still_there(listing):
    today = public_surface.describe(typer.main.get_command(app))
    assert [fact for fact in listing.read_text().splitlines() if fact not in today] == []
