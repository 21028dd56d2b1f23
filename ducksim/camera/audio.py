"""A microphone that hears a steady tone, and a speaker whose device is the world's socket."""

import math
from array import array

from ducksim.camera.link import WorldLink
from ducksim.camera.rate import Pace
from protocols import world
from protocols.media_messages import CHUNK_SAMPLES, SAMPLE_RATE
from protocols.media_settings import AudioSettings
from protocols.services import Layout

TONE_HZ = 400
"""A chunk holds a whole number of its cycles."""
TONE_PEAK = 0.1
REPORT_EVERY_S = 0.5

_FULL_SCALE = 32768


class Audio:
    def __init__(self, layout: Layout, settings: AudioSettings) -> None:
        self._duck, self._world_socket = layout.root.name, settings.speaker

    def open_microphone(self) -> "Microphone":
        return Microphone()

    def open_speaker(self) -> "Speaker":
        return Speaker(WorldLink(self._world_socket), self._duck)


class Microphone:
    def __init__(self) -> None:
        wave = (math.sin(math.tau * TONE_HZ * n / SAMPLE_RATE) for n in range(CHUNK_SAMPLES))
        self._chunk = array("h", (round(TONE_PEAK * _FULL_SCALE * y) for y in wave)).tobytes()
        self._pace = Pace(CHUNK_SAMPLES / SAMPLE_RATE)

    def read(self) -> bytes:
        self._pace.wait()
        return self._chunk

    def close(self) -> None:
        pass


class Speaker:
    """`world.sounds` lists what it plays, in stretches of `REPORT_EVERY_S`."""

    def __init__(self, link: WorldLink, duck: str) -> None:
        self._world, self._duck = link, duck
        self._played = array("h")

    def write(self, samples: bytes) -> None:
        self._played.frombytes(samples)
        if len(self._played) >= REPORT_EVERY_S * SAMPLE_RATE:
            self._report()

    def close(self) -> None:
        try:
            self._report()
        finally:
            self._world.close()

    def _report(self) -> None:
        played, self._played = self._played, array("h")
        if peak := max(map(abs, played), default=0) / _FULL_SCALE:
            noise = world.Noise(duck=self._duck, duration_s=len(played) / SAMPLE_RATE, peak=peak)
            self._world.call(world.HEAR, noise)
