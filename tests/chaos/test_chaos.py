"""A short chaos run, and a check that its monitor can fail."""

from types import SimpleNamespace

import pytest

from tests.chaos.faults import FAULTS
from tests.chaos.invariants import TwistMonitor
from tests.chaos.runner import ChaosRunner


@pytest.mark.rig
@pytest.mark.timeout(900)
def test_the_whole_robot_survives_a_fault_of_every_kind(root):
    runner = ChaosRunner(seed=1)
    runner.run(root, 10, list(FAULTS))
    assert set(runner.injected) == set(FAULTS)


@pytest.mark.parametrize(
    ("holder", "asked_at", "violations"),
    [({"holder": {"rank": "local"}}, 9.9, 0), ({"holder": {"rank": "local"}}, 7, 1), ({}, 9.9, 1)],
)
def test_the_monitor_notices_a_twist_without_a_live_holder(holder, asked_at, violations):
    drivers = SimpleNamespace(last_command_at=lambda priority, before: asked_at)
    monitor = TwistMonitor(SimpleNamespace(drivers=drivers))
    monitor.check({"t_ns": 10e9, "move": {"applied": [0.1, 0, 0]}, **holder})
    assert len(monitor.violations) == violations
