"""The cases of `test_in_virtual_time`, on real processes, sockets, gateways and a real disk.

FAULT_SOURCE names another checkout whose daemons are run instead, such as an older release.
"""

import contextlib
import os
import sys
import tempfile
from pathlib import Path

import pytest

from protocols.services import Layout
from tests.chaos.robot import ChaosRobot
from tests.faults.cases import draw, seeds
from tests.faults.real_rig import SERVICES, RealRig
from tests.faults.scenario import Scenario
from tests.support.daemon import PROJECT
from tests.support.stallable_disk import StallableDisk

pytestmark = pytest.mark.rig


@pytest.fixture(scope="module")
def rig():
    source = os.environ.get("FAULT_SOURCE", PROJECT)
    program = ("env", "-C", source, f"PYTHONPATH={source}", sys.executable, "-m", "robotctl", "sim")
    with (
        tempfile.TemporaryDirectory(prefix="dt-", dir="/tmp") as folder,
        StallableDisk(Layout(Path(folder) / "duck-1").state) as disk,
        ChaosRobot(Path(folder), 0, services=SERVICES, program=program) as duck,
        contextlib.closing(RealRig(duck, disk)) as rig,
    ):
        yield rig


@pytest.mark.parametrize("seed", seeds(2))
def test_an_order_takes_effect_and_stays_in_effect(rig, seed):
    case = draw(seed)
    print(case)
    rig.recover()
    try:
        Scenario(rig, case).play()
    finally:
        rig.repair()
