"""A simulated duck, and its console by the link that the simulator prints."""

import contextlib

import pytest

from protocols.services import CONFIGD
from tests.support.browser import (
    BROWSERS,
    duck_and_browsers,
)
from tests.support.console import (
    ROUND_TRIP_LIMIT_S,
    OpenTabs,
    stand_up_if_down,
)

sweep = pytest.mark.sweep


@pytest.fixture(scope="module")
def running():
    """Small pictures and a long round trip, for a busy machine."""
    small = {"width": 320, "height": 240, "fps": 10}
    web = {"max_round_trip_ms": 1000 * ROUND_TRIP_LIMIT_S}
    with duck_and_browsers(also=("tofd",), camera=small, web=web, duck_timeout_s=30) as duck:
        yield duck
        assert "Traceback" not in duck.log("mediad")


@pytest.fixture(scope="module")
def open_tabs(running):
    with contextlib.closing(OpenTabs(running)) as tabs:
        yield tabs


@pytest.fixture
def duck(running):
    running.clear()
    running.call("robot.resume")
    stand_up_if_down(running)
    return running


@pytest.fixture
def no_pages(duck, open_tabs):
    """For a test that opens its own pages. The camera is off, as pictures cost the most CPU."""
    open_tabs.only((), camera=False)
    duck.call("consent.set", CONFIGD, granted=False)
    duck.wait_until_alone()


@pytest.fixture
def camera(duck, no_pages):
    duck.call("consent.set", CONFIGD, granted=True)


@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=() if name == "chromium" else sweep) for name in BROWSERS],
)
def browser(request):
    return request.param


@pytest.fixture
def tab(duck, open_tabs, browser):
    """Only Chromium gets the camera, which makes it drive over WebRTC."""
    (tab,) = open_tabs.only((browser,), camera=browser == "chromium")
    yield tab
    print(tab.text("#status"), tab.text("#notice"))
    tab.run("actions.scrollIntoView()")  # So that the next test can press the skills.
    tab.assert_no_errors()


@pytest.fixture
def everywhere(duck, open_tabs):
    tabs = open_tabs.only(tuple(BROWSERS), camera=False)
    yield tabs
    for tab in tabs:
        tab.assert_no_errors()
