"""`robotctl bundle`: writes a support archive."""

import json
import os
import time
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from protocols.base_models import Result
from robotctl.cli.on_robot import finish
from robotctl.cli.output import Json, note, show
from robotctl.cli.target import address
from robotctl.commands.doctor import TIMEOUT_S, Timeout, installed_robot
from robotctl.ssh.address import SshAddress


class _Bundle(NamedTuple):
    archive: bytes
    members: list[str]
    notes: list[str]


class _Summary(Result):
    """The part of this command's JSON that is read from another robot's robotctl."""

    members: list[str]


def command(
    file: Annotated[
        Path | None, typer.Argument(dir_okay=False, help="The .tar.gz file to make.")
    ] = None,
    timeout: Timeout = TIMEOUT_S,
    as_json: Json = False,
) -> None:
    """Write a support archive of findings, logs and recordings. It contains no secrets."""
    file = file or Path(time.strftime("ducktroupe-bundle-%Y%m%dT%H%M%SZ.tar.gz", time.gmtime()))
    if os.path.lexists(file):
        raise typer.BadParameter(f"{file} exists: give another name")
    robot = address()
    made = _fetch(robot, timeout) if isinstance(robot, SshAddress) else _make(timeout)
    output = file.open("xb")
    try:
        with output:
            output.write(made.archive)
    except OSError as error:
        file.unlink()
        raise OSError(error.errno, error.strerror, str(file)) from None
    summary = f"wrote {file}: {len(made.members)} files, {len(made.archive) // 1024 + 1} KB"
    show({"file": file, "bytes": len(made.archive), "members": made.members}, as_json, summary)
    note(*made.notes)


def _make(timeout_s: float) -> _Bundle:
    robot = installed_robot()

    from robotctl.diagnosis import bundle

    files = bundle.collect(address(), robot, timeout_s)
    notes = [f"left out: {each}" for each in json.loads(files["bundle.json"])["left_out"]]
    return _Bundle(bundle.archive(files), list(files), notes)


def _fetch(robot: SshAddress, timeout_s: float) -> _Bundle:
    """The robot makes the archive, so that its secrets are removed before anything leaves it."""
    name = "bundle.tar.gz"
    done = robot.run_robotctl(["bundle", name, f"--timeout={timeout_s}", "--json"], wanted=name)
    if done.status:
        finish(done.stderr, done.status)
    members = _Summary.model_validate_json(done.stdout).members
    return _Bundle(done.file, members, done.stderr.splitlines())
