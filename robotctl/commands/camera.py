"""`robotctl camera`: saves a picture, or shows the camera's status."""

import base64
from pathlib import Path
from typing import Annotated

import typer

from protocols import media
from robotctl.cli.output import Json, columns, show
from robotctl.cli.target import call

app = typer.Typer(help="Take a picture, or see who is using the camera.")


@app.command()
def snapshot(
    file: Annotated[Path, typer.Argument(dir_okay=False, help="The JPEG file to make.")],
    force: Annotated[bool, typer.Option("--force", help="Replace a file that exists.")] = False,
    as_json: Json = False,
) -> None:
    """Save what the camera sees now."""
    picture = call(media.GET_FRAME)
    try:
        with file.open("wb" if force else "xb") as saved:
            saved.write(base64.b64decode(picture.data))
    except FileExistsError:
        raise typer.BadParameter(f"{file} exists: give another name, or --force") from None
    except OSError as error:
        raise typer.BadParameter(f"cannot write {file}: {error.strerror}") from None
    result = {"file": file, **picture.model_dump(exclude={"data"})}
    show(result, as_json, f"saved {file}, a {picture.width}x{picture.height} JPEG")


@app.command()
def status(as_json: Json = False) -> None:
    """Show the camera, the microphone, the speaker and the remote peers. It opens no device."""
    reply = call(media.STATUS)
    devices = {"camera": reply.camera, "microphone": reply.microphone, "speaker": reply.speaker}
    rows = [(name, _describe(device)) for name, device in devices.items()]
    rows.append(("video", str(reply.video or "none is being sent")))
    rows.append(("remote peers", f"{reply.peers} connected, {reply.watching} watching"))
    show(reply, as_json, columns(rows))


def _describe(device: media.Device) -> str:
    if device.state is media.DeviceState.IDLE and device.reason:
        return f"idle, and failed when last used: {device.reason}"
    return f"{device.state}: {device.reason}" if device.reason else device.state
