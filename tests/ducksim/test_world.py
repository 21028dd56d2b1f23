"""The world as a real service, with the real servo driver on its pty."""

import io
import itertools
import json
import math
import os
import re
import signal
import subprocess
import sys
import wave
from array import array
from contextlib import closing

import pytest
from typer.testing import CliRunner

from actors.body.joints import HOME, SIMULATED_IMU_MODEL
from actors.robot.bus.driver import ServoBus
from actors.robot.bus_data import Drive
from ducksim.board.kernel_files import DEFAULT_BOARD
from ducksim.world.settings import servo_port
from protocols.boards import BOARDS
from protocols.errors import RpcError
from protocols.robot_settings import BusSettings
from protocols.services import WORLD
from robotctl.cli.command_tree import app
from robotctl.cli.exit_codes import CommandError, diagnose
from robotctl.cli.target import FLAGS
from tests.support.command_line import robotctl
from tests.support.simulation import Simulation
from tests.support.socket_client import CallError, ask
from tests.support.waiting import wait_for


@pytest.fixture(scope="module")
def running():
    with Simulation.running(services=(), ducks=2) as sim:
        yield sim


@pytest.fixture
def sim(running):
    running.world("reset")
    running.world("setPatience", seconds=0.1)
    return running


@pytest.fixture
def tick(sim):
    port = str(servo_port(sim.layout()))
    with closing(
        ServoBus(BusSettings(port=port, timeout_ms=5000), board=BOARDS[DEFAULT_BOARD])
    ) as bus:
        ticks = itertools.count()

        def tick(targets=HOME):
            now = next(ticks) * 0.02
            sample = bus.read(now)
            bus.write(Drive(targets, 200, True), now)
            return sample

        tick.bus = bus
        wait_for(tick, "a first sample")
        yield tick


def test_a_duck_is_held_on_its_feet_until_it_is_released(sim):
    sim.wait(0.1)
    assert sim.truth() == {
        "position": [-1, 0, 0.12],
        "yaw": 0,
        "upright": True,
        "held": True,
        "torque": False,
    }
    sim.world("release")
    wait_for(lambda: sim.truth()["position"][2] < 0.08, "it to drop")
    assert sim.truth(2)["position"] == [-1, -0.6, 0.12]
    sim.world("standUp")
    assert sim.truth()["position"][2] == 0.12


def test_the_servo_driver_reads_what_the_world_does_to_the_body(sim, tick):
    assert tick().positions == pytest.approx(HOME, abs=0.02)
    assert tick.bus.status.imu_model == SIMULATED_IMU_MODEL
    sim.world("release")
    sim.world("shove", vx=1.5)
    turned = [home + 0.5 if index == 9 else home for index, home in enumerate(HOME)]
    for _ in range(100):
        sample = tick(turned) or tick(turned)
    assert sample.gravity[2] > -0.5
    assert not sim.truth()["upright"]
    assert sample.positions[9] == pytest.approx(0.5, abs=0.01)


def test_time_follows_the_writes_and_runs_on_without_them(sim, tick):
    sim.world("setPatience", seconds=600)
    tick()
    tick.bus.read(0)  # Its reply shows that the write before it has been served.
    before = sim.time()
    for _ in range(50):
        tick()
    tick.bus.read(0)
    assert sim.time() - before == pytest.approx(1.0)
    sim.world("setPatience", seconds=0.1)
    sim.wait(0.2)


def test_the_serial_device_vanishes_and_returns(sim, tick):
    sim.inject("unplugged")
    assert not os.path.lexists(servo_port(sim.layout()))
    assert tick() is None
    sim.clear()
    wait_for(tick, "the bus to come back")


def test_battery_and_heat_reach_the_servo_driver(sim, tick):
    sim.inject("volts", volts=6.9)
    sim.inject("heat", joint="left_knee", celsius=64)
    for _ in range(120):
        tick()
    assert tick.bus.status.volts == pytest.approx(6.9)
    assert tick.bus.status.temps_c[3] == 64


def test_the_scene_shows_what_was_placed(sim):
    sim.world("placeDuck", duck="duck-2", x=1, y=1, yaw=math.pi / 2)
    sim.world("placeBall", x=0.5, y=-1)
    scene = sim.world("scene")
    assert scene["ducks"]["duck-2"]["camera"]["pos"] == pytest.approx([1, 1.064, 0.248], abs=2e-3)
    assert scene["ball"]["position"] == pytest.approx([0.5, -1, 0.035], abs=2e-3)


def test_the_world_records_a_speaker_s_sound(sim):
    with wave.open(wav := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(array("h", [100, -16384] * 400))
    speaker = [sys.executable, "-m", "ducksim.speaker", sim.socket(WORLD), "duck-2"]
    subprocess.run(speaker, input=wav.getvalue(), check=True)
    (played,) = sim.world("sounds")["sounds"]
    assert (played["duck"], played["duration_s"], played["peak"]) == ("duck-2", 0.1, 0.5)


@pytest.mark.parametrize(
    ("method", "params", "cause"),
    [
        ("standUp", {"duck": "goose"}, "there is duck-1, duck-2"),
        ("inject", {"fault": {"kind": "silent", "joint": "elbow"}}, "left_knee"),
        ("inject", {"fault": {"kind": "gremlins"}}, "unplugged"),
        ("placeBall", {"x": 5, "y": 0}, "x: .* 1.9"),
        ("placeBall", {"x": 0, "y": 0, "ball": 2}, "no ball 2: the scene has 1"),
        ("shove", {"vx": 1}, "is held"),
    ],
)
def test_a_bad_request_is_refused_with_the_reason(sim, method, params, cause):
    with pytest.raises(CallError, match=cause):
        sim.world(method, **params)


def test_robotctl_reads_and_changes_the_world(sim, tick, monkeypatch):
    for flag in ("root", "duck"):
        monkeypatch.setattr(FLAGS, flag, None)  # The commands below set these globals.

    def world(*words, duck=1):
        arguments = [f"--root={sim.root}", f"--duck={duck}", "world", *words]
        return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout

    def assert_refused(*words, cause, status):
        with pytest.raises((CommandError, RpcError), match=re.escape(cause)) as raised:
            world(*words, duck=2)
        assert diagnose(raised.value)[1] == status

    world("place", "ball", "-0.5", "-1")
    state = json.loads(world("state", "--json"))
    assert state["balls"][0]["position"] == pytest.approx([-0.5, -1, 0.035], abs=2e-3)
    assert "duck-2  x -1.000  y -0.600" in world("state")
    world("inject", "heat", "joint=left_knee", "celsius=55")
    wait_for(lambda: tick() and (tick.bus.status.temps_c or [0] * 4)[3] == 55, "the heat")
    world("inject", "unplugged", duck=2)
    assert not os.path.lexists(servo_port(sim.layout(2)))
    world("clear", duck=2)
    assert os.path.lexists(servo_port(sim.layout(2)))
    assert_refused("shove", "--vx=1", cause="duck-2 is held", status=4)
    assert_refused("inject", "silent", "knee", cause="silent joint= [share=]", status=2)
    assert_refused("place", "duck", "-3", "0", cause="between -1.9 and 1.9", status=2)


def test_robotctl_says_how_to_start_a_world_if_there_is_none(root):
    assert "robotctl sim" in robotctl(root, "world", "state", status=3).stderr


def test_a_killed_world_leaves_no_link_to_a_reused_pty_and_comes_back(sim, tick):
    pid = sim.pid("physics", "world")
    assert servo_port(sim.layout()).readlink().is_relative_to(f"/proc/{pid}")
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: sim.pid("physics", "world") != pid and ask(sim.socket(WORLD), "world.state"))
    wait_for(tick, "the bus to come back")
