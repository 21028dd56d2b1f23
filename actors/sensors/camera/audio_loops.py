"""Sound on its way from the microphone, and to the speaker."""

import contextlib
import queue
import time
from array import array
from collections.abc import Callable

from actors.sensors.camera.backends import Microphone, Speaker
from protocols.media_messages import SAMPLE_RATE, STALE_S, AudioChunk

QUIET_S = 1.0
CUSHION_S = 0.06
"""Silence ahead of a sound, so that the network's jitter does not empty the card's buffer."""

_SILENCE_PEAK = 16
_POLL_S = 0.1


class PlaybackQueue:
    """Lets through only what the speaker will play within `STALE_S`, so delay never builds."""

    def __init__(self) -> None:
        self.sounds = queue.Queue[AudioChunk](maxsize=64)
        self._ends_at = self._quiet_at = 0.0

    def is_playing(self, now: float) -> bool:
        return now < self._quiet_at

    def add(self, sound: AudioChunk, now: float) -> bool:
        """False if it came too late, or too much is waiting."""
        if now - sound.at > STALE_S or self._ends_at - now > STALE_S:
            return False
        samples = sound.samples[: len(sound.samples) & ~1]
        ends_at = max(now, self._ends_at) + len(samples) / 2 / SAMPLE_RATE
        if max(map(abs, array("h", samples)), default=0) > _SILENCE_PEAK:
            self._quiet_at = ends_at + QUIET_S
        if samples and self.is_playing(now):
            self._ends_at = ends_at
            if self.sounds.full():  # The speaker has failed, and must still be asked for.
                with contextlib.suppress(queue.Empty):
                    self.sounds.get_nowait()
            self.sounds.put_nowait(AudioChunk(samples, now))
        return True


class PlaybackLoop:
    def __init__(self, speaker: Speaker, playlist: PlaybackQueue) -> None:
        self._speaker, self._sounds = speaker, playlist.sounds
        self._cushion = bytes(2 * round(CUSHION_S * SAMPLE_RATE))

    def step(self) -> None:
        with contextlib.suppress(queue.Empty):
            sound = self._sounds.get(timeout=_POLL_S)
            if time.monotonic() - sound.at <= STALE_S:
                self._speaker.write(self._cushion + sound.samples)
                self._cushion = b""

    def close(self) -> None:
        self._speaker.close()


class CaptureLoop:
    def __init__(self, microphone: Microphone, deliver: Callable[[AudioChunk], None]) -> None:
        self._microphone, self._deliver = microphone, deliver

    def step(self) -> None:
        self._deliver(AudioChunk(self._microphone.read(), time.monotonic()))

    def close(self) -> None:
        self._microphone.close()
