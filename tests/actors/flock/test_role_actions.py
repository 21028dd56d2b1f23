"""Each role's actions, in a flock of one, on real robotd, physics and vision in virtual time."""

import math
from random import Random

import pytest

from actors.body.planar_geometry import Point
from actors.flock.kick.role_actions import robot_calls
from actors.flock.node import Node
from protocols.flock import Outcome, Start
from protocols.robot import CommandResult
from protocols.state import State
from tests.support.callers import caller
from tests.support.sensing_robot import SensingRobot


class Solo:
    """One simulated duck that is both the coordinator and the only member of a run."""

    def __init__(self, root, ball, seed=0, **settings):
        self.duck = SensingRobot(root, -1.0, seed=seed, **settings)
        self.ball_start = ball
        self.duck.physics.ball.place(*ball)
        self._caller = caller("flock")
        self.node = Node("duck-1", -60)
        self.node.start_run(Start(members=("duck-1",)), self.now)

    @property
    def now(self):
        return self.duck.physics.time

    @property
    def moved_m(self):
        return math.dist(self.ball_start, self.duck.physics.ball.position[:2])

    def step(self):
        self.duck.run(0.1)
        if member := self.node.member:
            self._update_estimator(member.estimator)
        action = self.node.tick(self.now)
        for method, params in robot_calls(action):
            answer = self.duck.call(method.name, self._caller, **params.model_dump())
            if action:
                member.on_robot_reply(action, CommandResult.model_validate(answer))

    def until(self, condition):
        while not (condition() or self.node.coordinator.outcome):
            self.step()

    def finish(self):
        self.until(lambda: False)
        run = self.node.progress()
        print(
            *(f"{step.t} {step.text};" for step in run.steps), f"true distance {self.moved_m:.2f} m"
        )
        return run

    def _update_estimator(self, estimator):
        estimator.on_state(State.model_validate(self.duck.state), self.now)
        estimator.on_features(self.duck.features(), self.now)


@pytest.mark.sweep
def test_a_duck_finds_a_ball_behind_it_kicks_it_and_reports_the_true_distance(root):
    solo = Solo(root, (-1.1, 0.4))
    run = solo.finish()
    assert run.outcome is Outcome.SUCCESS
    assert solo.moved_m >= 0.3
    assert run.moved_m == pytest.approx(solo.moved_m, abs=0.2)


def test_a_stop_takes_even_a_waiting_duck_out_for_the_rest_of_the_run(root):
    solo = Solo(root, (-0.4, 0))
    solo.until(lambda: solo.now > 0 and solo.duck.state.get("holder"))
    assert math.hypot(*solo.duck.state["move"]["requested"]) < 0.001
    start = solo.duck.body.position
    solo.duck.call("robot.stop")
    run = solo.finish()
    assert run.outcome is Outcome.FAILURE
    assert "stopped by" in run.reason
    assert math.dist(start, solo.duck.body.position) < 0.02


@pytest.mark.sweep
def test_a_duck_stopped_while_it_is_cut_off_stays_out_when_the_flock_is_back(root):
    solo = Solo(root, (0.5, 0))
    solo.until(lambda: solo.duck.state.get("holder"))
    member = solo.node.member
    coordinator = solo.node.coordinator
    coordinator.closed = True
    solo.until(lambda: member.coordinator_lost)
    solo.step()
    solo.duck.call("robot.stop")
    solo.step()
    start = solo.duck.body.position
    coordinator.closed = False
    assert "has left the run" in solo.finish().reason
    assert math.dist(start, solo.duck.body.position) < 0.02


@pytest.mark.sweep
@pytest.mark.timeout(1800)
def test_it_kicks_from_anywhere_and_never_claims_a_kick_that_fell_short(root):
    kicked = 0
    for seed in range(20):
        random = Random(seed)
        offset = Point(random.uniform(0.25, 0.85), 0).rotated(random.uniform(0, math.tau))
        solo = Solo(root / str(seed), (offset.x - 1, offset.y), seed)
        if solo.finish().outcome is Outcome.SUCCESS:
            assert solo.moved_m >= 0.3
            kicked += 1
    print(f"{kicked} of 20")
    assert kicked >= 18
