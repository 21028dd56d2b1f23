"""Adapts the camera worker's video and audio messages to and from aiortc's media tracks."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from fractions import Fraction

import av
from aiortc import MediaStreamTrack
from aiortc.mediastreams import VIDEO_CLOCK_RATE, VIDEO_TIME_BASE, MediaStreamError

from protocols.actor_messages import Message
from protocols.media_worker_messages import (
    SAMPLE_RATE,
    STALE_S,
    AudioChunk,
    VideoPacket,
)
from transports.webrtc.keyframe_gate import KeyframeGate

_MAX_WAITING_CHUNKS = 10
_SAMPLE_BYTES = 2


class CameraTrack(MediaStreamTrack):
    """Passes on the camera worker's H.264 packets without encoding them again."""

    kind = "video"

    def __init__(self, tell_camera: Callable[[Message], None]) -> None:
        super().__init__()
        self._tell_camera = tell_camera
        self._arrived = asyncio.Event()
        self._started_at = time.monotonic()
        self.gate = KeyframeGate()

    def put(self, packet: VideoPacket) -> None:
        self.gate.put(packet)
        self._arrived.set()

    async def recv(self) -> "av.Packet[av.stream.Stream]":
        while self.readyState == "live":
            self._arrived.clear()
            now = time.monotonic()
            taken = self.gate.take(now)
            if request := self.gate.request_to_send(now):
                self._tell_camera(request)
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
        self._chunks = asyncio.Queue[AudioChunk](_MAX_WAITING_CHUNKS)
        self._sent_samples = 0

    def put(self, chunk: AudioChunk) -> None:
        if self._chunks.full():
            self._chunks.get_nowait()
        self._chunks.put_nowait(chunk)

    async def recv(self) -> av.AudioFrame:
        while self.readyState == "live":
            chunk = await self._chunks.get()
            if self.readyState == "live" and time.monotonic() - chunk.at <= STALE_S:
                frame = av.AudioFrame("s16", "mono", len(chunk.samples) // _SAMPLE_BYTES)
                frame.planes[0].update(chunk.samples)
                frame.sample_rate = SAMPLE_RATE
                frame.time_base = Fraction(1, SAMPLE_RATE)
                frame.pts = self._sent_samples
                self._sent_samples += frame.samples
                return frame
        raise MediaStreamError


async def play_on_speaker(track: MediaStreamTrack, tell_camera: Callable[[Message], None]) -> None:
    """Send a peer's audio to the camera worker, which owns the speaker, until the track ends."""
    # `threads=1` starts no extra threads. They would outlive the session, because only a full
    # garbage collection would free them.
    resampler = av.AudioResampler("s16", "mono", SAMPLE_RATE, threads=1)
    with contextlib.suppress(MediaStreamError):
        while isinstance(frame := await track.recv(), av.AudioFrame):
            for mono in resampler.resample(frame):
                samples = bytes(mono.planes[0])[: mono.samples * _SAMPLE_BYTES]
                tell_camera(AudioChunk(samples, time.monotonic()))
