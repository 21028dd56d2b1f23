import pytest

from tests.support.virtual_robot import VirtualRobot


@pytest.fixture
def duck(root):
    """A virtual robot that is enabled and standing."""
    return VirtualRobot(root).stand()
