"""`robotctl view`, as the simulator starts it and as a browser sees it."""

import contextlib
import http.client
import io
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from robotctl.cli.exit_codes import CommandError
from robotctl.commands.view import command as view_command
from robotctl.view import server
from tests.support.browser import Screen, Tab
from tests.support.browsers import chromium
from tests.support.daemon import is_gone
from tests.support.simulation import Simulation
from tests.support.waiting import wait_for

pytestmark = pytest.mark.xdist_group("view")

RECORDING = Path(__file__).parents[2] / "compatibility/0.1.0/recordings/mid_skill_halt.mcap"
SCREEN = Screen(860, 480)
DUCK_AREA = (330, 60, 470, 300)
BALL_AREA = (560, 325, 860, 480)
# Software WebGL would take both cores. So the page has few frames and few pixels, and it draws only
# while `window.drawing` is set.
DRAW_ON_REQUEST = """
window.devicePixelRatio = 0.25;
window.requestAnimationFrame = (draw) => setTimeout(() => draw(performance.now()), 250);
window.cancelAnimationFrame = (id) => clearTimeout(id);
const { drawElements } = WebGL2RenderingContext.prototype;
WebGL2RenderingContext.prototype.drawElements = function (...values) {
  if (window.drawing) drawElements.apply(this, values);
};
"""
ROBOTCTL_WITHOUT_LINUX = """
import runpy, sys
linux_only = ("actors.runtime.parent_death", "ducksim", "mujoco", "onnxruntime")
linux_only += ("aiohttp", "cryptography", "matplotlib", "thespian")
sys.modules.update(dict.fromkeys(linux_only))
runpy.run_module("robotctl", run_name="__main__")
"""


def link_of(sim):
    return re.search(r"in 3D at (\S+)", sim.output)[1]


def get(link, path="/", **headers):
    with contextlib.closing(http.client.HTTPConnection(urlsplit(link).netloc, timeout=60)) as site:
        site.request("GET", path, headers=headers)
        return site.getresponse()


def test_only_its_own_page_may_connect_and_nobody_may_share_it():
    listener = socket.create_server(("127.0.0.1", 0))
    host = f"127.0.0.1:{listener.getsockname()[1]}"
    link = f"http://{host}"
    viser = server.start(listener)
    try:
        assert "default-src 'self'" in get(link).headers["Content-Security-Policy"]
        assert get(link, Host="rebound.example").status == 403
        assert get(link, "/?playbackPath=data:,").headers["Location"] == "/"
        for origin in ("http://other.example", "http://127.0.0.1:1", "null"):
            with pytest.raises(InvalidStatus, match="403"):
                connect(f"ws://{host}", origin=origin, proxy=None)
        connect(f"ws://{host}", origin=link, proxy=None).close()
        assert viser.request_share_url() is None
    finally:
        viser.stop()


def test_on_a_robot_it_says_to_use_a_laptop(monkeypatch):
    monkeypatch.setitem(sys.modules, "viser", None)
    with pytest.raises(CommandError, match="on a laptop"):
        view_command()


@pytest.mark.slow
def test_the_simulator_starts_it_on_demand_and_outlives_it_but_is_not_outlived(root):
    def views():
        return [each for each in sim.tree() if not is_gone(each) and "view" in each.cmdline()]

    def start_view():
        socket.create_connection(("127.0.0.1", urlsplit(link_of(sim)).port)).close()
        return wait_for(views, "the view's process")

    with socket.create_server(("127.0.0.1", 0)) as busy:
        port_flag = f"--port={busy.getsockname()[1] - 200}"
        with Simulation(root, port_flag, services=()) as sim:
            assert not views()
            start_view()[0].kill()
            sim.wait_for_output("the 3D view has ended")
            (view,) = start_view()
    assert is_gone(view)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium.launch(None, tmp_path_factory.mktemp("chromium")) as new_page:
        yield new_page


@contextlib.contextmanager
def view_link(*arguments):
    """A view of a robot or a recording must import nothing that a Mac or a Windows PC lacks."""
    command = [sys.executable, "-c", ROBOTCTL_WITHOUT_LINUX, "view", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


def press(tab, label):
    buttons = "[...document.querySelectorAll('button')]"
    tab.until(f"{buttons}.some((each) => each.innerText === {label!r} && !each.click())")


def find_colour(picture, area, low, high):
    """The middle of the pixels in `area` whose colour is in this range, or None if few are."""
    pixels = np.array(picture.crop(area))
    rows, columns = np.nonzero(((low <= pixels) & (pixels <= high)).all(axis=2))
    return (area[0] + columns.mean(), area[1] + rows.mean()) if len(rows) > 500 else None


def ball_beside_duck(tab):
    """Where the orange ball is on the screen, if the yellow duck is drawn too."""
    picture = Image.open(io.BytesIO(tab.page.screenshot())).convert("RGB")
    duck = find_colour(picture, DUCK_AREA, (200, 170, 0), (255, 235, 130))
    return duck and find_colour(picture, BALL_AREA, (200, 60, 0), (255, 170, 90))


@pytest.mark.slow
def test_the_page_draws_the_world_and_its_controls_act_on_it(root, browser):
    """The Tab fails the test if the page's security policy blocks a request to another host."""

    def ball():
        return sim.world("state")["ball"]["position"]

    with Simulation(root) as sim, Tab(browser, link_of(sim), SCREEN, DRAW_ON_REQUEST) as tab:
        start = ball()
        tab.until_text("body", "Drag a ball")
        tab.run("window.drawing = true")
        press(tab, "Bring the ball")
        x, y = wait_for(lambda: ball_beside_duck(tab), "the duck and the ball", 120)
        tab.run("window.drawing = false")
        brought = ball()
        tab.page.drag((x, y), (x + 150, y))
        wait_for(lambda: ball()[1] > brought[1] + 0.05, "the ball to be dragged")
        stood_at = sim.truth()["position"]
        press(tab, "Left")
        wait_for(lambda: sim.truth()["position"][1] > stood_at[1] + 0.005, "the shove")
        press(tab, "Reset the world")
        wait_for(lambda: ball() == pytest.approx(start, abs=0.01), "the reset")

        with view_link("--robot-socket", sim.socket()) as link:
            tab.go(link)
            tab.until_text("body", "vx +0.00")
            sim.process.kill()
            tab.until_text("body", "Connection lost")


@pytest.mark.slow
def test_a_recording_plays_to_its_end_and_the_slider_goes_back(root, browser):
    name = "<b>**duck**.mcap"
    file = shutil.copy(RECORDING, root / name)
    with view_link(file) as link, Tab(browser, link, SCREEN, DRAW_ON_REQUEST) as tab:
        for text in (name, "halted it", "Play"):
            tab.until_text("body", text)
        seconds = "Number(document.querySelector('[role=slider]').ariaValueNow)"
        tab.until(f"{seconds} > 2")
        tab.run("document.querySelector('[role=slider]').focus()")
        tab.page.press("Home")
        tab.until(f"{seconds} === 0")
        press(tab, "Play")
        tab.until(f"{seconds} > 0")
