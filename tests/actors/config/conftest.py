import pytest

from tests.support.configd import Board
from tests.support.dbusmock_services import MockBlueZ, MockLogind, MockNetworkManager, MockSystemd


@pytest.fixture(scope="session")
def _shared_board():
    with Board() as board:
        yield board


@pytest.fixture
def board(_shared_board):
    """One configd for many tests, with new fake services and an empty store for each."""
    with _shared_board.fresh_state():
        yield _shared_board


@pytest.fixture
def own_board():
    """For a test that restarts or kills configd or the bus."""
    with Board() as board, board.fresh_state():
        yield board


@pytest.fixture
def logind(board):
    with MockLogind(board.bus) as mock:
        yield mock


@pytest.fixture
def systemd(board):
    with MockSystemd(board.bus) as mock:
        yield mock


@pytest.fixture
def mock_bluez(board):
    """python-dbusmock's BlueZ, in place of `board.bluez`."""
    board.bluez.stop()
    with MockBlueZ(board.bus) as mock:
        yield mock


@pytest.fixture
def mock_nm(board):
    """python-dbusmock's NetworkManager, in place of `board.nm`."""
    board.nm.stop()
    with MockNetworkManager(board.bus) as mock:
        yield mock
