"""Calls, events and timeouts on a unix socket, against a scripted service."""

import pytest

from protocols import robot, update
from protocols.errors import RpcError, UnreachableError
from protocols.services import ROBOTD, UPDATERD
from protocols.state import STATE
from robotctl import Robot
from robotctl.address import resolve
from tests.robotctl.scripted_service import error, event, scripted_service
from tests.support.waiting import wait_for

PROGRESS = [
    event("update.progress", {"component": "daemon", "phase": "downloading", "percent": percent})
    for percent in (10, 90)
]


def test_progress_is_delivered_during_a_call(root):
    outcome = {"result": {"outcome": "applied", "from": None, "to": "1.0.0"}}
    with (
        scripted_service(root / UPDATERD.socket, {"update.apply": [*PROGRESS, outcome]}),
        resolve(root).dial(UPDATERD) as updaterd,
    ):
        received = []
        updaterd.on(update.PROGRESS, lambda progress: received.append(progress.percent))
        applied = updaterd.call(update.APPLY, update.Apply(component="daemon", target="latest"))
    assert (received, applied.to) == ([10, 90], "1.0.0")


def test_a_silent_subscription_streams_or_raises_its_refusal(root, make_robot):
    with (
        scripted_service(root / UPDATERD.socket, {"update.subscribe": PROGRESS}),
        make_robot(root) as duck,
    ):
        events = duck.events(update.SUBSCRIBE, update.PROGRESS)
        assert [next(events).percent, next(events).percent] == [10, 90]
    with (
        scripted_service(root / UPDATERD.socket, {"update.subscribe": [error(14, "not you")]}),
        make_robot(root) as duck,
        pytest.raises(RpcError, match="not you"),
    ):
        next(duck.events(update.SUBSCRIBE, update.PROGRESS))


def test_a_call_with_no_answer_times_out_and_the_next_one_reconnects(root, make_robot):
    script = {"robot.health": [], "robot.mode": [{"result": {"mode": "walk"}}]}
    with (
        scripted_service(root / "moved.sock", script) as received,
        make_robot(f"unix://{root}/moved.sock") as duck,
    ):
        with pytest.raises(UnreachableError, match=r"robot\.health within 0\.05 s"):
            duck.call(robot.HEALTH, timeout_s=0.05)
        assert duck.call(robot.MODE).mode == "walk"
    assert received.count("hello") == 2


def test_an_unreadable_event_names_the_member(root):
    script = {"robot.stop": [{"result": {"accepted": True}}, event("robot.state", {"t": "soon"})]}
    with scripted_service(root / ROBOTD.socket, script), resolve(root).dial(ROBOTD) as robotd:
        robotd.call(robot.STOP)
        with pytest.raises(RpcError, match=r"unreadable robot\.state: t:"):
            robotd.next_event(STATE, 30)


def test_a_closed_client_stays_closed_and_an_unknown_scheme_is_refused(root, make_robot):
    with scripted_service(root / ROBOTD.socket, {}) as received:
        duck = make_robot(root)
        duck.close()
        with pytest.raises(UnreachableError, match="closed"):
            duck.move(vx=0.1, seconds=1)
    assert "robot.move" not in received
    with pytest.raises(ValueError, match="an address is ws://"):
        make_robot("gopher://duck.invalid")


def test_a_burst_of_events_is_delivered_whole_and_a_silence_is_an_error(root, make_robot):
    burst = [event("update.progress", {"component": str(n), "phase": "idle"}) for n in range(3000)]
    with (
        scripted_service(root / UPDATERD.socket, {"update.subscribe": burst}),
        make_robot(root) as duck,
    ):
        events = duck.events(update.SUBSCRIBE, update.PROGRESS)
        assert [int(next(events).component) for _ in burst] == list(range(len(burst)))
    with (
        scripted_service(root / UPDATERD.socket, {"update.subscribe": []}),
        make_robot(root) as duck,
        pytest.raises(UnreachableError, match="sent no update"),
    ):
        next(duck.events(update.SUBSCRIBE, update.PROGRESS, timeout_s=0.05))


def test_closing_a_client_that_is_driving_sends_a_zero_twist(root, make_robot):
    script = {"robot.move": [{"result": {"accepted": True}}]}
    with scripted_service(root / ROBOTD.socket, script) as received:
        with make_robot(root, name="a test") as duck:
            duck.call(robot.MOVE, robot.Twist(vx=0.1))
        wait_for(lambda: len(received) == 4, "the zero twist")
    assert received == ["hello", "peer.declare", "robot.move", "robot.move"]


def test_the_verbs_go_through_a_subclass_s_own_call(root):
    class Recording(Robot):
        def call(self, method, params=None):
            called.append(method.name)

    called = []
    with Recording(root) as duck:
        duck.do("kick_left")
        duck.stop()
    assert called == ["robot.do", "robot.stop"]
