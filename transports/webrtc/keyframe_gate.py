"""Queues H.264 packets for a viewer, and after any lost packet skips to the next keyframe."""

from collections import deque

from actors.runtime.frame_ring import read_frame
from ducklib.rate_limiter import RateLimiter
from protocols.media_worker_messages import STALE_S, KeyframeRequest, VideoPacket

MAX_WAITING = 8
REQUEST_GAP_S = 0.3
"""The minimum time between keyframe requests. Keyframes are large, and a lossy link would
otherwise cause a flood of them."""
MAX_SILENCE_S = 0.5
"""After this long with nothing sent, an old keyframe is better than no picture."""


class KeyframeGate:
    def __init__(self) -> None:
        self._waiting = deque[VideoPacket](maxlen=MAX_WAITING)
        self._unsent_keyframe: VideoPacket | None = None
        self._next_number: int | None = None
        self._silent_since: float | None = None
        self._needs_keyframe = True
        self._is_behind = False
        self._request_limiter = RateLimiter(per_s=1 / REQUEST_GAP_S)

    def put(self, packet: VideoPacket) -> None:
        self._waiting.append(packet)
        if packet.keyframe:
            self._unsent_keyframe = packet

    def take(self, now: float) -> tuple[VideoPacket, bytes] | None:
        """The next packet that the viewer can decode, with its bytes. Old ones are dropped."""
        if self._silent_since is None:
            self._silent_since = now
        while self._waiting:
            packet = self._waiting.popleft()
            decodable = packet.keyframe or packet.number == self._next_number
            recent = now - packet.captured_at <= STALE_S
            if decodable and recent and (data := read_frame(packet.slot)):
                return self._pass(packet, data, now)
            self._next_number = None
            self._needs_keyframe = True
            self._is_behind |= not recent
        keyframe = self._unsent_keyframe
        if keyframe and now - self._silent_since >= MAX_SILENCE_S:
            self._unsent_keyframe = None
            if data := read_frame(keyframe.slot):
                return self._pass(keyframe, data, now)
        return None

    def on_keyframe_request(self) -> None:
        self._needs_keyframe = True

    def request_to_send(self, now: float) -> KeyframeRequest | None:
        if not (self._needs_keyframe and self._request_limiter.allow(now)):
            return None
        request = KeyframeRequest(self._is_behind)
        self._is_behind = False
        return request

    def _pass(self, packet: VideoPacket, data: bytes, now: float) -> tuple[VideoPacket, bytes]:
        self._next_number = packet.number + 1
        self._silent_since = now
        if packet.keyframe:
            self._needs_keyframe = False
        if packet is self._unsent_keyframe:
            self._unsent_keyframe = None
        return packet, data
