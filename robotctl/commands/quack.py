from protocols.robot import SOUND, Sound, SoundTag
from robotctl.cli.intents import intend
from robotctl.cli.output import Json


def command(as_json: Json = False) -> None:
    """Quack, to tell which robot this is."""
    intend(SOUND, Sound(tag=SoundTag.CHIRP), as_json, "quack")
