"""What `robot.setVolume` does to a sound. robotd and mediad each scale what they play."""

from array import array

VOLUME_SPAN_DB = 45


def gain_at(volume: int) -> float:
    return 10 ** (VOLUME_SPAN_DB * (volume - 100) / 99 / 20) if volume else 0.0


def scaled(samples: bytes, gain: float) -> bytes:
    """`samples` are of 16 bits, and `gain` is at most 1."""
    return array("h", (int(sample * gain) for sample in array("h", samples))).tobytes()
