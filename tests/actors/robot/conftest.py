import pytest

from tests.support.lockstep import Lockstep


@pytest.fixture
def duck(root):
    """Standing under its policy, in virtual time."""
    return Lockstep(root).stand()
