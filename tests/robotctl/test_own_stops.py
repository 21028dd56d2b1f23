"""A client's stop, against a robot that answers no move until a stop has arrived."""

import asyncio
import json
import math
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from protocols import robot
from protocols.errors import RpcError
from protocols.services import ROBOTD
from robotctl import AsyncRobot, RefusedError, Robot
from robotctl.mcp_server.tools import Tools
from tests.robotctl.fake_websocket_server import fake_server
from tests.robotctl.scripted_service import scripted_service, welcome
from tests.support.command_line import robotctl
from tests.support.waiting import wait_for

STOPS = (robot.STOP, robot.HALT, robot.RELAX, robot.SHUTDOWN)
ACCEPTED = {"result": {"accepted": True}}


class SlowRobot:
    def __init__(self):
        self.received = []
        self.move_arrived = threading.Event()

    async def serve(self, websocket):
        unanswered = []
        async for text in websocket:
            call = json.loads(text)
            walks = bool(call["params"].get("vx"))
            self.received.append("walk" if walks else call["method"])
            unanswered.append(call.get("id"))
            if walks:
                self.move_arrived.set()
                continue
            while unanswered:  # The newest first, as a stop overtakes a move.
                result = {"accepted": True, "api_version": 41}
                await websocket.send(json.dumps({"id": unanswered.pop(), "result": result}))


@pytest.mark.parametrize("stop", STOPS, ids=lambda method: method.name)
def test_an_async_stop_overtakes_and_ends_the_clients_own_motion(stop):
    slow = SlowRobot()

    async def script(url):
        async with AsyncRobot(url) as duck:
            motions = [asyncio.create_task(duck.move(vx=0.1, seconds=math.inf))]
            await asyncio.to_thread(slow.move_arrived.wait, 60)
            motions.append(asyncio.create_task(duck.do("kick_left")))
            await asyncio.sleep(0)
            motions.append(asyncio.create_task(duck.do("kick_right")))
            await duck.call(stop)
            return await asyncio.gather(*motions, return_exceptions=True)

    with fake_server(slow.serve) as url:
        errors = asyncio.run(script(url))
    assert [str(error) for error in errors] == [f"stopped by this client's own {stop.name}"] * 3
    assert slow.received == ["hello", "walk", stop.name, "robot.move"]


@pytest.mark.parametrize("stop", STOPS, ids=lambda method: method.name)
def test_a_stop_from_another_thread_overtakes_and_ends_the_clients_own_move(stop):
    slow = SlowRobot()
    with fake_server(slow.serve) as url, ThreadPoolExecutor() as threads, Robot(url) as duck:
        walk = threads.submit(duck.move, vx=0.1, seconds=math.inf)
        assert slow.move_arrived.wait(60)
        duck.call(stop)
        with pytest.raises(RefusedError, match=stop.name):
            walk.result(60)
    assert slow.received == ["hello", "walk", stop.name, "robot.move"]


def test_a_stop_does_not_cancel_the_clients_own_calls_that_take_power_away(root):
    async def script():
        async with AsyncRobot(root) as duck:
            await asyncio.gather(duck.stop(), duck.enable(False), duck.call(robot.REBOOT_MOTORS))

    methods = ("robot.stop", "robot.enable", "robot.rebootMotors")
    with scripted_service(root / ROBOTD.socket, dict.fromkeys(methods, (ACCEPTED,))) as received:
        asyncio.run(script())
    assert set(methods) <= set(received)


def test_the_mcp_stop_tool_says_what_the_stop_did_not_end(root):
    async def script():
        async with AsyncRobot(root) as duck:
            return await Tools(duck, check_consent=False).stop()

    result = {"accepted": True, "reason": "kick_left has begun and runs to its end"}
    with scripted_service(root / ROBOTD.socket, {"robot.stop": [{"result": result}]}):
        assert result["reason"] in asyncio.run(script())


def test_a_stop_from_a_signal_handler_ends_the_move_that_it_interrupts(root):
    # The calls have ids 2 to 4: the walk, which only the stop answers; the stop; a zero twist.
    script = {
        "robot.move": [{"id": 4, **ACCEPTED}],
        "robot.stop": [ACCEPTED, {"id": 2, **ACCEPTED}],
    }

    def interrupt():
        wait_for(lambda: "robot.move" in received)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    with scripted_service(root / ROBOTD.socket, script) as received, Robot(root) as duck:
        previous = signal.signal(signal.SIGUSR1, lambda *_: duck.stop())
        threading.Thread(target=interrupt).start()
        try:
            with pytest.raises(RefusedError, match=r"robot\.stop"):
                duck.move(vx=0.1, seconds=math.inf)
        finally:
            signal.signal(signal.SIGUSR1, previous)
    assert received == ["hello", "robot.move", "robot.stop", "robot.move"]


def test_a_stop_connects_again_if_the_robot_has_dropped_the_clients_connection(make_robot):
    received = []

    async def close_after_one_call(websocket):
        for _ in ("hello", "the call"):
            call = json.loads(await websocket.recv())
            received.append(call["method"])
            result = {"accepted": True, "api_version": 41}
            await websocket.send(json.dumps({"id": call["id"], "result": result}))

    with fake_server(close_after_one_call) as url, make_robot(url) as duck:
        duck.sound()
        duck.stop()
    assert received == ["hello", "robot.sound", "hello", "robot.stop"]


@pytest.mark.parametrize("command", ["stop", "halt", "relax --yes", "shutdown --yes"])
def test_a_stopping_command_waits_for_no_hello_and_prints_the_robots_reason(root, command):
    method = f"robot.{command.split()[0]}"
    result = {"accepted": True, "reason": "done, but it will not survive a reboot"}
    with scripted_service(root / ROBOTD.socket, {"hello": [], method: [{"result": result}]}):
        assert result["reason"] in robotctl(root, "robot", *command.split()).stdout


def test_both_versions_are_named_when_an_older_robot_lacks_a_method(root, make_robot):
    versions = "the robot has API 30, release 0.0.9; the client has API 68"
    with scripted_service(root / ROBOTD.socket, {"hello": welcome("0.0.9", api=30)}):
        for command in ("halt", "resume"):
            assert versions in robotctl(root, "robot", command, status=1).stderr
        with make_robot(root) as duck, pytest.raises(RpcError, match=versions):
            duck.call(robot.HALT)
