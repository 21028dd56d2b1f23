"""Which policy runs at each tick, what it observes, and how its action is scaled."""

from dataclasses import replace
from itertools import groupby
from math import cos, inf, isfinite, nan, sin, tau

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper

from actors.body.joints import HOME, JOINTS, MOUTH, POLICY_JOINTS
from actors.robot.arbiter import CommandRefusedError
from actors.robot.bus_data import BusSample
from actors.robot.policy.command import PolicyCommand
from actors.robot.policy.onnx_model import OnnxModel
from actors.robot.policy.registry import PolicyRegistry
from actors.robot.policy.runner import PolicyRunner
from ducksim.policies import FOLDER as SIMULATOR_POLICIES
from protocols.robot_settings import PolicySettings
from protocols.services import Layout
from tests.support import onnx_files
from tests.support.onnx_files import OFFICIAL_SET

STANDING = BusSample(HOME, (0,) * 15, (0,) * 15, (0, 0, 0), (0, 0, -1), (1, 0, 0, 0), True)
SEATED = replace(STANDING, positions=tuple(joint.rest for joint in JOINTS))
FALLEN = replace(STANDING, gravity=(1, 0, 0))
STILL = PolicyCommand()
BUSY_DRIVER = PolicyCommand((0.1, 0.2, 0.3), (0.4, 0.5, 0.6, 0.7), (0.01, 0.02, 0.03))
UNFILTERED = {"head_lowpass": 1, "legs_lowpass": 1}


@pytest.fixture
def layout(tmp_path):
    layout = Layout(tmp_path)
    onnx_files.install(layout.policies)
    return layout


def started_runner(layout, **keys):
    chosen = PolicySettings(**keys)
    runner = PolicyRunner(PolicyRegistry(chosen, layout), 50)
    runner.begin(STANDING)
    return runner


def offsets(runner, command=STILL, sample=STANDING, volts=None):
    targets, _ = runner.step(sample, command, volts)
    assert targets[MOUTH] == HOME[MOUTH]
    return [targets[joint] - HOME[joint] for joint in POLICY_JOINTS]


def command_seen(runner, command=STILL):
    """The thirteen command values that a probe saw, times its scale."""
    return offsets(runner, command)[1:]


def activities(runner, ticks, command=STILL, sample=STANDING):
    seen = []
    for _ in range(ticks):
        seen.append(runner.activity)
        runner.step(sample, command, None)
    return [(activity, len(list(run))) for activity, run in groupby(seen)]


def test_the_observation_is_laid_out_as_the_official_networks_expect(layout):
    sample = replace(
        STANDING,
        gyro=(1, 2, 3),
        gravity=(4, 5, 6),
        positions=tuple(home + 10 + index for index, home in enumerate(HOME)),
        velocities=tuple(range(30, 45)),
    )
    expected = [
        *(1, 2, 3, 4, 5, 6),
        *(10 + index for index in POLICY_JOINTS),
        *(30 + index for index in POLICY_JOINTS),
        *[0] * 14,
        *(0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0, 0, 0.01, 0.02, 0.03, 0),
    ]
    for first in (0, 14, 28, 42, 47):
        onnx_files.probe(layout.policies / "velstand.onnx", first)
        runner = started_runner(layout, action_scale=1, **UNFILTERED)
        seen = offsets(runner, BUSY_DRIVER, sample)
        assert seen == pytest.approx(expected[first : first + 14], abs=1e-5)


def test_a_network_sees_its_last_raw_action_until_a_reset(layout):
    onnx_files.probe(layout.policies / "velstand.onnx", first=34, offset=1)
    runner = started_runner(layout, **UNFILTERED)
    assert [offsets(runner)[0] for _ in range(3)] == pytest.approx([0.9, 1.8, 2.7])
    runner.reset(STANDING)
    assert offsets(runner)[0] == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("volts", "keys", "scale"),
    [
        (None, {}, 0.9),
        (8.2, {}, 0.9 * 7.4 / 8.2),
        (3.0, {}, 0.9 * 7.4 / 6.0),
        (12.0, {}, 0.9 * 7.4 / 9.5),
        (8.2, {"voltage_adapt": False}, 0.9),
        (None, {"mode": "roller"}, 0.8),
        (None, {"mode": "roller", "action_scale": 0.5}, 0.5),
    ],
)
def test_an_action_is_scaled_and_then_filtered(layout, volts, keys, scale):
    for file in ("velstand.onnx", "roller.onnx"):
        onnx_files.probe(layout.policies / file, offset=1)
    alphas = [0.7] * 5 + [0.5] * 4 + [0.7] * 5
    assert offsets(started_runner(layout, **keys), volts=volts) == pytest.approx(
        [a * scale for a in alphas]
    )


def test_recurrent_memory_lasts_until_a_reset_or_another_network(layout):
    onnx_files.lstm(layout.policies / "velstand.onnx")
    onnx_files.probe(layout.policies / "ball_kick_left.onnx", first=20)  # Always outputs zero.
    runner = started_runner(layout, **UNFILTERED)
    first, second = offsets(runner), offsets(runner)
    assert first != pytest.approx(second)
    runner.reset(STANDING)
    assert offsets(runner) == pytest.approx(first)
    runner.start("kick_left")
    activities(runner, 25)
    assert offsets(runner) == pytest.approx(first)


def test_a_tick_that_is_not_finite_is_passed_on_and_poisons_nothing(layout):
    onnx_files.lstm(layout.policies / "velstand.onnx")
    upset = started_runner(layout)
    calm = started_runner(layout)
    assert offsets(upset) == offsets(calm)
    assert not any(map(isfinite, offsets(upset, sample=replace(STANDING, gyro=(nan, 0, 0)))))
    assert offsets(upset) == offsets(calm)


def test_the_stand_slot_drives_softly_while_the_twist_is_small(layout):
    runner = started_runner(layout, stand="alpha_stand.onnx")
    for vx, activity, gain in [(0.05, "stand", 160), (0.06, "walk", 200)]:
        assert runner.step(STANDING, PolicyCommand((vx, 0, 0)), None)[1] == gain
        assert runner.activity == activity


@pytest.mark.parametrize(
    ("skill", "keys", "ticks"),
    [
        ("kick_left", {}, 25),
        ("kick_right", {"kick_duration": 0.8}, 40),
        ("roulade", {}, 50),
        ("ground_pick", {}, 140),
        ("ground_pick", {"ground_pick_period": 2}, 70),
        ("ground_pick", {"mode": "roller"}, 50),
    ],
)
def test_a_skill_runs_for_its_time_and_hands_back(layout, skill, keys, ticks):
    runner = started_runner(layout, **keys)
    assert runner.start(skill) is None
    assert activities(runner, ticks + 1, BUSY_DRIVER) == [(skill, ticks), ("walk", 1)]


def test_a_pick_observes_its_phase_and_not_the_driver_s_command(layout):
    runner = started_runner(layout, **UNFILTERED)
    runner.start("ground_pick")
    for tick in range(140):
        angle = tau * tick / 200
        expected = [cos(angle), sin(angle), *[0] * 11]
        assert command_seen(runner, BUSY_DRIVER) == pytest.approx(expected, abs=1e-6)


def refusal(runner, skill):
    """Start a skill, or return why it is refused."""
    try:
        return runner.start(skill)
    except CommandRefusedError as error:
        return str(error)


def test_a_seated_robot_accepts_only_rising(layout):
    runner = started_runner(layout, **UNFILTERED)
    runner.start("sit_toggle")
    assert (runner.state.seated, runner.busy) == (True, True)
    assert "busy with sit" in refusal(runner, "sit_toggle")
    assert activities(runner, 100) == [("sit", 100)]
    assert (runner.state.seated, runner.busy) == (True, False)
    head_and_body = [0.4, 0.5, 0.6, 0.7, 0, 0, 0.01, 0.02, 0.03, 0]
    assert command_seen(runner, BUSY_DRIVER) == pytest.approx([1, 0, 0, *head_and_body])
    assert "seated" in refusal(runner, "kick_left")
    assert runner.start("sit_toggle") is None
    assert not runner.state.seated
    assert command_seen(runner, BUSY_DRIVER) == pytest.approx([0, 0, 0, *head_and_body])
    assert activities(runner, 50) == [("rise", 49), ("walk", 1)]


def test_a_skill_with_no_policy_is_refused(layout):
    runner = started_runner(layout, roulade="none", sitstand="none")
    assert "no policy is loaded for 'roulade'" in refusal(runner, "roulade")
    assert "there is no skill 'fly': this robot has ground_pick, kick" in refusal(runner, "fly")
    assert not runner.sit()
    assert not runner.recover(SEATED)
    assert not runner.busy


def test_a_roulade_repeats_only_if_asked_near_its_end(layout):
    runner = started_runner(layout)
    runner.start("roulade")
    activities(runner, 42)
    assert "busy with roulade" in refusal(runner, "roulade")
    activities(runner, 1)
    assert [runner.start("roulade") for _ in range(3)] == [None] * 3
    assert activities(runner, 58) == [("roulade", 57), ("walk", 1)]


def test_an_extra_skill_unwinds_with_its_idle_twist(layout):
    bow = {"file": "bow.onnx", "kind": "episodic", "duration_s": 0.2, "unwind_s": 0.1}
    bow |= {"action_scale": 0.5, "command": {"idle": [0, 1, 0]}}
    onnx_files.install(layout.policies, {"policies": [*OFFICIAL_SET["policies"], bow]})
    runner = started_runner(layout, **UNFILTERED)
    runner.start("bow")
    assert activities(runner, 10) == [("bow", 10)]
    assert runner.skill_twist == (0, 1, 0)
    assert command_seen(runner, PolicyCommand((0, 0.3, 0)))[:3] == pytest.approx([0, 0.15, 0])
    assert activities(runner, 5) == [("bow:unwind", 4), ("walk", 1)]


def test_a_skill_waits_for_as_much_stillness_as_its_manifest_asks(layout):
    kick = {"file": "ball_kick_left.onnx", "settle_s": 0.4}
    onnx_files.install(layout.policies, {"policies": [{"file": "velstand.onnx"}, kick]})
    onnx_files.probe(layout.policies / kick["file"], offset=-1)
    runner = started_runner(layout, action_scale=1, **UNFILTERED)
    runner.start("kick_left")
    vx = [command_seen(runner, PolicyCommand((0.3, 0, 0)))[0] for _ in range(80)]
    kicked = vx.index(pytest.approx(-1))
    assert vx[0] > 0.25
    assert vx[kicked - 21] > 0.01
    assert vx[kicked - 20 : kicked] == pytest.approx([0] * 20, abs=1e-6)
    assert 0 < vx[kicked + 25] < 0.05
    assert vx[-1] == pytest.approx(0.3)

    activities(runner, 20)
    runner.start("kick_left")
    assert command_seen(runner)[0] == pytest.approx(-1)


def test_sitting_for_safety_waits_for_a_running_skill_but_not_a_waiting_one(layout):
    runner = started_runner(layout)
    runner.start("kick_left")
    activities(runner, 5)
    assert runner.sit()
    assert runner.sit()
    assert activities(runner, 120) == [("kick_left", 20), ("sit", 100)]
    assert not runner.busy

    runner = started_runner(layout)
    runner.start("ground_pick")
    runner.sit()
    assert runner.activity == "sit"


def test_without_a_get_up_policy_only_an_upright_robot_recovers(layout):
    runner = started_runner(layout)
    assert not runner.recover(STANDING)
    assert not runner.recover(FALLEN)
    assert runner.recover(SEATED)
    assert activities(runner, 151) == [("rise", 150), ("walk", 1)]


def test_getting_up_ends_once_the_robot_stands_or_the_time_is_spent(layout):
    onnx_files.probe(layout.policies / "get_up.onnx")
    runner = started_runner(layout)
    assert runner.recover(FALLEN)
    assert activities(runner, 501, sample=FALLEN) == [("get_up", 500), ("walk", 1)]
    assert runner.recover(FALLEN)
    assert activities(runner, 16) == [("get_up", 15), ("walk", 1)]


@pytest.fixture(scope="module")
def simulator_policies(tmp_path_factory):
    chosen = PolicySettings(folder=str(SIMULATOR_POLICIES))
    return PolicyRegistry(chosen, Layout(tmp_path_factory.mktemp("root")))


@pytest.mark.slow
@settings(max_examples=40)
@given(
    st.lists(
        st.sampled_from(["sit_toggle", "kick_left", "ground_pick", "sit", "recover", "reset"])
        | st.integers(1, 150),
        max_size=10,
    )
)
def test_whatever_came_before_a_safety_sit_ends_seated(simulator_policies, events):
    runner = PolicyRunner(simulator_policies, 50)
    runner.begin(STANDING)
    for event in events:
        was_busy = runner.busy
        if isinstance(event, int):
            activities(runner, event, BUSY_DRIVER)
        elif event == "sit":
            runner.sit()
        elif event in ("recover", "reset"):
            getattr(runner, event)(SEATED)
        elif refusal(runner, event) is None:
            assert not was_busy
    assert runner.sit()
    for _ in range(2000):
        if runner.busy:
            runner.step(STANDING, BUSY_DRIVER, None)
    assert (runner.state.seated, runner.busy) == (True, False)


@pytest.mark.parametrize("bad", [nan, inf, -inf])
def test_a_state_that_is_not_finite_is_refused_even_if_the_action_is_finite(root, bad):
    nodes = [
        helper.make_node("Gather", ["obs", "columns"], ["actions"], axis=1),
        helper.make_node("Gather", ["obs", "last"], ["step"], axis=1),
        helper.make_node("Add", ["h_in", "step"], ["h_out"]),
        helper.make_node("Identity", ["c_in"], ["c_out"]),
    ]
    weights = {"columns": np.arange(14), "last": np.array([60])}
    inputs = {"obs": [1, 61], "h_in": [1, 1, 1], "c_in": [1, 1, 1]}
    outputs = {"actions": [1, 14], "h_out": [1, 1, 1], "c_out": [1, 1, 1]}
    model = OnnxModel(onnx_files.save(root / "sum.onnx", nodes, weights, inputs, outputs))
    assert model.act([0.0] * 60 + [-3.0])
    assert model.act([0.0] * 60 + [bad]) is None
    assert model.recurrent_state == [-3.0, 0.0]
