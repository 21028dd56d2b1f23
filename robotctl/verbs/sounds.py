"""The verbs that use the speaker."""

import base64
from itertools import chain
from pathlib import Path
from typing import Any

from protocols import robot
from robotctl.client_logic import RobotBase
from robotctl.errors import SoundFileError

_PIECE_BYTES = 32_000


async def sound(self: RobotBase[Any], tag: str = "chirp") -> None:
    if tag not in list(robot.SoundTag):
        raise ValueError(f"there is no sound {tag!r}: there are {', '.join(robot.SoundTag)}")
    await self._public_call(robot.SOUND, robot.Sound(tag=robot.SoundTag(tag)))


async def play(self: RobotBase[Any], path: str | Path) -> None:
    """Play a WAV file of up to 10 s, which is on the machine where this program runs."""
    samples = _read_clip(Path(path))
    for offset in range(0, len(samples), _PIECE_BYTES):
        end = offset + _PIECE_BYTES
        data = base64.b64encode(samples[offset:end]).decode()
        await self._public_call(
            robot.PLAY, robot.Play(data=data, offset=offset, more=end < len(samples))
        )
    await self._sleep(len(samples) / 2 / robot.SOUND_RATE_HZ)


def _read_clip(path: Path) -> bytes:
    import av  # It is slow to import, and few programs need it.

    resampler = av.AudioResampler("s16", "mono", robot.SOUND_RATE_HZ)
    samples = bytearray()
    try:
        with path.open("rb") as file, av.open(file, mode="r", format="wav") as wav:
            for frame in chain(wav.decode(audio=0), [None]):
                for part in resampler.resample(frame):
                    samples += bytes(part.planes[0])[: 2 * part.samples]
                if len(samples) > robot.MAX_CLIP_BYTES:
                    raise SoundFileError(f"{path} is longer than {robot.MAX_SOUND_S:g} s")
    except av.FFmpegError:
        raise SoundFileError(f"{path} is not a WAV file, or is damaged") from None
    if not samples:
        raise SoundFileError(f"{path} holds no sound")
    return bytes(samples)
