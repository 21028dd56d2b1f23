import pytest

from actors.body.joints import HOME
from actors.robot.hardware import Drive
from tests.support.bus import BusRig


@pytest.fixture
def rig():
    """In memory, where every tick is exact."""
    return BusRig()


@pytest.fixture
def standing(rig):
    rig.drive = Drive(HOME, gain=200, torque=True)
    rig.run(1)
    assert all(rig.emulator.torques)
    return rig
