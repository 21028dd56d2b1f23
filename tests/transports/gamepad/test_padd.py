"""What the real padd sends on its connection, with the test itself in robotd's place."""

import json
import socket

from protocols import rpc, table
from protocols.services import PADD, ROBOTD, Layout
from tests.support.daemon import Daemon
from tests.support.gamepad import FORWARD, Gamepad
from tests.support.socket_client import SocketClient
from tests.support.waiting import wait_for
from transports.gamepad.input_mapper import NEUTRAL_SETPOINTS


def test_twists_from_while_robotd_was_frozen_are_never_delivered(root):
    layout = Layout(root)
    layout.config.mkdir(parents=True)
    (layout.config / "padd.toml").write_text('input.backend = "ducksim.gamepad.SimulatedPads"')
    with (
        Daemon("padd", root) as padd,
        SocketClient(layout.socket(PADD)) as reports,
        socket.create_server(str(layout.socket(ROBOTD)), family=socket.AF_UNIX) as robotd,
    ):
        wait_for(lambda: "socket is ready" in padd.log, "padd")
        reports.call("pad.input")
        robotd.settimeout(60)
        with Gamepad(layout) as pad:
            assert reports.event("pad.report")["report"] == "attached"
            pad.set(ABS_Y=FORWARD)
            connection, _ = robotd.accept()
            connection.settimeout(60)
            with connection, connection.makefile("rb") as lines:
                declare = json.loads(lines.readline())
                assert declare["params"] == {"rank": "gamepad", "name": "gamepad"}

                pad.set(ABS_Y=0)
                pad.tap("BTN_SOUTH")
                for _ in range(4):
                    assert reports.event("pad.report")["report"] == "frame"
                connection.sendall(rpc.result_line(declare["id"], b"{}"))

                methods = []
                while (request := json.loads(lines.readline()))["method"] != "robot.move":
                    methods.append(request["method"])
                    connection.sendall(rpc.result_line(request["id"], b'{"accepted":true}'))
                assert methods == ["robot.health", "robot.do"]
                assert request["params"] == {}


def test_every_setpoint_uses_the_same_connection_as_the_button_calls():
    """robotd grants control to one connection, and ServiceClient opens one for each lane."""
    calls = ("do", "policies", "enable", "init", "safeToRestart", "rebootMotors", "shutdown")
    methods = [*NEUTRAL_SETPOINTS, *(table.find(f"robot.{name}") for name in (*calls, "health"))]
    assert len({(method.service, method.lane) for method in methods}) == 1
