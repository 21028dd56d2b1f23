"""The `duck` and `duck_world` fixtures, which give a test a simulated duck of its own.

pytest imports this module in every project of an environment, so it imports nothing of ours until
a test asks for a fixture.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from robotctl.client import Robot
    from robotctl.testing import Simulator


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "duck_world(scene='arena', ducks=1, seed=0, services=None, rescue=False): "
        "the options of the simulator behind the duck and duck_world fixtures",
    )


@pytest.fixture
def duck_world(
    request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch
) -> Iterator["Simulator"]:
    """A new simulator for this test: read its ground truth, place, shove and inject faults."""
    from protocols.services import ADDRESS_VARIABLE, ROOT_VARIABLE
    from robotctl.testing import Simulator

    options = {}
    for marker in reversed(list(request.node.iter_markers("duck_world"))):  # The nearest wins.
        if marker.args:
            pytest.fail('duck_world takes only named options, such as scene="flat"', pytrace=False)
        options.update(marker.kwargs)
    if "scene" in options and (beside_test := request.path.parent / options["scene"]).is_file():
        options["scene"] = beside_test
    try:
        simulator = Simulator(**options)
    except RuntimeError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    with simulator:
        # Code under test that names no robot must reach this one, and never a real one.
        monkeypatch.delenv(ADDRESS_VARIABLE, raising=False)
        monkeypatch.setenv(ROOT_VARIABLE, str(simulator.root))
        yield simulator
        print(simulator.output)  # pytest shows it if the test has failed.


@pytest.fixture
def duck(duck_world: "Simulator") -> Iterator["Robot"]:
    """A `robotctl.Robot` for a simulated duck that stands, ready to obey."""
    # In a shared simulator, a client left open would keep its lease into the next test.
    with duck_world.robot() as robot:
        yield robot
