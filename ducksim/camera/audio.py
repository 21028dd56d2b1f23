"""mediad's simulated audio: the microphone gives a tone, and the speaker reports its sounds."""

import math
from array import array

from ducklib.blocking_client import connect_unix
from ducksim.camera.frame_pacer import FramePacer
from ducksim.speaker import FULL_SCALE, peak_of
from protocols import world
from protocols.media_settings import AudioSettings
from protocols.media_worker_messages import CHUNK_SAMPLES, SAMPLE_RATE
from protocols.services import Layout

TONE_HZ = 400
"""A chunk holds a whole number of cycles at this frequency, so chunks join smoothly."""
TONE_PEAK = 0.1
REPORT_EVERY_S = 0.5

_TIMEOUT_S = 4.0


class Audio:
    def __init__(self, layout: Layout, settings: AudioSettings) -> None:
        self._duck = layout.root.name
        self._world_socket = settings.speaker

    def open_microphone(self) -> "Microphone":
        return Microphone()

    def open_speaker(self) -> "Speaker":
        return Speaker(self._world_socket, self._duck)


class Microphone:
    def __init__(self) -> None:
        wave = (math.sin(math.tau * TONE_HZ * n / SAMPLE_RATE) for n in range(CHUNK_SAMPLES))
        self._chunk = array("h", (round(TONE_PEAK * FULL_SCALE * y) for y in wave)).tobytes()
        self._pacer = FramePacer(CHUNK_SAMPLES / SAMPLE_RATE)

    def read(self) -> bytes:
        self._pacer.wait()
        return self._chunk

    def close(self) -> None:
        pass


class Speaker:
    """Reports what it plays to the physics service, in pieces of about `REPORT_EVERY_S`.

    `world.sounds` lists the duration and peak of each piece that is not silent.
    """

    def __init__(self, world_socket: str, duck: str) -> None:
        self._world = connect_unix(world_socket, _TIMEOUT_S)
        self._duck = duck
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
        played = self._played
        self._played = array("h")
        if peak := peak_of(played):
            noise = world.Noise(duck=self._duck, duration_s=len(played) / SAMPLE_RATE, peak=peak)
            self._world.call(world.HEAR, noise, timeout_s=_TIMEOUT_S)
