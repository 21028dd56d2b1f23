"""Queues H.264 packets for a viewer, and after any lost packet skips to the next keyframe."""

from collections import deque

from actors.runtime.frame_ring import read_frame
from ducklib.rate_limiter import RateLimiter
from protocols.media_worker_messages import STALE_S, VideoPacket

MAX_WAITING = 8
KEYFRAME_GAP_S = 0.3
"""The minimum time between keyframe requests. Keyframes are large, and a lossy link would
otherwise cause a flood of them."""


class KeyframeGate:
    def __init__(self) -> None:
        self.waiting = deque[VideoPacket](maxlen=MAX_WAITING)
        self._next_number: int | None = None
        self._needs_keyframe = True
        self._request_limiter = RateLimiter(per_s=1 / KEYFRAME_GAP_S)

    def take(self, now: float) -> tuple[VideoPacket, bytes] | None:
        """The oldest packet that is recent and that the viewer can decode, with its bytes."""
        while self.waiting:
            packet = self.waiting.popleft()
            decodable = packet.keyframe or packet.number == self._next_number
            recent = now - packet.captured_at <= STALE_S
            if decodable and recent and (data := read_frame(packet.slot)):
                self._next_number = packet.number + 1
                self._needs_keyframe = self._needs_keyframe and not packet.keyframe
                return packet, data
            self._next_number = None
            self._needs_keyframe = True
        return None

    def on_keyframe_request(self) -> None:
        self._needs_keyframe = True

    def should_request_keyframe(self, now: float) -> bool:
        return self._needs_keyframe and self._request_limiter.allow(now)
