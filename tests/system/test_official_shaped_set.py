"""Every way to drive, at its default speed, on a gait that has the official one's dead band."""

import subprocess
import sys

import pytest

from tests.support.browser import PORTRAIT, Tab, duck_and_browsers
from tests.support.command_line import Terminal, environment, robotctl
from tests.support.console import drive_until, until_ready
from tests.support.daemon import PROJECT
from tests.support.gamepad import FORWARD, Gamepad
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

EXAMPLES = PROJECT / "docs/examples"
MOVED_M = 0.05


@pytest.fixture(scope="module")
def running():
    with duck_and_browsers(
        policies="official-shaped",
        also=("padd", "tofd"),
        camera={"width": 320, "height": 240, "fps": 10},
        web={"max_round_trip_ms": 5000},
        duck_timeout_s=30,
    ) as duck:
        duck.driver = duck.link.partition("token=")[2]
        duck.warm_camera()
        yield duck


@pytest.fixture
def duck(running):
    """It stands far from any wall, and nobody holds its legs."""
    if running.truth()["position"][0] > 0.5 or not running.truth()["upright"]:
        running.reset()
    wait_for(lambda: "holder" not in running.state(), "the last driver's lease to lapse")
    start = running.truth()
    running.has_moved = lambda: running.distance_from(start) > MOVED_M
    return running


def run_example(duck, name, *arguments, cwd):
    env = environment(duck.root)
    if name == "websocket_agent.py":
        env |= {"ROBOT_ADDRESS": f"ws://127.0.0.1:{duck.port}", "ROBOT_TOKEN": duck.driver}
    command = [*duck.network.inside, sys.executable, EXAMPLES / name, *arguments]
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_gamepad_walks_it(duck):
    with Gamepad(duck.layout()) as pad:

        def push():
            pad.set(ABS_Y=0)
            pad.set(ABS_Y=FORWARD)

        drive_until(duck, push, duck.has_moved, "a walk")


def test_robotctl_drive_walks_it_and_a_slow_move_says_why_it_does_not(duck):
    slow = robotctl(duck.root, "robot", "move", "--vx", 0.1, "--for", 0.3)
    assert "does not start below 0.25 m/s" in slow.stderr
    with Terminal(duck.root, "drive") as terminal:
        terminal.expect("quits")
        wait_for(lambda: terminal.type("w") or duck.has_moved(), "a walk")


def test_the_console_walks_it_and_says_when_the_slider_is_too_low(duck):
    with Tab(duck.browser("chromium"), duck.link, PORTRAIT) as tab:
        until_ready(duck, tab)
        drive_until(duck, lambda: tab.key("KeyW"), duck.has_moved, "a walk")
        tab.run("speed.value = 20, speed.dispatchEvent(new Event('input'))")
        drive_until(
            duck, lambda: tab.key("KeyW"), lambda: "too slow" in tab.text("#motion"), "the reason"
        )


@pytest.mark.parametrize(
    "name",
    [
        "walk_until.py",
        "websocket_agent.py",
        pytest.param("webrtc_agent.py", marks=pytest.mark.sweep),
    ],
)
def test_each_example_that_sends_twists_walks_it(duck, tmp_path, name):
    arguments = [f"ws://127.0.0.1:{duck.signalling_port}", duck.driver] if "webrtc" in name else []
    # An example walks for a wall-clock time, which may be too short on a busy host.
    wait_for(lambda: (run_example(duck, name, *arguments, cwd=tmp_path), duck.has_moved())[1])


def test_the_example_sits_and_rises(duck, tmp_path):
    assert run_example(duck, "sit_and_rise.py", cwd=tmp_path) == "seated\nstanding\n"
    duck.wait(0.5)
    assert duck.truth()["position"][2] > 0.1


@pytest.mark.sweep
def test_the_example_walks_a_square(duck, tmp_path):
    start = duck.truth()
    assert "side 4 done" in run_example(duck, "square.py", cwd=tmp_path)
    assert duck.distance_from(start) < 0.3


def test_it_gets_up_when_it_is_enabled_after_a_fall(duck):
    duck.world("shove", vx=1.5)
    wait_for(lambda: duck.state()["policy"] == "held", "the fall to end")
    assert not duck.truth()["upright"]
    robotctl(duck.root, "robot", "enable")
    wait_for(lambda: duck.state()["policy"] == "walk", "the duck to get up")
    assert duck.truth()["position"][2] > 0.1
