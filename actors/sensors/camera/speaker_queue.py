"""Queues a remote client's audio for the speaker. Audio more than STALE_S late is dropped."""

import contextlib
import queue
import time
from array import array

from actors.sensors.camera.backends import Speaker
from actors.sensors.camera.device_thread import DeviceLoop
from protocols.media_worker_messages import SAMPLE_RATE, STALE_S, AudioChunk
from protocols.volume import scaled

CLOSE_AFTER_SILENCE_S = 1.0
JITTER_BUFFER_S = 0.06
"""Silence that is played first, so that network jitter does not empty the sound card's buffer."""

_SILENCE_PEAK = 16
_POLL_S = 0.1


class SpeakerQueue:
    def __init__(self) -> None:
        self.chunks = queue.Queue[AudioChunk](maxsize=64)
        self.gain = 1.0
        self._ends_at = 0.0
        self._closes_at = 0.0

    def is_playing(self, now: float) -> bool:
        return now < self._closes_at

    def add(self, chunk: AudioChunk, now: float) -> bool:
        """Returns False if the chunk arrived too late, or too much audio is already waiting."""
        if now - chunk.at > STALE_S or self._ends_at - now > STALE_S:
            return False
        samples = chunk.samples[: len(chunk.samples) // 2 * 2]
        ends_at = max(now, self._ends_at) + len(samples) / 2 / SAMPLE_RATE
        if max(map(abs, array("h", samples)), default=0) > _SILENCE_PEAK:
            self._closes_at = ends_at + CLOSE_AFTER_SILENCE_S
        if samples and self.is_playing(now):
            self._ends_at = ends_at
            if self.chunks.full():  # The speaker has failed, so nothing is emptying the queue.
                with contextlib.suppress(queue.Empty):
                    self.chunks.get_nowait()
            self.chunks.put_nowait(AudioChunk(samples, now))
        return True

    def play(self, speaker: Speaker) -> DeviceLoop:
        """Runs on the speaker's thread."""
        silence = bytes(2 * round(JITTER_BUFFER_S * SAMPLE_RATE))
        with contextlib.closing(speaker):
            while True:
                with contextlib.suppress(queue.Empty):
                    chunk = self.chunks.get(timeout=_POLL_S)
                    if time.monotonic() - chunk.at <= STALE_S:
                        speaker.write(silence + scaled(chunk.samples, self.gain))
                        silence = b""
                yield
