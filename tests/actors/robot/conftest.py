import pytest

from tests.support.virtual_robot import VirtualRobot


@pytest.fixture
def duck(root):
    """Standing under its policy, in virtual time."""
    return VirtualRobot(root).stand()
