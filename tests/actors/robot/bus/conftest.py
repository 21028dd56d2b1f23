import pytest

from actors.body.joints import HOME
from actors.robot.bus_data import Drive
from tests.support.bus import BusRig


@pytest.fixture
def rig():
    """A servo driver connected to the emulator in memory, so that tests are deterministic."""
    return BusRig()


@pytest.fixture
def standing(rig):
    rig.drive = Drive(HOME, gain=200, torque=True)
    rig.run(1)
    assert all(rig.emulator.torques)
    return rig
