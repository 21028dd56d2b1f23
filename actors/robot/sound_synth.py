"""Synthesises the robot's sounds as WAV files: a reed-like tone that glides through a few notes."""

import array
import io
import math
import wave
from dataclasses import dataclass
from functools import lru_cache

from protocols.robot import SOUND_RATE_HZ, SoundTag
from protocols.volume import scaled

_FADE_S = 0.012
_WAVE_STEPS = 256
# One cycle of the waveform. Strong odd harmonics sound like a reed, which is close to a quack.
_REED = [
    sum(math.sin(2 * math.pi * n * step / _WAVE_STEPS) / n for n in (1, 3, 5, 7))
    for step in range(_WAVE_STEPS)
]


@dataclass(frozen=True)
class Note:
    seconds: float
    from_hz: float
    to_hz: float
    loudness: float = 1.0


def _silence(seconds: float) -> Note:
    return Note(seconds, 0, 0, 0)


MELODIES = {
    SoundTag.ALARM: (Note(0.14, 900, 1100), _silence(0.05)) * 3,
    SoundTag.GREET: (Note(0.12, 520, 430), _silence(0.06), Note(0.22, 560, 700)),
    SoundTag.INQUIRE: (Note(0.1, 420, 400), Note(0.22, 400, 780)),
    SoundTag.PECK: (Note(0.035, 950, 500), _silence(0.07)) * 2,
    SoundTag.CHIRP: (Note(0.16, 620, 440),),
    SoundTag.COO: (Note(0.25, 280, 330, 0.5), Note(0.35, 330, 250, 0.5)),
    SoundTag.WHEEE: (Note(0.45, 450, 1050), Note(0.35, 1050, 800)),
    SoundTag.BWEP: (Note(0.06, 380, 520), Note(0.09, 520, 340)),
}
HELD_WHEEE = (Note(0.45, 450, 1000), *(Note(0.25, 1000, 1100), Note(0.25, 1100, 1000)) * 8)


@lru_cache(maxsize=32)
def render(melody: tuple[Note, ...], volume: float) -> bytes:
    """A mono 16-bit WAV file."""
    return _as_wav(b"".join(_samples(note, volume) for note in melody))


def render_clip(samples: bytes, volume: float) -> bytes:
    return _as_wav(scaled(samples, volume))


def _as_wav(samples: bytes) -> bytes:
    file = io.BytesIO()
    with wave.open(file, "wb") as wav:
        wav.setparams((1, 2, SOUND_RATE_HZ, 0, "NONE", ""))
        wav.writeframes(samples)
    return file.getvalue()


@lru_cache(maxsize=32)
def _samples(note: Note, volume: float) -> bytes:
    count = round(note.seconds * SOUND_RATE_HZ)
    edge = _FADE_S * SOUND_RATE_HZ
    peak = 32767 * volume * note.loudness / max(_REED)
    samples = array.array("h")
    phase = 0.0
    for n in range(count):
        phase += (note.from_hz + (note.to_hz - note.from_hz) * n / count) / SOUND_RATE_HZ
        fade = min(1.0, n / edge, (count - n) / edge)  # An abrupt start or end would click.
        samples.append(int(peak * fade * _REED[int(phase * _WAVE_STEPS) % _WAVE_STEPS]))
    return samples.tobytes()
