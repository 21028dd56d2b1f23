import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocols import ble, rpc
from protocols.errors import RpcError
from transports.ble import pin_lockout
from transports.ble import session as limits
from transports.ble.pin_lockout import PinLockout
from transports.ble.session import PhoneSession, PinAttempt

PIN = "481516"


def line(method, id=1, **params):
    call = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
    return json.dumps(call, ensure_ascii=False).encode() + b"\n"


def login(pin):
    return line("system.authenticate", pin=pin)


def talk(session, *chunks, now=0.0, pin=PIN):
    """Feed chunks, then settle each attempt. Returns what passed, and what was answered."""
    actions, passed = [a for chunk in chunks for a in session.feed(chunk, now)], []
    while actions:
        action = actions.pop(0)
        if isinstance(action, PinAttempt):
            actions += session.judge(action, pin, now)
        else:
            passed.append(action)
    said = b"".join(session.take(10**6, 517, now)).splitlines()
    return passed, [(m := json.loads(each)).get("result") or m["error"] for each in said]


def verdict(authenticated, remaining):
    return {"authenticated": authenticated, "attempts_remaining": remaining}


@given(st.lists(st.text(max_size=30), max_size=8), st.integers(1, 512), st.booleans())
def test_calls_pass_whole_and_in_order_however_they_are_cut(names, size, crlf):
    data = login(PIN) + b"".join(line("system.setName", name=name) for name in names)
    data = data.replace(b"\n", b"\r\n") if crlf else data
    chunks = [data[start : start + size] for start in range(0, len(data), size)]
    passed, said = talk(PhoneSession(PinLockout(), 0), *chunks)
    assert [request.params["name"] for request in passed] == names
    assert said == [verdict(True, 3)]


@given(
    st.lists(
        st.binary(max_size=40)
        | st.text(max_size=7).filter(lambda pin: pin != PIN).map(login)
        | st.sampled_from(
            [line("hello"), line("net.connect"), line("robot.halt", None), b"\n", login(481516)]
        )
    )
)
def test_without_the_pin_nothing_but_hello_passes(chunks):
    session = PhoneSession(PinLockout(), 0)
    passed, said = talk(session, *chunks)
    assert {request.method for request in passed} <= {"hello"}
    assert not session.authenticated
    assert sum("authenticated" in each for each in said) <= pin_lockout.ATTEMPTS


@given(st.lists(st.text(max_size=600), max_size=5), st.integers(0, 1000), st.integers(1, 16))
def test_notifications_fit_the_link_and_add_up_to_the_lines(texts, mtu, burst):
    session, chunks = PhoneSession(PinLockout(), 0), []
    lines = [rpc.result_line(1, json.dumps(text).encode()) for text in texts]
    for each in lines:
        session.send(each)
    while taken := session.take(burst, mtu, 0):
        assert len(taken) <= burst
        chunks += taken
    assert b"".join(chunks) == b"".join(lines)
    assert all(len(c) <= min(max(mtu - 3, 20), 512) and b"\n" not in c[:-1] for c in chunks)


def test_the_third_wrong_pin_ends_the_session_and_the_next_is_locked_out():
    shared = PinLockout()
    assert talk(PhoneSession(shared, 0), login("000000"))[1] == [verdict(False, 2)]
    second = PhoneSession(shared, 0)
    _, said = talk(second, login("1"), line("net.status"), login("é"), login(PIN))
    assert [each.get("code", each) for each in said] == [verdict(False, 1), 14, verdict(False, 0)]
    assert second.ending
    third = PhoneSession(shared, 0)
    locked = {"code": 1, "message": "too many wrong PINs: try again in 20 s"}
    assert talk(third, login(PIN), now=10)[1] == [locked]
    assert talk(third, login(PIN), now=30)[1] == [verdict(True, 3)]


def test_a_day_of_guessing_tries_three_hundred_pins():
    shared, guesses = PinLockout(), 0
    for now in range(0, 24 * 3600, 10):
        _, said = talk(PhoneSession(shared, now), *[login("000000")] * 4, now=now)
        guesses += sum("authenticated" in each for each in said)
    assert guesses == 300


def test_with_configd_down_nobody_gets_in_and_no_attempt_is_spent():
    shared = PinLockout()
    down = RpcError(-32603, "configd.sock is not reachable")
    passed, said = talk(PhoneSession(shared, 0), login(PIN), line("net.status"), pin=down)
    assert (passed, [each["code"] for each in said], shared) == ([], [-32603, 14], PinLockout())


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"x" * (ble.MAX_REQUEST_BYTES + 1), "longer than 8192 bytes"),
        (b'{"a":"\xff"}\n', "not UTF-8"),
        (login(PIN) + b"{}\n" * (limits.MAX_HELD_LINES + 1), "too many calls"),
    ],
)
def test_a_broken_stream_ends_the_session_with_its_cause(data, cause):
    session = PhoneSession(PinLockout(), 0)
    passed, said = talk(session, data, b"\n" + line("hello"))
    assert (passed, len(said)) == ([], 1)
    assert cause in said[0]["message"]
    assert cause in session.ending


def test_a_request_and_an_answer_of_exactly_the_limit_pass():
    session = PhoneSession(PinLockout(), 0)
    passed, said = talk(session, line("hello").rstrip().ljust(ble.MAX_REQUEST_BYTES) + b"\n")
    assert (len(passed), said) == (1, [])
    room = ble.MAX_REPLY_BYTES - len(rpc.result_line(1, b'""'))
    longest = rpc.result_line(1, b'"%s"' % (b"x" * room))
    session.send(longest)
    assert b"".join(session.take(200, 517, 0)) == longest


def test_bad_json_is_answered_and_the_session_goes_on():
    passed, said = talk(PhoneSession(PinLockout(), 0), b"{\n", line("hello"))
    assert (passed[0].method, said[0]["code"]) == ("hello", -32700)


def test_answers_are_bounded_singly_and_together():
    session = PhoneSession(PinLockout(), 0)
    session.send(rpc.result_line("big", b'"%s"' % (b"x" * ble.MAX_REPLY_BYTES)))
    answer = json.loads(b"".join(session.take(100, 517, 0)))
    assert (answer["id"], answer["error"]["code"], session.congested) == ("big", -32603, False)
    for _ in range(100):
        session.send(rpc.result_line(1, b'"%s"' % (b"x" * 60_000)))
    assert session.congested
    assert session.ending
    assert len(talk(session)[1]) == 5


@pytest.mark.parametrize(("pin", "limit_s"), [("000000", limits.LOGIN_S), (PIN, limits.IDLE_S)])
def test_a_phone_cannot_hold_the_robot_for_nothing(pin, limit_s):
    session = PhoneSession(PinLockout(), 0)
    talk(session, login(pin))
    session.expire(limit_s)
    assert not session.ending
    session.expire(limit_s + 1)
    assert session.ending
