"""Over ssh, hands a command that reads many of the robot's files to the robot's own robotctl."""

from collections.abc import Mapping
from typing import NoReturn

import typer

from robotctl.cli.exit_codes import Exit
from robotctl.cli.output import note, say
from robotctl.ssh.address import SshAddress


def run_on_robot(
    robot: SshAddress, *arguments: str, as_json: bool, given: Mapping[str, bytes] | None = None
) -> NoReturn:
    """End this command with the output and the exit code that it has on the robot."""
    done = robot.run_robotctl([*arguments, *(["--json"] if as_json else [])], given)
    say(*done.stdout.splitlines())
    finish(done.stderr, done.status)


def finish(stderr: str, status: int) -> NoReturn:
    note(*stderr.splitlines())
    raise typer.Exit(status if status >= 0 else Exit.FAILED)
