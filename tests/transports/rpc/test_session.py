"""What PeerSession promises, checked for the limits of every transport."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from protocols import rpc, table
from protocols.errors import Code, RpcError
from transports.rpc import limits as limits_table
from transports.rpc.limits import Limits
from transports.rpc.session import PeerChannel, PeerSession

TRANSPORTS = {name: row for name, row in vars(limits_table).items() if isinstance(row, Limits)}

pytestmark = pytest.mark.parametrize("limits", TRANSPORTS.values(), ids=TRANSPORTS)


def line(request_id, method="robot.health", **params):
    return rpc.request_line(request_id, method, json.dumps(params).encode())


def result_for_line_of(size):
    """A result whose whole reply line, with the id 1, has this many bytes."""
    return b'"%s"' % (b"x" * (size - len(rpc.result_line(1, b'""'))))


class Harness(PeerChannel):
    """Both the channel and the router of a session. With `pauses`, each call pauses the input."""

    def __init__(self, limits, pauses=False):
        self.now = 0.0
        self.calls = []
        self.unread = bytearray()
        self.disconnections = []
        self.router_closes = 0
        self._pauses = pauses
        self.session = PeerSession(limits, self, self, lambda: self.now)

    def write(self, line):
        self.unread += line

    def unsent_bytes(self):
        return len(self.unread)

    def disconnect(self, error):
        self.disconnections.append(error.message)
        self.session.close()

    def find(self, name):
        return table.find(name)

    def serve(self, call):
        self.calls.append(call)
        if self._pauses:
            self.session.input.pause()

    def close(self):
        self.router_closes += 1

    def read(self):
        messages = [rpc.parse_reply(each) for each in bytes(self.unread).splitlines()]
        self.unread.clear()
        self.session.input.run()
        return messages


def test_hello_is_answered_without_the_router(limits):
    peer = Harness(limits)
    peer.session.feed(line(1, "hello", api_version=41))
    (reply,) = peer.read()
    assert reply.result["api_version"] == 68
    assert peer.calls == []


def test_a_bad_request_is_answered_and_the_session_goes_on(limits):
    peer = Harness(limits)
    peer.session.feed(b"{\n" + b'{"id":2}\n' + line(3, "no.such") + line(4))
    errors = [(reply.id, reply.error.code) for reply in peer.read()]
    assert errors == [(None, -32700), (2, -32600), (3, -32601)]
    assert [call.id for call in peer.calls] == [4]


@pytest.mark.parametrize("framed", [False, True], ids=["feed", "receive"])
@pytest.mark.parametrize("cause", ["longer than", "not UTF-8"])
def test_a_request_at_the_size_limit_passes_and_a_corrupt_one_is_refused(limits, framed, cause):
    peer = Harness(limits)
    longest = line(1).rstrip().ljust(limits.max_request_bytes)
    corrupt = longest + b" " if cause == "longer than" else b'"\xff"'
    for message in (longest, corrupt, line(2).rstrip()):
        if framed:
            peer.session.receive(message)
        else:
            peer.session.feed(message + b"\n")
    if limits.disconnects_on_corrupt_line:
        (message,) = peer.disconnections
        assert [call.id for call in peer.calls] == [1]
    else:
        (message,) = (reply.error.message for reply in peer.read())
        assert [call.id for call in peer.calls] == [1, 2]
    assert cause in message


def test_a_reply_at_the_size_limit_passes_and_a_longer_one_becomes_an_error(limits):
    peer = Harness(limits)
    peer.session.reply(1, result_for_line_of(limits.max_reply_bytes))
    assert peer.unsent_bytes() == limits.max_reply_bytes
    peer.unread.clear()
    peer.session.reply(1, result_for_line_of(limits.max_reply_bytes + 1))
    (reply,) = peer.read()
    assert (reply.id, reply.error.code) == (1, Code.INTERNAL)
    assert str(limits.max_reply_bytes) in reply.error.message


def test_a_congested_peer_loses_events_but_not_replies(limits):
    peer = Harness(limits)
    peer.session.reply(1, result_for_line_of(limits.congested_bytes))
    peer.session.send_event("sent", b"{}")
    peer.session.send_event("dropped", b"{}")
    peer.session.reply(2, b"true")
    _, event, reply = peer.read()
    assert (event.method, reply.id) == ("sent", 2)


def test_a_peer_that_never_reads_is_disconnected_or_has_its_input_paused(limits):
    peer = Harness(limits)
    result = result_for_line_of(limits.congested_bytes // 2)
    for number in range(200):
        peer.session.feed(line(number))
        if peer.calls:
            peer.calls.clear()
            peer.session.reply(1, result)
    if limits.max_unsent_bytes is None:
        assert len(peer.read()) == 3
        assert [call.id for call in peer.calls] == list(range(3, 200))
    else:
        assert peer.disconnections == [limits.overflow]
        assert peer.unsent_bytes() == limits.max_unsent_bytes


def test_refused_notifications_are_reported_at_most_once_a_second(limits):
    peer = Harness(limits)
    for now in (0.0, 0.5, 0.9, 1.0):
        peer.now = now
        peer.session.feed(line(None))
    errors = [(reply.id, reply.error.message) for reply in peer.read()]
    expected = [(None, "robot.health needs an id")] * 2
    assert errors == (expected if limits.reports_refused_notifications else [])
    assert peer.calls == []


def test_a_closed_session_serves_and_sends_nothing_and_closes_its_router_once(limits):
    peer = Harness(limits, pauses=True)
    peer.session.feed(line(1) + line(2))
    peer.session.close()
    peer.session.close()
    peer.session.input.resume()
    peer.session.feed(line(3))
    peer.session.submit(rpc.Request(4, "robot.health"))
    peer.session.reply(1, b"true")
    peer.session.send_error(None, RpcError(Code.BUSY, "late"))
    peer.session.send_event("late", b"{}")
    assert [call.id for call in peer.calls] == [1]
    assert peer.read() == []
    assert peer.router_closes == 1


@settings(max_examples=60)
@given(
    methods=st.lists(st.sampled_from(["robot.health", "hello", "no.such"]), max_size=12),
    steps=st.lists(st.integers(1, 200) | st.sampled_from(["answer", "event"]), max_size=30),
)
def test_each_call_is_answered_once_in_order_and_keeps_its_arrival_time(limits, methods, steps):
    """A step that is a number feeds that many bytes. conftest.py seeds Hypothesis."""
    peer = Harness(limits, pauses=True)
    unfed = b"".join(line(number, name, api_version=41) for number, name in enumerate(methods))
    arrival_times = []
    for step in [*steps, len(unfed), *["answer"] * len(methods)]:
        peer.now += 1
        if step == "event":
            peer.session.send_event("robot.state", b"{}")
        elif isinstance(step, int):
            chunk = unfed[:step]
            unfed = unfed[step:]
            arrival_times += [peer.now] * chunk.count(b"\n")
            peer.session.feed(chunk)
        elif peer.calls:
            (call,) = peer.calls
            peer.calls.clear()
            assert call.at == arrival_times[call.id]
            peer.session.reply(call.id, b"true")
            peer.session.input.resume()
    replies = [message for message in peer.read() if isinstance(message, rpc.Response)]
    assert [reply.id for reply in replies] == list(range(len(methods)))
    assert [bool(reply.error) for reply in replies] == [name == "no.such" for name in methods]
    assert peer.session.input.idle


def test_every_id_that_json_rpc_allows_comes_back_unchanged(limits):
    peer = Harness(limits, pauses=True)
    ids = [-1, 0, 1.5, -2.0, None, 2**70, "", "null"]
    for each in ids:
        request = {"jsonrpc": "2.0", "id": each, "method": "robot.health"}
        peer.session.receive(json.dumps(request).encode())
    for index in range(len(ids)):
        peer.session.reply(peer.calls[index].id, b"true")
        peer.session.input.resume()
    answers = [json.loads(each) for each in peer.unread.splitlines()]
    assert repr(answers) == repr([{"jsonrpc": "2.0", "id": each, "result": True} for each in ids])


@pytest.mark.parametrize("bad", [b"true", b"[1]", b"{}", b"1e999"])
def test_any_other_id_is_refused(limits, bad):
    peer = Harness(limits)
    peer.session.receive(b'{"jsonrpc":"2.0","id":%s,"method":"robot.health"}' % bad)
    assert [(reply.id, reply.error.code) for reply in peer.read()] == [(None, Code.INVALID_REQUEST)]
