"""The flock's bus messages, and the validation of a membership."""

import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from actors.flock.node import Node
from protocols.base_models import explain
from protocols.flock import Start
from protocols.flock_membership_record import Broker, Membership
from protocols.flock_messages import MalformedError, decode, encode
from tests.support.daemon import PROJECT
from tests.support.flock_bus import every_kind

VECTORS = PROJECT.parent / "shared/data/flock"


@pytest.mark.skipif(not VECTORS.exists(), reason="quackd's captured messages are not here")
def test_what_quackd_sent_reads_and_writes_back_byte_for_byte():
    for line in map(json.loads, (VECTORS / "messages.jsonl").read_text().splitlines()):
        message = decode(line["payload"].encode())
        assert encode(message).decode() == line["payload"]
        assert (message.topic, message.topic.qos) == (line["topic"].split("/")[-1], line["qos"])


@pytest.mark.parametrize(
    "rest",
    [
        '"kind":"BID","ball_dist_m":-1',
        '"kind":"BID","ball_dist_m":NaN',
        '"kind":"HB","role":"IDLE","seq":1',
        '"kind":"SYNC"',
        '"kind":"TALK","text":""',
        '"kind":"BEAT","node":"n","host":"h","v":2',
        '"kind":"BID","ball_dist_m":1,"datasheet":' + '{"a":' * 5000 + "1" + "}" * 5000,
    ],
    ids=lambda rest: rest[:40],
)
def test_a_bad_message_is_refused(rest):
    with pytest.raises(MalformedError):
        decode(f'{{"t":1,"src":"ada","task_id":"t",{rest}}}'.encode())


ODD_VALUES = st.sampled_from(
    [0, -1, 1e12, -1e12, 1e6, 1e300, "", "ada", "x" * 500, None, [], {}, True]
)


@given(
    st.lists(st.tuples(st.sampled_from(every_kind()), st.integers(0, 20), ODD_VALUES), max_size=20)
)
def test_no_message_that_decodes_can_crash_a_node(changes):
    node = Node("bo", 0)
    node.start_run(Start(members=("ada", "bo")), 0)
    for now, (message, index, value) in enumerate(changes):
        fields = json.loads(encode(message)) | {"task_id": node.coordinator.task.task_id}
        if message.kind in ("TASK", "ROLE", "CLAIM", "BEAT", "GRANT"):
            fields["src"] = "coordinator"
        fields[list(fields)[index % len(fields)]] = value
        with contextlib.suppress(MalformedError):
            node.receive([decode(json.dumps(fields).encode())], now)
        node.tick(now)
    assert all(decode(encode(message)) == message for message in node.take_outbox())


@pytest.mark.parametrize(
    ("broker", "cause"),
    [
        ({"url": "mqtt://10.77.0.1"}, "needs a username and a password"),
        ({"url": "mqtt://localhost.example"}, "needs a username and a password"),
        ({"url": "mqtt://duck:hunter2@127.0.0.1"}, "apart from the address"),
        ({"url": "127.0.0.1:1883"}, "write the broker as mqtt://"),
        ({"url": "mqtt://127.0.0.1:x"}, "write the broker as mqtt://"),
        ({"url": "mqtt://127.0.0.1:99999"}, "write the broker as mqtt://"),
        ({"url": "mqtt://127.0.0.1", "password": "hunter2"}, "needs a username"),
        ({"url": "mqtt://127.0.0.1", "ca_pem": "x"}, "need an mqtts://"),
    ],
)
def test_an_invalid_broker_is_refused_without_showing_a_password(broker, cause):
    with pytest.raises(ValidationError) as refusal:
        Broker(**broker)
    assert cause in explain(refusal.value)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(("flock", "name"), [("a/#", "ada"), ("a", "coordinator"), ("a", "ada\n")])
def test_a_name_cannot_contain_topic_wildcards_or_impersonate_the_coordinator(flock, name):
    with pytest.raises(ValidationError):
        Membership(flock=flock, name=name, broker=Broker(url="mqtt://[::1]"))
