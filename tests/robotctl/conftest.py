"""Fixtures: a simulator that the tests of one file share, and either kind of client."""

import asyncio
import inspect
import tempfile
from pathlib import Path

import pytest

from robotctl import AsyncRobot, Robot
from tests.support.simulation import Simulation


@pytest.fixture(scope="module")
def shared_sim():
    with (
        tempfile.TemporaryDirectory(prefix="dt-", dir="/tmp") as root,
        Simulation(Path(root)) as simulation,
    ):
        yield simulation


@pytest.fixture
def sim(shared_sim):
    """A duck standing at its start, with nobody driving."""
    yield shared_sim
    with shared_sim.connect() as robotd:
        robotd.call("robot.resume")
    shared_sim.reset()


class BlockingFacade:
    """Gives an AsyncRobot the interface of a Robot, so that one test can cover both."""

    def __init__(self, runner, client):
        self._runner = runner
        self._client = client

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def __getattr__(self, name):
        def method(*args, **kwargs):
            result = getattr(self._client, name)(*args, **kwargs)
            return self._iterate(result) if inspect.isasyncgen(result) else self._runner.run(result)

        return method

    def _iterate(self, events):
        async def next_event():
            return await anext(events)

        while True:
            yield self._runner.run(next_event())


@pytest.fixture(params=["blocking", "asyncio"])
def make_robot(request):
    """`Robot`, and then a stand-in for it that uses `AsyncRobot`."""
    if request.param == "blocking":
        yield Robot
        return
    with asyncio.Runner() as runner:
        yield lambda *args, **kwargs: BlockingFacade(runner, AsyncRobot(*args, **kwargs))
