"""`robotctl quack`: plays a chirp."""

from protocols.robot import SOUND, Sound, SoundTag
from robotctl.cli.output import Json
from robotctl.cli.send_command import send_command


def command(as_json: Json = False) -> None:
    """Quack, to tell which robot this is."""
    send_command(SOUND, Sound(tag=SoundTag.CHIRP), as_json, "quack")
