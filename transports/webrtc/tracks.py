"""Pictures and sound, between the camera worker's messages and aiortc's tracks."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Callable
from fractions import Fraction

import av
from aiortc import MediaStreamTrack
from aiortc.mediastreams import VIDEO_CLOCK_RATE, VIDEO_TIME_BASE, MediaStreamError

from protocols import media_messages
from protocols.messages import Message
from transports.webrtc.keyframe_gate import KeyframeGate

_WAITING_CHUNKS = 10
_SAMPLE_BYTES = 2


class CameraTrack(MediaStreamTrack):
    """Hands on H.264 as the camera worker encoded it."""

    kind = "video"

    def __init__(self, tell: Callable[[Message], None]) -> None:
        super().__init__()
        self._tell, self._arrived = tell, asyncio.Event()
        self._started_at = time.monotonic()
        self.reel = KeyframeGate()

    def put(self, packet: media_messages.VideoPacket) -> None:
        self.reel.put(packet)
        self._arrived.set()

    async def recv(self) -> "av.Packet[av.stream.Stream]":
        while self.readyState == "live":
            self._arrived.clear()
            now = time.monotonic()
            taken = self.reel.take(now)
            if self.reel.should_ask_for_keyframe(now):
                self._tell(media_messages.KeyframeRequest())
            if taken:
                source, data = taken
                packet = av.Packet(data)
                packet.pts = round((source.captured_at - self._started_at) * VIDEO_CLOCK_RATE)
                packet.time_base = VIDEO_TIME_BASE
                return packet
            await self._arrived.wait()
        raise MediaStreamError


class MicrophoneTrack(MediaStreamTrack):
    kind = "audio"

    def __init__(self) -> None:
        super().__init__()
        self._chunks = deque[media_messages.AudioChunk](maxlen=_WAITING_CHUNKS)
        self._arrived = asyncio.Event()
        self._sent_samples = 0

    def put(self, sound: media_messages.AudioChunk) -> None:
        self._chunks.append(sound)
        self._arrived.set()

    async def recv(self) -> av.AudioFrame:
        while self.readyState == "live":
            if not self._chunks:
                self._arrived.clear()
                await self._arrived.wait()
            elif time.monotonic() - (sound := self._chunks.popleft()).at <= media_messages.STALE_S:
                return self._frame(sound.samples)
        raise MediaStreamError

    def _frame(self, samples: bytes) -> av.AudioFrame:
        frame = av.AudioFrame("s16", "mono", len(samples) // _SAMPLE_BYTES)
        frame.planes[0].update(samples)
        frame.sample_rate, frame.time_base = (
            media_messages.SAMPLE_RATE,
            Fraction(1, media_messages.SAMPLE_RATE),
        )
        frame.pts = self._sent_samples
        self._sent_samples += frame.samples
        return frame


async def play(track: MediaStreamTrack, tell: Callable[[Message], None]) -> None:
    """Pass a peer's voice to the speaker, until its track ends."""
    resampler = av.AudioResampler("s16", "mono", media_messages.SAMPLE_RATE)
    with contextlib.suppress(MediaStreamError):
        while isinstance(frame := await track.recv(), av.AudioFrame):
            for mono in resampler.resample(frame):
                samples = bytes(mono.planes[0])[: mono.samples * _SAMPLE_BYTES]
                tell(media_messages.AudioChunk(samples, time.monotonic()))
