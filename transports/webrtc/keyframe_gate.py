"""Which of the camera's packets a viewer gets."""

import math
from collections import deque

from actors.runtime.frame_ring import read_frame
from protocols.media_messages import STALE_S, VideoPacket

MAX_WAITING = 8
KEYFRAME_GAP_S = 0.3
"""Keyframes are large, and a link that loses packets asks for one after each loss."""


class KeyframeGate:
    """A picture builds on the one before, so after any loss it skips to the next keyframe."""

    def __init__(self) -> None:
        self._waiting = deque[VideoPacket](maxlen=MAX_WAITING)
        self._expected: int | None = None
        self._wants_keyframe = True
        self._asked_at = -math.inf

    def put(self, packet: VideoPacket) -> None:
        self._waiting.append(packet)

    def take(self, now: float) -> tuple[VideoPacket, bytes] | None:
        """The oldest packet that is recent and can be decoded."""
        while self._waiting:
            packet = self._waiting.popleft()
            follows = packet.keyframe or packet.number == self._expected
            if (
                follows
                and now - packet.captured_at <= STALE_S
                and (data := read_frame(packet.slot))
            ):
                self._expected = packet.number + 1
                self._wants_keyframe &= not packet.keyframe
                return packet, data
            self._expected, self._wants_keyframe = None, True
        return None

    def want_keyframe(self) -> None:
        self._wants_keyframe = True

    def should_ask_for_keyframe(self, now: float) -> bool:
        if not self._wants_keyframe or now - self._asked_at < KEYFRAME_GAP_S:
            return False
        self._asked_at = now
        return True
