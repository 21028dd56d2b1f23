"""Fixtures for the update engine's tests: a fake board, and a web site with its releases."""

import pytest

from tests.support.releases import Board
from tests.support.repository import Site


@pytest.fixture
def board(root):
    """A board on which 1.0.0 is live, last-good and golden."""
    board = Board(root)
    assert board.install("1.0.0").to == "1.0.0"
    board.calls.clear()
    board.progress.clear()
    return board


@pytest.fixture
def site(board, monkeypatch):
    """The board's source, as a static folder."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Site(board.publisher.folder) as site:
        board.configure(component=f'source = {{ type = "http", url = "{site.url}" }}')
        yield site
