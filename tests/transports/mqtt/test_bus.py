"""The bus's delivery and filtering rules, tested with a fake broker."""

from collections import defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocols.flock_messages import MAX_MESSAGE_BYTES, Report, encode
from tests.support.flock_bus import every_kind, talk
from transports.mqtt.flock_bus import (
    DUPLICATE_WINDOW_S,
    MAX_RECENT_PAYLOADS,
    MAX_UNREAD,
    Bus,
    MqttBus,
    RecentPayloads,
)

CONTROL = "quackd/pond/ctl"


class Loopback:
    """A fake broker that delivers at once to every subscriber, the sender included."""

    def __init__(self):
        self.receivers = defaultdict(list)
        self.published = []

    def subscribe(self, topic, qos, receive):
        self.receivers[topic].append(receive)

    def publish(self, topic, payload, qos):
        self.published.append((topic, qos))
        for receive in self.receivers[topic]:
            receive(payload)
        return True


@pytest.mark.parametrize("make", [Bus, lambda tap: MqttBus("pond", Loopback(), tap=tap)])
def test_everyone_but_the_sender_hears_each_message_once_and_in_order(make):
    tapped = []
    bus = make(tap=tapped.append)
    ada, bob, gone = map(bus.subscribe, ("ada", "bob", "gone"))
    gone.close()
    for message in every_kind():
        bus.publish(message)
    assert bob.drain() == tapped == every_kind()
    assert ada.drain() == bob.drain() == gone.drain() == []


def test_a_subscriber_that_never_drains_keeps_only_the_newest():
    bus = Bus()
    bob = bus.subscribe("bob")
    for t in range(MAX_UNREAD + 3):
        bus.publish(talk("hi", t=t))
    assert (bob.lost, bob.drain()[0].t) == (3, 3)


def test_each_kind_has_its_topic_and_qos_under_the_chosen_prefix():
    bus = MqttBus("pond", broker := Loopback(), prefix="lab/ducks")
    for message in every_kind()[:9]:
        bus.publish(message)
    control = [("lab/ducks/pond/ctl", 1)] * 4
    assert broker.published == [*control, ("lab/ducks/pond/hb", 0), *control]


def test_the_echo_of_a_sender_that_is_no_subscriber_is_dropped_too():
    tapped = []
    bus = MqttBus("pond", Loopback(), tap=tapped.append)
    bus.publish(talk("ada has finished", src="flock"))
    assert (len(tapped), bus.counts) == (1, {"sent": 1, "echo": 1})


def test_a_message_counts_as_an_echo_on_a_node_with_a_subscriber_of_the_sender_s_name():
    broker = Loopback()
    received = []
    named = MqttBus("pond", broker)
    _ = MqttBus("pond", broker, on_remote=received.append)
    named.subscribe("ada")
    broker.publish(CONTROL, encode(talk("hi")), 1)
    assert (named.counts, received) == ({"echo": 1}, [talk("hi")])


def test_duplicate_malformed_oversized_and_misrouted_messages_are_dropped_and_counted():
    bus = MqttBus("pond", broker := Loopback())
    bob = bus.subscribe("bob")
    good = encode(talk("hi"))
    for payload in (good, good, b"quack", b"[" * 9999, b" " * MAX_MESSAGE_BYTES + good):
        broker.publish(CONTROL, payload, 1)
    broker.publish("quackd/pond/hb", good, 0)
    bus.publish(Report(t=0, src="ada", task_id="t1", status="miss", detail="x" * MAX_MESSAGE_BYTES))
    assert bob.drain() == [talk("hi")]
    expected = {"received": 1, "duplicate": 1, "malformed": 2, "oversized": 2, "wrong topic": 1}
    assert bus.counts == expected


@given(st.sampled_from(every_kind()), st.integers(0, 400), st.binary(max_size=6))
def test_a_damaged_payload_is_accounted_for_and_raises_nothing(message, at, noise):
    bus = MqttBus("pond", broker := Loopback())
    payload = encode(message)
    broker.publish(CONTROL, payload[:at] + noise + payload[at + 1 :], 1)
    assert bus.counts.total() == 1


def test_a_payload_is_forgotten_with_age_or_under_a_flood():
    recent = RecentPayloads()
    recent.add(b"first", 0)
    assert recent.contains(b"first", DUPLICATE_WINDOW_S)
    assert not recent.contains(b"first", DUPLICATE_WINDOW_S + 1)
    for number in range(MAX_RECENT_PAYLOADS):
        recent.add(b"%d" % number, 1)
    assert (recent.contains(b"first", 1), recent.contains(b"0", 1)) == (False, True)
