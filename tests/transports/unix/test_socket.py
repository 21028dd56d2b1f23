import contextlib
import json
import os
import shutil
import signal
import socket
import tempfile
from pathlib import Path

import pytest

from tests.support.daemon import Daemon
from tests.support.socket_client import CallError, SocketClient, ask
from tests.support.waiting import require, wait_for
from transports.unix.call_router import MAX_CLIENTS

LOST = "callerd did not answer toy.nap within 1.2 s"


@pytest.fixture(scope="module")
def toyd():
    root = Path(tempfile.mkdtemp(prefix="dt-", dir="/tmp"))
    with Daemon("toyd", root, module="tests.support.toy_service") as daemon:
        daemon.path = root / "run/toyd.sock"
        yield daemon
    shutil.rmtree(root)


@pytest.fixture
def wire(toyd):
    with SocketClient(toyd.path) as wire:
        yield wire


def call_with(params):
    return b'{"jsonrpc":"2.0","id":7,"method":"toy.set","params":%s}' % params


BAD_LINES = {
    "bad JSON": (b"{nope", -32700, None, "not JSON"),
    "bad UTF-8": (b'{"a":"\xff"}', -32700, None, "not UTF-8"),
    "NaN": (call_with(b'{"x":NaN}'), -32700, None, "NaN"),
    "Infinity": (call_with(b'{"x":-Infinity}'), -32700, None, "Infinity"),
    "overflow": (call_with(b'{"x":1e999}'), -32602, 7, "x: Input should be a finite"),
    "huge integer": (call_with(b'{"x":%s}' % (b"9" * 400)), -32602, 7, "x: "),
    "true": (call_with(b'{"x":true}'), -32602, 7, "x: Input should be a valid number"),
    "string": (call_with(b'{"x":"1"}'), -32602, 7, "x: Input should be a valid number"),
    "unknown param": (call_with(b'{"speed":1}'), -32602, 7, "speed: unknown member"),
    "lone surrogate": (call_with(b'{"\\ud800":1}'), -32602, 7, "toy.set"),
    "positional": (call_with(b"[1]"), -32602, 7, "as an object"),
    "no params": (b'{"jsonrpc":"2.0","id":0,"method":"toy.set"}', -32602, 0, "needs params"),
    "nested": (call_with(b"[" * 40 + b"]" * 40), -32600, None, "nested"),
    "bottomless": (b"[" * 60_000, -32600, None, "nested"),
    "over-long": (b"x" * 1_000_000, -32600, None, "longer than 65536"),
    "batch": (b"[]", -32600, None, "batches"),
    "bad id": (b'{"jsonrpc":"2.0","id":true,"method":"x"}', -32600, None, "id must"),
    "no version": (b'{"id":"a","method":"x"}', -32600, "a", "jsonrpc must"),
    "unknown member": (b'{"jsonrpc":"2.0","id":1,"method":"x","y":1}', -32600, 1, "'y'"),
    "unknown method": (b'{"jsonrpc":"2.0","id":1,"method":"fly"}', -32601, 1, "'fly'"),
    "wrong socket": (b'{"jsonrpc":"2.0","id":1,"method":"robot.stop"}', -32601, 1, "by robotd"),
}


@pytest.mark.parametrize(("line", "code", "reply_id", "cause"), BAD_LINES.values(), ids=BAD_LINES)
def test_a_bad_line_is_refused_by_cause_and_the_connection_goes_on(
    wire, line, code, reply_id, cause
):
    wire.sock.sendall(line + b"\n")
    reply = wire.read()
    assert (reply["id"], reply["error"]["code"]) == (reply_id, code)
    assert cause in reply["error"]["message"]
    assert wire.call("toy.set", x=2) == 2


def test_the_socket_is_for_its_owner_and_group(toyd):
    assert toyd.path.stat().st_mode & 0o777 == 0o660


def test_hello_serves_newer_clients_and_refuses_ancient_ones_with_both_numbers(wire):
    assert wire.call("hello", api_version=99)["api_version"] == 68
    with pytest.raises(CallError, match=r"68.*15") as refusal:
        wire.call("hello", api_version=15)
    assert refusal.value.code == 3


def test_answers_keep_their_order_across_workers_and_after_a_half_close(wire):
    wire.send(id=1, method="toy.nap", params={"x": 0.1})
    wire.send(id=2, method="toy.inline")
    wire.sock.sendall(b'\r\n\n{"jsonrpc":"2.0","id":3,"method":"toy.stats"}')
    wire.sock.shutdown(socket.SHUT_WR)
    assert [json.loads(line)["id"] for line in wire.file] == [1, 2, 3]


def test_a_flood_of_intents_is_thinned_and_its_last_takes_effect_before_the_next_call(wire):
    before = wire.call("toy.stats")["sets"]
    line = b'{"jsonrpc":"2.0","method":"toy.set","params":{"x":%d}}\n'
    wire.sock.sendall(b"".join(line % x for x in range(2000)))
    stats = wire.call("toy.stats")
    assert stats["x"] == 1999
    assert stats["sets"] - before < 1000


def test_what_a_client_sent_before_it_vanished_still_takes_effect(toyd, wire):
    with SocketClient(toyd.path) as hasty:
        hasty.send(id=1, method="toy.nap", params={"x": 0.05})
        hasty.send(id=2, method="toy.set", params={"x": -5})
    wait_for(lambda: wire.call("toy.stats")["x"] == -5)


def test_a_call_that_no_worker_answers_times_out(wire):
    with pytest.raises(CallError, match=r"toy\.ignore"):
        wire.call("toy.ignore")
    assert wire.call("toy.inline") == "answered inline"


def test_a_stalled_subscriber_loses_events_and_delays_nobody(toyd, wire):
    with SocketClient(toyd.path) as stalled:
        stalled.call("toy.watch")
        wait_for(lambda: "events for a slow reader" in toyd.log)
        wire.call("toy.watch", hz=10)
        beats = [wire.event("toy.beat")["n"] for _ in range(6)]
        assert beats == sorted(set(beats))
        assert wire.call("toy.inline")


def test_a_peer_is_declared_once_and_first(toyd, wire):
    wire.call("peer.declare", rank="network", name="agent")
    assert wire.call("toy.stats")["caller"] == {"rank": "network", "name": "agent"}
    with pytest.raises(CallError, match="once"):
        wire.call("peer.declare", rank="gamepad", name="agent")
    wire.call("toy.nap")


def test_only_a_connection_that_speaks_for_someone_is_a_peer(toyd, wire):
    """Else mediad's own calls to robotd would pass for a remote session, and block updates."""
    with SocketClient(toyd.path) as transport:
        transport.call("toy.inline")
        with SocketClient(toyd.path) as viewer:
            viewer.call("peer.declare", rank="network", name="viewer")
            wait_for(lambda: wire.call("toy.peers") == ["viewer"])
        wait_for(lambda: wire.call("toy.peers") == [])


def test_past_the_limit_the_longest_silent_client_is_closed_and_told_why(root):
    with Daemon("toyd", root, module="tests.support.toy_service"), contextlib.ExitStack() as stack:
        path = root / "run/toyd.sock"
        wires = [stack.enter_context(SocketClient(path)) for _ in range(MAX_CLIENTS)]
        assert all(wire.call("toy.inline") for wire in [*wires, wires[0]])
        assert ask(path, "toy.inline")
        assert f"room for {MAX_CLIENTS} connections" in wires[1].read()["error"]["message"]
        assert all(wire.call("toy.inline") for wire in [wires[0], *wires[2:]])


@pytest.mark.rig
def test_the_kernel_s_word_for_a_stranger_lets_it_read_but_not_act(toyd):
    require(os.geteuid() == 0, "needs root, to change user")
    toyd.root.chmod(0o755)
    os.seteuid(65534)  # Still in the socket's group.
    try:
        stranger = SocketClient(toyd.path)
    finally:
        os.seteuid(0)
    with stranger:
        with pytest.raises(CallError, match="may not claim"):
            stranger.call("peer.declare", rank="gamepad", name="pad")
        assert stranger.call("toy.inline")
        with pytest.raises(CallError) as refusal:
            stranger.call("toy.set", x=1)
    assert refusal.value.code == 14
    assert "audit: denied toy.set to nobody" in toyd.log


def test_reply_time_out_and_disconnection_all_come_back_to_a_calling_service(root):
    def relay(timeout_s=30):
        return ask(root / "run/callerd.sock", "caller.relay", x=timeout_s)

    def heard():
        return ask(root / "run/callerd.sock", "caller.heard")

    with Daemon("callerd", root, module="tests.support.toy_service"):
        assert "not reachable" in relay()
        with Daemon("toyd", root, module="tests.support.toy_service") as toyd:
            assert relay() is True
            wait_for(lambda: "Beat" in heard())
            os.kill(toyd.pid("socket"), signal.SIGSTOP)
            assert relay(0.2) in ("toyd.sock did not answer toy.nap within 0.2 s", LOST)
        wait_for(lambda: heard()[-1] == "UnreachableError")
        with Daemon("toyd", root, module="tests.support.toy_service"):
            assert relay() is True
            wait_for(lambda: heard()[-1] == "Beat")
