"""A phone's session and its PIN check, with no radio and in virtual time."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocols import ble, rpc, system, table
from protocols.errors import RpcError
from transports.ble import pin_lockout
from transports.ble.pin_gate import PinGate
from transports.ble.pin_lockout import PinLockout
from transports.ble.session import IDLE_S, LOGIN_S, MAX_HELD_LINES, PhoneSession

PIN = "481516"


def line(method, id=1, **params):
    call = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
    if id is None:
        del call["id"]
    return json.dumps(call, ensure_ascii=False).encode() + b"\n"


def login(pin):
    return line("system.authenticate", pin=pin)


HELLO = line("hello", api_version=41)


class RecordingGateway:
    def __init__(self):
        self.calls = []
        self.find = table.find
        self.serve = self.calls.append

    def close(self):
        pass


class Harness:
    """A PhoneSession, with a fake configd and a gateway that only records what reaches it."""

    def __init__(self, lockout=None, now=0.0):
        self.now = now
        self.pin_requests = []
        self.gateway = RecordingGateway()
        self.gate = PinGate(
            self.gateway,
            lockout or PinLockout(),
            fetch_pin=self.pin_requests.append,
            on_attempt=lambda _: None,
            clock=lambda: self.now,
        )
        self.session = PhoneSession("phone", self.gate, on_output=lambda: None)
        self.peer = self.session.peer

    def talk(self, *chunks, configd_error=None):
        """Feed the chunks, then answer as configd. Return each result or error that was sent."""
        for chunk in chunks:
            self.session.feed(chunk, mtu=517)
        while self.pin_requests:
            self.pin_requests.pop()(configd_error or system.PairingPin(pin=PIN, is_default=False))
        replies = map(json.loads, self.take_output().splitlines())
        return [reply.get("result") or reply["error"] for reply in replies]

    def take_output(self):
        return b"".join(self.session.take_chunks(10**6))


def result(authenticated, remaining):
    return {"authenticated": authenticated, "attempts_remaining": remaining}


@given(st.lists(st.text(max_size=30), max_size=8), st.integers(1, 512), st.booleans())
def test_calls_pass_whole_and_in_order_however_they_are_cut(names, size, crlf):
    data = login(PIN) + b"".join(line("system.setName", name=name) for name in names)
    data = data.replace(b"\n", b"\r\n") if crlf else data
    chunks = [data[start : start + size] for start in range(0, len(data), size)]
    phone = Harness()
    assert phone.talk(*chunks) == [result(True, 3)]
    assert [call.params["name"] for call in phone.gateway.calls] == names


@given(
    st.lists(
        st.binary(max_size=40)
        | st.text(max_size=7).filter(lambda pin: pin != PIN).map(login)
        | st.sampled_from(
            [HELLO, line("net.connect"), line("robot.halt", None), b"\n", login(481516)]
        )
    )
)
def test_without_the_pin_nothing_reaches_the_gateway(chunks):
    phone = Harness()
    replies = phone.talk(*chunks)
    assert phone.gateway.calls == []
    assert not phone.gate.authenticated
    assert len([each for each in replies if "authenticated" in each]) <= pin_lockout.ATTEMPTS


def test_a_refused_notification_gets_an_error_only_after_the_pin():
    notifications = (line("net.status", None), line("system.authenticate", None, pin=PIN))
    phone = Harness()
    assert phone.talk(*notifications) == []
    _, refusal = phone.talk(login(PIN), *notifications)
    assert refusal["message"] == "net.status needs an id"


def test_a_wrong_pin_logs_out_a_phone_that_was_logged_in():
    replies = Harness().talk(login(PIN), login("000000"), line("net.status"))
    assert [each.get("code", each) for each in replies] == [result(True, 3), result(False, 2), 14]


@given(st.lists(st.text(max_size=600), max_size=5), st.integers(0, 1000), st.integers(1, 16))
def test_notifications_fit_the_mtu_and_add_up_to_the_lines(texts, mtu, burst):
    phone = Harness()
    phone.session.feed(b"", mtu)
    results = [json.dumps(text).encode() for text in texts]
    for each in results:
        phone.peer.reply(1, each)
    chunks = []
    while taken := phone.session.take_chunks(burst):
        assert len(taken) <= burst
        chunks += taken
    assert b"".join(chunks) == b"".join(rpc.result_line(1, each) for each in results)
    assert all(len(c) <= min(max(mtu - 3, 20), 512) and b"\n" not in c[:-1] for c in chunks)


def test_the_third_wrong_pin_ends_the_session_and_the_next_is_locked_out():
    lockout = PinLockout()
    assert Harness(lockout).talk(login("000000")) == [result(False, 2)]
    second = Harness(lockout)
    replies = second.talk(login("1"), line("net.status"), login("é"), login(PIN))
    assert [each.get("code", each) for each in replies] == [result(False, 1), 14, result(False, 0)]
    assert second.peer.close_reason == "too many wrong PINs"
    third = Harness(lockout, now=10)
    assert third.talk(login(PIN)) == [
        {"code": 1, "message": "too many wrong PINs: try again in 20 s"}
    ]
    third.now = 30
    assert third.talk(login(PIN)) == [result(True, 3)]


def test_a_day_of_guessing_tries_three_hundred_pins():
    lockout = PinLockout()
    guesses = []
    for now in range(0, 24 * 3600, 10):
        replies = Harness(lockout, now).talk(*[login("000000")] * 4)
        guesses += [each for each in replies if "authenticated" in each]
    assert len(guesses) == 300


def test_with_configd_down_nobody_gets_in_and_no_attempt_is_spent():
    phone = Harness()
    down = RpcError(-32603, "configd.sock is not reachable")
    replies = phone.talk(login(PIN), line("net.status"), configd_error=down)
    assert [each["code"] for each in replies] == [-32603, 14]
    assert phone.gateway.calls == []
    assert phone.talk(login("000000")) == [result(False, 2)]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"x" * (ble.MAX_REQUEST_BYTES + 1), "longer than 8192 bytes"),
        (b'{"a":"\xff"}\n', "not UTF-8"),
        (login(PIN) + b"{}\n" * (MAX_HELD_LINES + 1), "too many calls"),
    ],
    ids=["too long", "not UTF-8", "too many held lines"],
)
def test_a_broken_stream_ends_the_session_with_its_cause(data, cause):
    phone = Harness()
    (error,) = phone.talk(data, b"\n" + HELLO)
    assert phone.gateway.calls == []
    assert cause in error["message"]
    assert cause in phone.peer.close_reason


def test_a_request_an_answer_and_a_queue_of_exactly_the_limit_pass():
    phone = Harness()
    (welcome,) = phone.talk(HELLO.rstrip().ljust(ble.MAX_REQUEST_BYTES) + b"\n")
    assert welcome["api_version"] == 68
    longest = b'"%s"' % (b"x" * (ble.MAX_REPLY_BYTES - len(rpc.result_line(1, b'""'))))
    phone.peer.reply(1, longest)
    assert phone.take_output() == rpc.result_line(1, longest)
    phone.talk(login(PIN) + line("net.status") * MAX_HELD_LINES)
    assert len(phone.gateway.calls) == MAX_HELD_LINES


def test_bad_json_is_answered_and_the_session_goes_on():
    error, welcome = Harness().talk(b"{\n", HELLO)
    assert error["code"] == -32700
    assert welcome["api_version"] == 68


def test_answers_are_bounded_singly_and_together():
    phone = Harness()
    phone.peer.reply("big", b'"%s"' % (b"x" * ble.MAX_REPLY_BYTES))
    answer = json.loads(phone.take_output())
    assert (answer["id"], answer["error"]["code"], phone.peer.congested) == ("big", -32603, False)
    for _ in range(100):
        phone.peer.reply(1, b'"%s"' % (b"x" * 60_000))
    assert phone.peer.congested
    assert phone.peer.closed
    assert len(phone.talk()) == 5


@pytest.mark.parametrize(("pin", "limit_s"), [("000000", LOGIN_S), (PIN, IDLE_S)])
def test_a_session_with_no_pin_or_no_activity_times_out(pin, limit_s):
    phone = Harness()
    phone.talk(login(pin))
    phone.now = limit_s
    phone.session.check_timeouts()
    assert not phone.peer.closed
    phone.now += 1
    phone.session.check_timeouts()
    assert phone.peer.closed
