import pytest

from actors.robot import motion_state_machine
from tests.support.virtual_robot import VirtualRobot


@pytest.fixture
def duck(root):
    """A virtual robot that is enabled and standing."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(motion_state_machine, "RAMP_S", 0.2)  # It starts in the home pose.
        return VirtualRobot(root).stand()
