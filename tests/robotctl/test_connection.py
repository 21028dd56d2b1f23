import pytest

from protocols import robot, update
from protocols.errors import RpcError, UnreachableError
from protocols.services import ROBOTD, UPDATERD
from protocols.state import STATE
from robotctl import Robot
from robotctl.address import resolve
from tests.robotctl.scripted_service import error, event, scripted

PROGRESS = [
    event("update.progress", {"component": "daemon", "phase": "downloading", "percent": percent})
    for percent in (10, 90)
]


def test_progress_is_heard_during_a_call(root):
    outcome = {"result": {"outcome": "applied", "from": None, "to": "1.0.0"}}
    with (
        scripted(root / UPDATERD.socket, {"update.apply": [*PROGRESS, outcome]}),
        resolve(root).dial(UPDATERD) as updaterd,
    ):
        heard = []
        updaterd.on(update.PROGRESS, lambda progress: heard.append(progress.percent))
        applied = updaterd.call(update.APPLY, update.Apply(component="daemon", target="latest"))
    assert (heard, applied.to) == ([10, 90], "1.0.0")


def test_a_silent_subscription_streams_or_raises_its_refusal(root):
    with scripted(root / UPDATERD.socket, {"update.subscribe": PROGRESS}), Robot(root) as duck:
        events = duck.events(update.SUBSCRIBE, update.PROGRESS)
        assert [next(events).percent, next(events).percent] == [10, 90]
    with (
        scripted(root / UPDATERD.socket, {"update.subscribe": [error(14, "not you")]}),
        Robot(root) as duck,
        pytest.raises(RpcError, match="not you"),
    ):
        next(duck.events(update.SUBSCRIBE, update.PROGRESS))


def test_a_call_with_no_answer_times_out_and_the_next_one_reconnects(root):
    script = {"robot.health": [], "robot.mode": [{"result": {"mode": "walk"}}]}
    with (
        scripted(root / "moved.sock", script) as heard,
        Robot(f"unix://{root}/moved.sock") as duck,
    ):
        with pytest.raises(UnreachableError, match=r"robot\.health within 0\.05 s"):
            duck.call(robot.HEALTH, timeout_s=0.05)
        assert duck.call(robot.MODE).mode == "walk"
    assert heard.count("hello") == 2


def test_an_unreadable_event_names_the_member(root):
    script = {"robot.stop": [{"result": {"accepted": True}}, event("robot.state", {"t": "soon"})]}
    with scripted(root / ROBOTD.socket, script), resolve(root).dial(ROBOTD) as robotd:
        robotd.call(robot.STOP)
        with pytest.raises(RpcError, match=r"unreadable robot\.state: t:"):
            robotd.next_event(STATE, 30)


def test_a_closed_client_stays_closed_and_an_unknown_scheme_is_refused(root):
    with scripted(root / ROBOTD.socket, {}) as heard:
        duck = Robot(root)
        duck.close()
        with pytest.raises(UnreachableError, match="closed"):
            duck.move(vx=0.1, seconds=1)
    assert "robot.move" not in heard
    with pytest.raises(ValueError, match="an address is ws://"):
        Robot("gopher://duck.invalid")
