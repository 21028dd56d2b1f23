"""The second set has the official set's names and habits, through the whole of robotd."""

import json
import math

import pytest

from ducksim.policies import OFFICIAL_SHAPED
from protocols.policy_manifest import MANIFEST_NAME
from tests.ducksim.policies.trials import do, kick_ball, walks
from tests.support.virtual_robot import VirtualRobot

OUR_MEMBERS = ("envelope", "settle_s", "gain", "voltage_adapt", "imu_model", "slot")


def official_duck(root, seed=0, **settings):
    return VirtualRobot(root, seed, policy={"folder": str(OFFICIAL_SHAPED)}, **settings).stand()


def speed(duck, vx):
    duck.drive(1.5, vx=vx)
    return duck.drive(2, vx=vx) / 2


def test_it_loads_by_the_official_names_and_its_manifest_has_none_of_our_members(root):
    registry = official_duck(root).controller.registry
    assert registry.files == {
        "walk": "velstand.onnx",
        "sitstand": "alpha_sitstand.onnx",
        "ground_pick": "alpha_ground_pick.onnx",
        "kick_left": "ball_kick_left.onnx",
        "kick_right": "ball_kick_right.onnx",
    }
    manifest = json.loads((OFFICIAL_SHAPED / MANIFEST_NAME).read_text())
    assert all(each.keys().isdisjoint(OUR_MEMBERS) for each in (manifest, *manifest["policies"]))
    assert "for the simulator only" in registry.imu_mismatch(imu_model=1)


def test_it_starts_at_a_quarter_metre_a_second_stops_below_twelve_cm_and_delivers_two_fifths(root):
    duck = official_duck(root)
    assert speed(duck, 0.24) < 0.002
    assert speed(duck, 0.25) == pytest.approx(0.1, abs=0.02)
    assert speed(duck, 0.13) == pytest.approx(0.052, abs=0.015)
    assert speed(duck, 0.11) < 0.002
    assert duck.state["policy"] == "walk"


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.sweep) for n in range(1, 20))]
)
@pytest.mark.parametrize("heading", [0, math.pi], ids=["front", "back"])
def test_the_walking_network_gets_up_by_itself_within_three_seconds(root, heading, seed):
    duck = official_duck(root, seed, safety={"limp_fall": False})
    duck.call("robot.enable", on=False)
    duck.body.shove(1.5 * math.cos(heading), 0)
    duck.call("robot.init")
    duck.run(2.5)
    assert not duck.body.upright
    duck.call("robot.enable", on=True)
    duck.until(lambda: duck.state["policy"] == "walk")
    duck.until(lambda: duck.standing, within_s=3)
    duck.run(1)
    assert walks(duck)


@pytest.mark.sweep
def test_it_sits_rises_and_picks_straight_from_a_walk(root):
    picks = []
    for seed in range(20):
        duck = official_duck(root / str(seed), seed)
        duck.drive(1.5, vx=0.4)
        assert do(duck, "sit_toggle")
        assert duck.seated
        assert do(duck, "sit_toggle")
        assert walks(duck)
        picks.append(do(duck, "ground_pick") and walks(duck))
    print(picks.count(True), "of", len(picks), "picks ended on its feet")
    assert picks.count(False) <= 2


def test_it_kicks_only_from_standing_still_with_a_level_head(root):
    duck = official_duck(root)
    duck.notify("robot.head", head_pitch=0.6)
    duck.run(1)
    assert kick_ball(duck, "left", 0.085, 0.04) < 0.1
    duck.notify("robot.head", head_pitch=0)
    duck.run(1.5)
    assert kick_ball(duck, "left", 0.085, 0.04) > 0.3
    assert duck.standing
