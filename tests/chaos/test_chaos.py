"""A short chaos run, and a check that its monitor can fail."""

from types import SimpleNamespace

import pytest

from tests.chaos.faults import FAULTS
from tests.chaos.invariants import TwistMonitor
from tests.chaos.orders import Order
from tests.chaos.runner import ChaosRunner


@pytest.mark.rig
@pytest.mark.timeout(900)
def test_the_whole_robot_survives_a_fault_of_every_kind(root):
    runner = ChaosRunner(seed=1)
    runner.run(root, len(FAULTS), list(FAULTS))
    assert set(runner.injected) == set(FAULTS)


def monitor_of(asked_at=9.9, fresh_act_at=0.0, orders=()):
    drivers = SimpleNamespace(
        last_command_at=lambda *_: asked_at, last_fresh_act_at=lambda *_: fresh_act_at
    )
    return TwistMonitor(SimpleNamespace(drivers=drivers, orders=orders, lasting_faults={}))


@pytest.mark.parametrize(
    ("name", "fresh_act_at", "violations"), [("stop", 9.5, 0), ("stop", 8, 1), ("halt", 9.5, 2)]
)
def test_the_monitor_notices_a_twist_after_an_order(name, fresh_act_at, violations):
    monitor = monitor_of(fresh_act_at=fresh_act_at, orders=[Order(name, 9.0, 9.1)])
    for t_ns in (8.9e9, 10e9):
        monitor.check({"t_ns": t_ns, "move": {"applied": [0.1, 0, 0]}, "holder": {"rank": "local"}})
    assert len(monitor.violations) == violations


@pytest.mark.parametrize(
    ("holder", "asked_at", "violations"),
    [({"holder": {"rank": "local"}}, 9.9, 0), ({"holder": {"rank": "local"}}, 7, 1), ({}, 9.9, 1)],
)
def test_the_monitor_notices_a_twist_without_a_live_holder(holder, asked_at, violations):
    monitor = monitor_of(asked_at=asked_at)
    monitor.check({"t_ns": 10e9, "move": {"applied": [0.1, 0, 0]}, **holder})
    assert len(monitor.violations) == violations
