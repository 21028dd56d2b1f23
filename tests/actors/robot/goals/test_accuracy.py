"""How well goals are met, by the simulator's ground truth, with each policy set and a slow link."""

import math
from random import Random
from statistics import median

import pytest

from actors.body.planar_geometry import PlanarPose, Point
from actors.body.rotations import yaw_of
from ducksim.policies import FOLDER, OFFICIAL_SHAPED
from tests.support.sensing_robot import SensingRobot

SETS = {"bundled": FOLDER, "official-shaped": OFFICIAL_SHAPED}


class Trial:
    """One duck in the middle of the arena, with the depth guard armed."""

    def __init__(self, root, policy_set, seed, delay_s, **settings):
        self.random = Random(seed)
        policy = {"folder": str(SETS[policy_set])}
        self.duck = SensingRobot(root, 0.0, seed=seed, policy=policy, **settings)
        self.duck.physics.ball.place(1.8, 1.3)
        self.seconds = 0.0
        self._delay_s = delay_s

    @property
    def true_pose(self):
        return PlanarPose(Point(*self.duck.body.position[:2]), yaw_of(self.duck.body.quat))

    def follow(self, method, **params):
        began_at = self.duck.physics.time
        goal = self.duck.follow(method, self.duck.remote, self._delay_s, **params)
        self.seconds = self.duck.physics.time - began_at
        self.duck.run(self._delay_s)
        return goal

    def walk_error_m(self):
        point = Point(1, 0).rotated(self.random.uniform(-math.pi, math.pi))
        target = self.true_pose.to_parent(point)
        assert self.follow("robot.goTo", x=point.x, y=point.y)["cause"] == "reached"
        return (self.true_pose.position - target).length

    def turn_error_deg(self):
        angle = self.random.uniform(-math.pi, math.pi)
        target = self.true_pose.yaw + angle
        assert self.follow("robot.turn", angle=angle)["cause"] == "reached"
        return abs(math.degrees(math.remainder(self.true_pose.yaw - target, math.tau)))

    def kick_distance_m(self, bearings=(-0.4, 0.4)):
        in_view = Point(self.random.uniform(0.3, 0.9), 0).rotated(self.random.uniform(*bearings))
        ball = self.true_pose.to_parent(in_view)
        self.duck.physics.ball.place(ball.x, ball.y)
        goal = self.follow("robot.approach")
        if goal["cause"] != "reached":
            print(goal)
            return 0.0
        before = self.duck.physics.ball.position
        assert self.duck.call("robot.do", self.duck.remote, skill=f"kick_{goal['foot']}")[
            "accepted"
        ]
        self.duck.run(4)
        return math.dist(before[:2], self.duck.physics.ball.position[:2])


@pytest.mark.parametrize(("policy_set", "delay_s"), [("bundled", 0.0), ("official-shaped", 0.2)])
def test_it_kicks_turns_and_walks_to_a_point(root, policy_set, delay_s):
    trial = Trial(root, policy_set, 0, delay_s)
    assert trial.kick_distance_m() >= 0.3
    assert trial.turn_error_deg() <= 5
    assert trial.walk_error_m() <= 0.1


@pytest.mark.sweep
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("delay_s", [0.0, 0.2])
@pytest.mark.parametrize("policy_set", SETS)
def test_twenty_seeds(root, policy_set, delay_s):
    results = {}
    for measure in (Trial.walk_error_m, Trial.turn_error_deg, Trial.kick_distance_m):
        seeds = range(100, 120)
        trials = (Trial(root / f"{measure.__name__}{n}", policy_set, n, delay_s) for n in seeds)
        values, seconds = zip(*((measure(trial), trial.seconds) for trial in trials), strict=True)
        results[measure] = values
        spread = f"{min(values):.3f} to {max(values):.3f}, median {median(values):.3f}"
        print(f"{measure.__name__}: {spread}, in a median of {median(seconds):.1f} s")
    kicked = sum(distance >= 0.3 for distance in results[Trial.kick_distance_m])
    print(f"{kicked} of 20 kicks")
    assert max(results[Trial.walk_error_m]) <= 0.1
    assert max(results[Trial.turn_error_deg]) <= 5
    assert kicked >= 18


@pytest.mark.sweep
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("policy_set", SETS)
@pytest.mark.parametrize(
    ("board", "bearings"), [("zero3", (-0.35, 0.15)), ("face-board-v1", (-0.6, 0.6))]
)
def test_ten_kicks_through_each_boards_camera(root, board, bearings, policy_set):
    trials = (Trial(root / str(n), policy_set, n, 0.0, board={"version": board}) for n in range(10))
    distances = sorted(round(trial.kick_distance_m(bearings), 2) for trial in trials)
    print(distances)
    assert sum(distance >= 0.3 for distance in distances) >= 9
