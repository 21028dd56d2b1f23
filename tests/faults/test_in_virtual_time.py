"""The five rules hold under several faults at once. FAULT_CASES and FAULT_SEED choose cases."""

import contextlib

import pytest

from tests.faults.cases import draw, seeds
from tests.faults.scenario import Scenario
from tests.faults.virtual_rig import VirtualRig


@pytest.mark.parametrize("seed", seeds(8))
def test_an_order_takes_effect_and_stays_in_effect(root, monkeypatch, seed):
    case = draw(seed)
    print(case)
    with contextlib.closing(VirtualRig(root, seed, monkeypatch)) as rig:
        Scenario(rig, case).play()
