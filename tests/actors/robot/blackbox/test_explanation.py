"""The words for a fall or a stop, from recordings that the real robotd made in virtual time."""

import json
import math
from pathlib import Path

import pytest

from actors.robot.blackbox import mcap_file
from actors.robot.blackbox.explanation import explain
from protocols import tof
from tests.support.black_box import recorded_duck
from tests.support.callers import caller
from tests.support.command_line import robotctl

OLD_RECORDING = Path(__file__).parents[3] / "compatibility/0.1.0/recordings/mid_skill_halt.mcap"


def walking_duck(root):
    duck = recorded_duck(root).stand()
    duck.drive(0.8, vx=0.1)
    return duck


def story(duck):
    recording = mcap_file.read(Path(duck.call("robot.record")["path"]))
    return "\n".join(event.text for event in explain(recording))


def fall(duck):
    duck.until(lambda: duck.state["safety"]["fallen"])
    duck.run(0.2)


def test_a_fall_with_no_recorded_cause_is_not_blamed_on_anything(root):
    duck = walking_duck(root)
    duck.body.shove(2 * math.cos(duck.body.yaw), 2 * math.sin(duck.body.yaw))
    fall(duck)
    text = story(duck)
    assert "it fell forward while walking (commanded vx 0.10 m/s). No fault" in text
    assert "may have been pushed" in text


def test_a_fall_names_the_faults_that_came_before_it(root):
    duck = walking_duck(root)
    duck.inject("lost_torque", joint="head_yaw")
    duck.until(lambda: "hardware" in duck.limits)
    duck.inject("lost_reads", count=20, silent=True)
    duck.body.shove(2, 0)
    duck.run(0.5)
    fall(duck)
    text = story(duck)
    assert "head_yaw (servo 32) has lost torque" in text
    assert "the servo bus gave no full reading for 0.4 s" in text
    assert "s after the fault of head_yaw (servo 32)" in text
    assert "s after the gap in the bus began" in text
    assert "pushed" not in text


def test_each_stop_says_who_or_what_made_it(root):
    duck = walking_duck(root)
    duck.run(1.1)
    leaver = caller("network", "Ann")
    duck.drive(0.2, leaver, vx=0.1)
    duck.disconnect(leaver)
    duck.run(0.1)
    duck.drive(0.2, vx=0.1)
    duck.call("robot.stop", caller("network", "Bob"))
    duck.run(1.1)
    duck.socket.streams[tof.STREAM.name](tof.Streaming(accepted=True, sensor="vl53l5cx"))
    duck.drive(0.2, caller("network", "Cy"), vx=0.1)
    duck.call("robot.halt", caller("gamepad", "Di"))
    duck.call("robot.relax")
    duck.run(0.1)
    assert story(duck).splitlines() == [
        "the deadman stopped it: no move had come from someone [local] for 0.5 s",
        "it stopped because its driver, Ann [network], disconnected",
        "Bob [network] stopped it",
        "the depth guard stopped it going forward, having no fresh depth reading",
        "Di [gamepad] halted it",
        "someone [local] relaxed it, which cuts the torque",
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "limit", "words"),
    [
        ({"kind": "heat", "joint": "left_knee", "celsius": 75}, "thermal", "left_knee (servo 23)"),
        ({"kind": "volts", "volts": 5.0}, "battery", "the battery counted as empty"),
    ],
)
def test_a_limit_gives_its_reading_and_a_refused_driver_is_not_called_silent(
    root, fault, limit, words
):
    duck = walking_duck(root)
    duck.inject(**fault)
    duck.until(lambda: duck.notify("robot.move", vx=0.1) or limit in duck.limits)
    duck.drive(1, vx=0.1)
    text = story(duck)
    assert words in text
    assert "deadman" not in text


@pytest.mark.slow
def test_robotctl_replay_explains_a_recording_of_the_first_release(root):
    assert "halted it\n" in robotctl(root, "replay", OLD_RECORDING).stdout
    events = json.loads(robotctl(root, "replay", OLD_RECORDING, "--json").stdout)["events"]
    assert events[-1]["text"].endswith("halted it")
