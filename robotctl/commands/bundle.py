"""`robotctl bundle`: writes a support archive."""

import json
import os
import time
from pathlib import Path
from typing import Annotated

import typer

from robotctl.cli.output import Json, note, show
from robotctl.cli.target import address
from robotctl.commands.doctor import TIMEOUT_S, Timeout, installed_robot


def command(
    file: Annotated[
        Path | None, typer.Argument(dir_okay=False, help="The .tar.gz file to make.")
    ] = None,
    timeout: Timeout = TIMEOUT_S,
    as_json: Json = False,
) -> None:
    """Write a support archive of findings, logs and recordings. It contains no secrets."""
    from robotctl.diagnosis import bundle

    robot = installed_robot()
    file = file or Path(time.strftime(f"{bundle.FOLDER}-%Y%m%dT%H%M%SZ.tar.gz", time.gmtime()))
    if os.path.lexists(file):
        raise typer.BadParameter(f"{file} exists: give another name")
    files = bundle.collect(address(), robot, timeout)
    data = bundle.archive(files)
    output = file.open("xb")
    try:
        with output:
            output.write(data)
    except OSError as error:
        file.unlink()
        raise OSError(error.errno, error.strerror, str(file)) from None
    summary = f"wrote {file}: {len(files)} files, {len(data) // 1024 + 1} KB"
    show({"file": file, "bytes": len(data), "members": list(files)}, as_json, summary)
    note(*(f"left out: {each}" for each in json.loads(files["bundle.json"])["left_out"]))
