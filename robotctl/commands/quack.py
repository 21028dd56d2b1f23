from protocols.robot import SOUND, Sound, SoundTag
from robotctl.cli.output import Json
from robotctl.cli.robot_commands import intend


def command(as_json: Json = False) -> None:
    """Quack, to tell which robot this is."""
    intend(SOUND, Sound(tag=SoundTag.CHIRP), as_json, "quack")
