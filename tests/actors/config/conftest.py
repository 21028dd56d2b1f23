import pytest

from tests.support.configd import Board


@pytest.fixture(scope="session")
def _shared_board():
    with Board() as board:
        yield board


@pytest.fixture
def board(_shared_board):
    """One configd for many tests, with new stand-ins and an empty store for each."""
    with _shared_board.afresh():
        yield _shared_board


@pytest.fixture
def own_board():
    """For a test that restarts or kills configd or the bus."""
    with Board() as board, board.afresh():
        yield board
