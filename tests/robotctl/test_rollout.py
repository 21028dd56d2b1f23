"""`fleet update` in virtual time, with faults that are hard to cause on real robots."""

import pytest

from protocols import update
from protocols.errors import Code, UnreachableError
from protocols.health import Health
from robotctl.fleet.robot_updater import Clock, RobotUpdater
from robotctl.fleet.rollout import Rollout, RolloutPlan


class ScriptedRobot:
    """`fault` is "sickens" 30 s after the update, "drops" the link in it, or "vanishes"."""

    def __init__(self, clock, fault=None, pinned=None):
        self.installed = "1.0.0"
        self.changes = []
        self._clock = clock
        self._fault = fault
        self._pinned = pinned
        self._entry = None

    def call(self, method, params=None):
        if self.changes and self._fault == "vanishes":
            raise UnreachableError(Code.INTERNAL, "no route")
        if method is update.STATUS:
            members = {"installed": self.installed, "pinned": self._pinned, "last_checked": None}
            idle = {"component": "daemon", "phase": "idle", "healthy": True}
            return [update.Status(**idle, **members, last_attempt=self._entry)]
        if method in (update.APPLY, update.SELECT):
            return self._change("1.1.0" if method is update.APPLY else params.version)
        sick = self._fault == "sickens" and self.installed == "1.1.0" and self._clock.now() > 30
        return Health(healthy=not sick, reason="the loop is slow" if sick else None)

    def _change(self, version):
        before, self.installed = self.installed, version
        self.changes.append(version)
        self._entry = update.Entry.model_construct(
            from_=before, to=version, outcome=update.Ending(kind="success")
        )
        if self._fault in ("drops", "vanishes"):
            raise UnreachableError(Code.INTERNAL, "the link dropped")
        return update.Applied(from_=before, to=version)


@pytest.mark.parametrize(
    ("first", "states", "changes"),
    [
        ({}, "updated updated", [["1.1.0"], ["1.1.0"]]),
        ({"fault": "sickens"}, "rolled_back not_started", [["1.1.0", "1.0.0"], []]),
        ({"fault": "drops"}, "updated updated", [["1.1.0"], ["1.1.0"]]),
        ({"fault": "vanishes"}, "unknown not_started", [["1.1.0"], []]),
        ({"pinned": "1.0.0"}, "skipped updated", [[], ["1.1.0"]]),
    ],
)
def test_the_rest_are_updated_only_after_the_first_is_known_to_be_well(first, states, changes):
    slept = []
    clock = Clock(lambda: sum(slept), slept.append)
    robots = [ScriptedRobot(clock, **first), ScriptedRobot(clock)]
    updaters = [RobotUpdater(robot, clock, print) for robot in robots]
    rollout = Rollout(RolloutPlan(), {n: (u, u.status()) for n, u in enumerate(updaters)}, clock)
    assert rollout.run() == ("not_started" not in states)
    assert " ".join(each.state for each in rollout.results.values()) == states
    assert [robot.changes for robot in robots] == changes
