"""The `teleop` channel's ordering and age checks, in virtual time."""

import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from protocols.errors import RpcError
from transports.webrtc.teleop import Teleop


def command(seq, ack=0, **parts):
    return json.dumps({"seq": seq, "ack": ack, **parts}).encode()


@given(st.lists(st.integers(0, 20)))
def test_in_any_order_only_a_newer_command_counts(arrivals):
    teleop = Teleop(0.5, 0)
    received = [teleop.receive(command(seq, move={"vx": seq}), 0) for seq in arrivals]
    taken = [request.params["vx"] for requests in received for request in requests]
    assert taken == sorted(set(itertools.accumulate(arrivals, max)))


def test_a_command_is_as_old_as_the_telemetry_that_it_acknowledges():
    teleop = Teleop(0.5, 0)
    old, new = teleop.telemetry(0, 1).seq, teleop.telemetry(0, 2).seq
    teleop.receive(command(1, old), 2.1)
    assert not teleop.rtt.is_timely(2.1)
    assert teleop.telemetry(0, 2.1).ack is None
    teleop.receive(command(2, new), 2.2)
    assert teleop.rtt.is_timely(2.2)
    assert teleop.telemetry(0, 2.2).ack == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"[" * 5000, "Invalid JSON"),
        (b'{"seq": 1}', "ack"),
        (command(-1), "seq"),
        (command(1, move={"vx": float("nan")}), "move.vx"),
        (command(1, do={"skill": "roulade"}), "do: unknown member"),
    ],
)
def test_a_bad_command_names_its_fault_and_uses_up_no_number(text, cause):
    teleop = Teleop(0.5, 0)
    with pytest.raises(RpcError, match=cause):
        teleop.receive(text, 0)
    assert [each.method for each in teleop.receive(command(0, move={}), 0)] == ["robot.move"]
