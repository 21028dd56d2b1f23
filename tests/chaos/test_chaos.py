from types import SimpleNamespace

import pytest

from tests.chaos.faults import FAULTS
from tests.chaos.invariants import TwistMonitor
from tests.chaos.runner import ChaosRunner


@pytest.mark.rig
@pytest.mark.timeout(900)
def test_the_whole_robot_survives_a_fault_of_every_kind(root):
    ordeal = ChaosRunner(seed=1)
    ordeal.run(root, 10, list(FAULTS))
    assert set(ordeal.dealt) == set(FAULTS)


@pytest.mark.parametrize(
    ("holder", "asked_at", "broken"),
    [({"holder": {"rank": "local"}}, 9.9, 0), ({"holder": {"rank": "local"}}, 7, 1), ({}, 9.9, 1)],
)
def test_the_witness_notices_a_twist_without_a_live_holder(holder, asked_at, broken):
    drivers = SimpleNamespace(last_asked=lambda rank, before: asked_at)
    witness = TwistMonitor(SimpleNamespace(drivers=drivers))
    witness.see({"t_ns": 10e9, "move": {"applied": [0.1, 0, 0]}, **holder})
    assert len(witness.broken) == broken
