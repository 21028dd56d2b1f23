"""Which H.264 packets reach a viewer, and when a keyframe is requested."""

import pytest

from actors.runtime.frame_ring import FrameRing
from protocols.media_worker_messages import STALE_S, VideoPacket
from transports.webrtc.keyframe_gate import MAX_SILENCE_S, MAX_WAITING, REQUEST_GAP_S, KeyframeGate


@pytest.fixture
def packet(tmp_path):
    ring = FrameRing(tmp_path / "ring", 1000)

    def make(number, at=0, size=10):
        return VideoPacket(
            ring.write(bytes([number]) * size), number, number % 10 == 0, at, (64, 64)
        )

    return make


def shown(gate, packets, now=0):
    for packet in packets:
        gate.put(packet)
    return [taken[0].number for taken in iter(lambda: gate.take(now), None)]


def test_it_starts_at_a_keyframe_and_after_a_gap_waits_for_the_next(packet):
    assert shown(KeyframeGate(), map(packet, (9, 10, 11, 13, 14, 20, 21))) == [10, 11, 20, 21]


def test_a_stale_overwritten_or_overflowed_packet_is_dropped_with_those_after_it(packet):
    assert shown(KeyframeGate(), [packet(0), packet(1, at=1)], now=1 + STALE_S / 2) == []
    assert shown(KeyframeGate(), [packet(0, size=600), packet(1, size=600)]) == []
    assert shown(KeyframeGate(), map(packet, range(MAX_WAITING + 1))) == []


def test_it_asks_for_a_keyframe_until_it_has_one_but_not_at_every_frame(packet):
    gate = KeyframeGate()
    asked = [bool(gate.request_to_send(now)) for now in (0, 0.1, REQUEST_GAP_S)]
    assert asked == [True, False, True]
    shown(gate, [packet(0)])
    assert not gate.request_to_send(5)
    gate.on_keyframe_request()
    assert gate.request_to_send(5)


def test_when_every_packet_is_old_keyframes_still_pass_and_the_encoder_is_told(packet):
    gate = KeyframeGate()
    passed = []
    for number in range(41):
        now = number * MAX_SILENCE_S / 8
        passed += shown(gate, [packet(number, at=now - 1)], now)
    assert passed == [0, 10, 20, 30, 40]
    shown(gate, [packet(41)], 5)
    assert gate.request_to_send(5).sender_is_behind


def test_a_keyframe_that_a_burst_pushed_out_of_the_queue_ends_a_silence(packet):
    gate = KeyframeGate()
    assert shown(gate, []) == []
    assert shown(gate, map(packet, range(MAX_WAITING + 1)), MAX_SILENCE_S) == [0]
