"""The trials, on networks and motions whose true figures are known."""

import math

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from ducksim.evaluation import trials
from ducksim.evaluation.gait_file import GaitFile
from ducksim.evaluation.trial_duck import Measurement, TrialConditions, TrialDuck
from protocols.policy_manifest import SafeRange
from tests.support import onnx_files

VX = 48
WALL_X = 2.0


def conditions(path, envelope=None, volts=7.4):
    scratch = path.parent / f"scratch-{len(list(path.parent.iterdir()))}"
    scratch.mkdir()
    return TrialConditions(GaitFile(path, scratch).folder_with(envelope), volts, "0")


def wrap(path, ratio=1.0, dead_band=0.0):
    """Scale the vx that the network sees, and zero it within the dead band."""
    model = onnx.load(path)
    graph = model.graph
    for node in graph.node:
        node.input[:] = ["seen" if name == "obs" else name for name in node.input]
    is_vx = np.arange(61) == VX
    constants = {"band": is_vx * dead_band, "ratio": np.where(is_vx, ratio, 1), "nothing": 0}
    for name, value in constants.items():
        graph.initializer.append(numpy_helper.from_array(np.array(value, np.float32), name))
    for index, (kind, inputs, output) in enumerate(
        (
            ("Abs", ["obs"], "obs_size"),
            ("Less", ["obs_size", "band"], "in_band"),
            ("Mul", ["obs", "ratio"], "obs_scaled"),
            ("Where", ["in_band", "nothing", "obs_scaled"], "seen"),
        )
    ):
        graph.node.insert(index, helper.make_node(kind, inputs, [output]))
    onnx.save(model, path)
    return path


@pytest.mark.sweep
def test_speeds_are_measured_in_the_duck_s_own_frame_and_its_sway_is_ignored(gait):
    duck = TrialDuck(conditions(gait))
    duck.run(0.2)
    duck.body.place(0, 0, yaw=3)

    def glide(seconds):
        duck.physics.data.time += seconds
        vy = -0.05 + 0.2 * math.sin(math.tau * 2.2 * duck.physics.time)
        heading = duck.body.yaw + 1.2 * seconds / 2
        x, y, _ = duck.body.position
        x += seconds * (0.3 * math.cos(heading) - vy * math.sin(heading))
        y += seconds * (0.3 * math.sin(heading) + vy * math.cos(heading))
        duck.body.place(x, y, duck.body.yaw + 1.2 * seconds)

    duck.run = glide
    assert duck.measure(3).twist == pytest.approx((0.3, -0.05, 1.2), abs=0.001)


@pytest.mark.sweep
def test_a_network_that_delivers_half_of_its_command_is_measured_so(gait):
    whole = trials.response(conditions(gait), "vx", 0.1)
    half = trials.response(conditions(wrap(gait, ratio=0.5)), "vx", 0.2)
    assert whole.achieved > 0.03
    assert half.achieved == pytest.approx(whole.achieved, abs=0.01)
    assert not half.followed


def test_a_network_s_dead_band_is_found(gait):
    band = trials.dead_band(conditions(wrap(gait, dead_band=0.075)), "vx", 1)
    assert band.starts_at == 0.08


def test_a_duck_may_keep_walking_below_the_command_that_starts_it(gait, monkeypatch):
    walking = False

    def measure(duck, _):
        nonlocal walking
        asked = duck._twist["vx"]
        walking = asked <= (-0.12 if walking else -0.25)
        return Measurement({"vx": 0.4 * asked if walking else 0}, 0)

    monkeypatch.setattr(TrialDuck, "keep_going", lambda *_: None)
    monkeypatch.setattr(TrialDuck, "measure", measure)
    band = trials.dead_band(conditions(gait), "vx", -1)
    assert (band.starts_at, band.stops_below) == (-0.25, -0.12)


def test_a_command_that_robotd_clips_is_marked(gait):
    response = trials.response(conditions(gait, SafeRange(head_yaw=(-0.2, 0.2))), "head_yaw", 1.0)
    assert response.clipped_to == 0.2
    assert response.achieved == pytest.approx(0.2, abs=0.1)


def test_the_duck_walks_on_a_low_battery_and_through_where_a_wall_was(gait):
    duck = TrialDuck(conditions(gait, volts=6.8))
    duck.body.place(WALL_X - 0.1, 0)
    duck.stand()
    duck.command(vx=0.1)
    duck.keep_going(5)
    assert duck.body.position[0] > WALL_X
    assert duck.controller.state.battery.volts == pytest.approx(6.8, abs=0.15)


@pytest.mark.parametrize(("speed_m_s", "failure"), [(0.05, None), (4.0, "fell")])
def test_a_shove_is_survived_or_not(gait, speed_m_s, failure):
    assert trials.shove(conditions(gait), speed_m_s, 0.1, 2).failure == failure


def test_an_output_that_stops_being_finite_is_named(gait):
    path = wrap(gait, ratio=math.nan, dead_band=0.05)
    assert "not finite" in trials.response(conditions(path), "vx", 0.1).failure


def test_random_commands_go_on_after_a_fall(tmp_path):
    falls = trials.random_commands(conditions(onnx_files.probe(tmp_path / "a.onnx", offset=2)), 6)
    assert len(falls) > 1
