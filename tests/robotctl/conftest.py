import tempfile
from pathlib import Path

import pytest

from tests.support.simulation import Simulation


@pytest.fixture(scope="module")
def shared_sim():
    with (
        tempfile.TemporaryDirectory(prefix="dt-", dir="/tmp") as root,
        Simulation(Path(root)) as simulation,
    ):
        yield simulation


@pytest.fixture
def sim(shared_sim):
    """A duck standing at its start, with nobody driving."""
    yield shared_sim
    with shared_sim.connect() as robotd:
        robotd.call("robot.resume")
    shared_sim.reset()
