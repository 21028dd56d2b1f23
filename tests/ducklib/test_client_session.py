"""The JSON-RPC client core, against a model of what it promises. The examples are seeded."""

import json
import math

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from protocols import robot, session, update
from protocols.errors import Code, RpcError, UnreachableError
from protocols.rpc_client_core import ClientSession, HandshakeCall, Server
from protocols.via_and_priority import Priority

HANDSHAKE = [
    HandshakeCall(session.HELLO, session.Hello(api_version=session.API_VERSION)),
    HandshakeCall(session.DECLARE, session.Peer(rank=Priority.LOCAL, name="a test")),
]


def line(**members):
    return json.dumps(members).encode()


def new_session(handshake=(), on_event=lambda _: None):
    return ClientSession(Server("robotd").unreachable, on_event, handshake, 0.0)


class SessionModel(RuleBasedStateMachine):
    """Plays the driver and the server, which may answer late, twice, out of order or never."""

    @initialize(steps=st.integers(0, len(HANDSHAKE)))
    def connect(self, steps):
        self.now = 0.0
        self.handshake_left = [call.method.name for call in HANDSHAKE[:steps]]
        self.events = []
        self.expected_events = []
        self.outcomes = []
        self.expected_outcomes = []
        self.submitted = []
        self.written = []
        self.ids = {}
        self.timeouts_s = {call.method.name: call.method.timeout_s for call in HANDSHAKE}
        self.deadlines = {}
        self.session = new_session(HANDSHAKE[:steps], self.events.append)
        self.read_output()

    def read_output(self):
        for request in map(json.loads, self.session.take_output()):
            name = request["method"]
            if self.handshake_left:
                assert name == self.handshake_left[0], "a call overtook the handshake"
                self.deadlines[name] = self.now + self.timeouts_s[name]
            else:
                self.written.append(name)
            if "id" in request:
                assert request["id"] not in self.ids.values()
                self.ids[name] = request["id"]

    @rule(timeout_s=st.integers(1, 8))
    def call(self, timeout_s):
        name = f"call {len(self.submitted)}"
        self.submitted.append(name)
        self.timeouts_s[name] = timeout_s
        self.deadlines[name] = self.now + timeout_s

        def on_reply(outcome):
            self.outcomes.append((name, getattr(outcome, "message", outcome)))

        self.session.call_json(name, b"{}", on_reply, self.now, timeout_s)
        self.read_output()

    @rule()
    def notify(self):
        self.submitted.append(f"notification {len(self.submitted)}")
        self.session.notify_json(self.submitted[-1], b"{}")
        self.read_output()

    @precondition(lambda self: self.ids)
    @rule(data=st.data(), refused=st.booleans())
    def reply(self, data, refused):
        name = data.draw(st.sampled_from(sorted(self.ids)))
        is_pending = self.deadlines.pop(name, None) is not None
        body = {"error": {"code": 1, "message": "busy"}} if refused else {"result": name}
        reply = line(id=self.ids[name], **body)
        is_handshake = name in self.handshake_left
        if is_handshake and refused:
            with pytest.raises(RpcError, match="busy") as refusal:
                self.session.receive(reply, self.now)
            self.fail_and_reconnect(refusal.value)
            return
        if is_handshake:
            self.handshake_left.remove(name)
        elif is_pending:
            self.expected_outcomes.append((name, "busy" if refused else name))
        self.session.receive(reply, self.now)
        self.read_output()

    @rule(name=st.sampled_from(["robot.state", "update.progress"]))
    def send_event(self, name):
        self.expected_events.append(name)
        if name == "update.progress":
            self.deadlines = {each: self.now + self.timeouts_s[each] for each in self.deadlines}
        self.session.receive(line(method=name, params={}), self.now)

    @rule(seconds=st.integers(0, 3))
    def wait(self, seconds):
        self.now += seconds
        if self.now < min(self.deadlines.values(), default=math.inf):
            self.session.check_deadlines(self.now)
            return
        with pytest.raises(UnreachableError, match="robotd did not answer") as timeout:
            self.session.check_deadlines(self.now)
        self.fail_and_reconnect(timeout.value)

    def fail_and_reconnect(self, error):
        self.session.fail(error)
        unanswered = [name for name in self.submitted if name in self.deadlines]
        assert self.outcomes == self.expected_outcomes + [(n, error.message) for n in unanswered]
        self.connect(steps=1)

    @invariant()
    def each_call_gets_its_own_outcome_once(self):
        assert self.outcomes == self.expected_outcomes

    @invariant()
    def requests_are_written_in_order_once_the_handshake_is_done(self):
        assert self.written == ([] if self.handshake_left else self.submitted)

    @invariant()
    def events_arrive_in_order(self):
        assert [event.method for event in self.events] == self.expected_events

    @invariant()
    def the_next_deadline_is_the_earliest(self):
        assert self.session.next_deadline == min(self.deadlines.values(), default=math.inf)


TestSessionModel = SessionModel.TestCase


def test_an_unreadable_result_fails_only_its_own_call():
    client = new_session()
    outcomes = []
    for request_id, result in enumerate([{"mode": 7}, {"mode": "walk"}], start=1):
        client.call(robot.MODE, None, outcomes.append, 0.0)
        client.receive(line(id=request_id, result=result), 0.0)
    assert "unreadable answer to robot.mode" in outcomes[0].message
    assert outcomes[1].mode == "walk"


def test_the_refusal_of_a_connection_or_of_a_silent_call_is_raised():
    client = new_session()
    client.call_silent(update.SUBSCRIBE, None)
    (request,) = map(json.loads, client.take_output())
    assert client.next_deadline == math.inf
    error = {"code": Code.PERMISSION_DENIED, "message": "not you"}
    for request_id in (request["id"], None):
        with pytest.raises(RpcError, match="not you"):
            client.receive(line(id=request_id, error=error), 0.0)
