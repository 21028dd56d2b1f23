"""Which H.264 packets reach a viewer, and when a keyframe is requested."""

import pytest

from actors.runtime.frame_ring import FrameRing
from protocols.media_worker_messages import STALE_S, VideoPacket
from transports.webrtc.keyframe_gate import KEYFRAME_GAP_S, MAX_WAITING, KeyframeGate


@pytest.fixture
def packet(tmp_path):
    ring = FrameRing(tmp_path / "ring", 1000)

    def make(number, at=0, size=10):
        return VideoPacket(ring.write(bytes([number]) * size), number, number % 10 == 0, at)

    return make


def shown(gate, packets, now=0):
    gate.waiting.extend(packets)
    return [taken[0].number for taken in iter(lambda: gate.take(now), None)]


def test_it_starts_at_a_keyframe_and_after_a_gap_waits_for_the_next(packet):
    assert shown(KeyframeGate(), map(packet, (9, 10, 11, 13, 14, 20, 21))) == [10, 11, 20, 21]


def test_a_stale_overwritten_or_overflowed_packet_is_dropped_with_those_after_it(packet):
    assert shown(KeyframeGate(), [packet(0), packet(1, at=1)], now=1 + STALE_S / 2) == []
    assert shown(KeyframeGate(), [packet(0, size=600), packet(1, size=600)]) == []
    assert shown(KeyframeGate(), map(packet, range(MAX_WAITING + 1))) == []


def test_it_asks_for_a_keyframe_until_it_has_one_but_not_at_every_frame(packet):
    gate = KeyframeGate()
    asked = [gate.should_request_keyframe(now) for now in (0, 0.1, KEYFRAME_GAP_S)]
    assert asked == [True, False, True]
    shown(gate, [packet(0)])
    assert not gate.should_request_keyframe(5)
    gate.on_keyframe_request()
    assert gate.should_request_keyframe(5)
