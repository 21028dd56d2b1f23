"""The blocking client, and the updater's use of it, against a scripted service."""

import time

import pytest

from ducklib.blocking_client import BlockingClient, connect_unix
from protocols import robot
from protocols.errors import Code, RpcError, UnreachableError
from protocols.rpc_client_core import Server
from tests.robotctl.scripted_service import error, scripted_service
from updater.robotd_client import RobotSocket


def test_a_missing_socket_is_named_in_the_error(root):
    with pytest.raises(FileNotFoundError) as failure:
        connect_unix(root / "absent.sock")
    assert failure.value.filename == str(root / "absent.sock")


def test_a_call_that_timed_out_does_not_fail_the_next_one(root):
    script = {"robot.health": [], "robot.mode": [{"result": {"mode": "walk"}}]}
    with scripted_service(root / "s.sock", script), connect_unix(root / "s.sock") as client:
        with pytest.raises(UnreachableError, match=r"did not answer robot\.health"):
            client.call(robot.HEALTH, timeout_s=0.01)
        assert client.call(robot.MODE).mode == "walk"


class SteadyEvents:
    """A service that answers no call, and sends an event every 5 ms."""

    def __init__(self):
        self.events_left = 400

    def send(self, line):
        pass

    def receive(self, timeout_s):
        if timeout_s < 0.005:
            time.sleep(timeout_s)
            return None
        assert self.events_left, "the call never timed out"
        self.events_left -= 1
        time.sleep(0.005)
        return b'{"jsonrpc": "2.0", "method": "robot.state", "params": {}}'


def test_a_call_times_out_while_events_keep_arriving():
    client = BlockingClient(SteadyEvents(), Server("robotd"))
    with pytest.raises(UnreachableError, match=r"did not answer robot\.health"):
        client.call(robot.HEALTH, timeout_s=0.1)


def test_the_updater_tells_an_unavailable_robotd_from_a_bad_reply(root):
    robotd = RobotSocket(root / "s.sock")
    assert robotd.ask(robot.MODE) is None
    script = {"robot.health": [error(Code.INTERNAL)], "robot.mode": [{"result": {"mode": 7}}]}
    with scripted_service(root / "s.sock", script):
        assert robotd.ask(robot.HEALTH) is None
        with pytest.raises(RpcError, match="unreadable answer"):
            robotd.ask(robot.MODE)
        with pytest.raises(RpcError) as refusal:
            robotd.ask(robot.SAFE_TO_RESTART)
    assert refusal.value.code == Code.METHOD_NOT_FOUND
