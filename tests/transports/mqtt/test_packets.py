"""Our reading of MQTT packets, against packets that amqtt's encoder wrote."""

import random

import pytest
from amqtt.mqtt.puback import PubackPacket
from amqtt.mqtt.publish import PublishPacket

from transports.mqtt.packets import (
    MAX_KEPT_BYTES,
    PacketError,
    PacketSplitter,
    Publish,
    parse_publish,
)

SIZES = (0, 1, 100, 127, 128, 16_383, 16_384, MAX_KEPT_BYTES - 20, MAX_KEPT_BYTES, 3 << 20)


def encoded(topic, payload, packet_id=None, qos=0, retain=False):
    return bytes(PublishPacket.build(topic, payload, packet_id, False, qos, retain).to_bytes())


@pytest.mark.parametrize("seed", range(20))
def test_messages_arrive_whole_however_the_stream_is_cut(seed):
    rng = random.Random(seed)
    stream = b""
    expected = []
    for _ in range(12):
        topic = rng.choice(["a", "quackd/mare-à-canards/ctl"])
        payload = rng.randbytes(rng.choice(SIZES))
        packet_id = rng.choice([None, 1, 256, 65_535])
        retain = rng.random() < 0.5
        stream += encoded(topic, payload, packet_id, 1 if packet_id else 0, retain)
        room = MAX_KEPT_BYTES - len(topic.encode()) - (4 if packet_id else 2)
        reply = bytes(PubackPacket.build(packet_id).to_bytes()) if packet_id else b""
        expected.append(Publish(topic, payload[:room], retain, reply))
    splitter = PacketSplitter()
    received = []
    start = 0
    while start < len(stream):
        end = start + rng.choice([1, 2, 3, 200, 65_536, 500_000])
        received += [parse_publish(*packet) for packet in splitter.feed(stream[start:end])]
        start = end
    assert received == expected


@pytest.mark.parametrize(
    "data",
    [
        b"\x30\xff\xff\xff\xff",
        b"\x30\x00",
        b"\x30\x03\x00\x09a",
        b"\x32\x04\x00\x01a\x00",
        encoded("a", b"at QoS 2", 1, 2),
    ],
)
def test_a_malformed_packet_is_an_error(data):
    with pytest.raises(PacketError):
        [parse_publish(*packet) for packet in PacketSplitter().feed(data)]
