import pytest

from tests.support.virtual_robot import Lockstep


@pytest.fixture
def duck(root):
    """Standing under its policy, in virtual time."""
    return Lockstep(root).stand()
