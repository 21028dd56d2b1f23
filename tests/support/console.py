"""The pages and steps that the console's tests share."""

import contextlib
import itertools

import psutil

from protocols.services import CONFIGD
from tests.support.browser import PORTRAIT, Screen, Tab
from tests.support.waiting import wait_for

STILL = [0, 0, 0]
SMALL_DESKTOP = Screen(900, 560)  # The browsers paint in software.
ROUND_TRIP_LIMIT_S = 2
GAMEPAD = """
window.pad = { mapping: "standard", axes: [0, -1, 0, 0], buttons: [{}, {}], reads: 0 };
navigator.getGamepads = () => (pad.reads++, [null, pad]);
"""


class OpenTabs:
    """Keeps consoles open from one test to the next, as loading a page is most of a test's cost."""

    def __init__(self, duck):
        self._duck = duck
        self._stack = contextlib.ExitStack()
        self._wanted = None
        self._tabs = []
        self.close = self._stack.close

    def only(self, browsers, *, camera):
        """Returns a ready console at a phone's size in each of `browsers`. No other is open."""
        duck = self._duck
        if self._wanted != (browsers, camera):
            self._wanted = None
            self.close()
            duck.wait_until_alone()
            duck.call("consent.set", CONFIGD, granted=camera)
            tabs = (Tab(duck.browser(name), duck.link, PORTRAIT) for name in browsers)
            self._tabs = [self._stack.enter_context(tab) for tab in tabs]
            self._wanted = (browsers, camera)
        for tab in self._tabs:
            tab.resize(PORTRAIT)
            until_ready(duck, tab)
            tab.run("void (spy.sent = [])")
        return self._tabs


def stand_up_if_down(duck):
    """When a busy machine stalls the simulator for over 1.5 s, robotd stops balancing the duck."""
    if not (duck.call("robot.policies")["enabled"] and duck.truth()["upright"]):
        duck.reset()


def until_ready(duck, tab, text="Ready"):
    def is_ready():
        status = tab.text("#status")
        if "fallen" in status or "not standing" in status:
            stand_up_if_down(duck)
        return text in status

    wait_for(is_ready, f"{text!r} in #status", every_s=0.1)
    tab.until("document.getElementById('speed-value').textContent")


def repeat_until(act, condition, what):
    """Repeats a press, as the page lets go of everything when a busy machine stalls the link."""

    def has_worked():
        act()
        with contextlib.suppress(AssertionError):
            return wait_for(condition, timeout_s=2, every_s=0.05)

    wait_for(has_worked, what)


def drive_until(duck, act, condition, what):
    """`repeat_until`, for a press that only a standing duck obeys."""

    def stand_and_act():
        stand_up_if_down(duck)
        act()

    repeat_until(stand_and_act, condition, what)


def requested_twist(duck):
    """The deadman does not change this, so a zero here was sent by the page."""
    return duck.state()["move"]["requested"]


def turn_by_key(duck, tab):
    """Leaves the key held. A turn, unlike a walk, never brings the duck to a wall."""
    drive_until(duck, lambda: tab.key("KeyA"), lambda: requested_twist(duck)[2] > 0, "a turn")


def assert_it_stays_still(duck, tab):
    wait_for(lambda: requested_twist(duck) == STILL, "a zero twist")
    tab.pause(0.3)
    assert requested_twist(duck) == STILL


def motion_in(messages):
    """The skills, and the twists that are not zero."""
    commands = (each for each in messages if each.get("method") in ("robot.move", "robot.do"))
    return [each for each in commands if any(each["params"].values())]


def motion_sent_after_stop(tab):
    """The motion that the page has sent on `/agent` since its last `robot.stop`."""
    tab.until("spy.sent.some(({ method }) => method === 'robot.stop')")
    tab.pause(0.1)
    sent = reversed(tab.run("spy.sent.splice(0)"))
    return motion_in(itertools.takewhile(lambda each: each.get("method") != "robot.stop", sent))


def silent_link(duck):
    """Drops every packet between the browser and mediad, and closes nothing."""
    return duck.network.losing("udp", f"tcp dport {duck.port}", f"tcp sport {duck.port}")


@contextlib.contextmanager
def frozen(duck, daemon):
    main = psutil.Process(duck.pid(daemon=daemon))
    processes = [main, *main.children(recursive=True)]
    for process in processes:
        process.suspend()
    try:
        yield
    finally:
        for process in reversed(processes):
            process.resume()


@contextlib.contextmanager
def console(duck, browser="chromium", screen=SMALL_DESKTOP, script=""):
    with Tab(duck.browser(browser), duck.link, screen, script) as tab:
        until_ready(duck, tab)
        yield tab


@contextlib.contextmanager
def view_console(duck, browser):
    token = duck.create_token("view")
    link = f"http://127.0.0.1:{duck.port}/?token={token['token']}"
    with Tab(duck.browser(browser), "about:blank", SMALL_DESKTOP) as tab:
        wait_for(lambda: tab.go(link) or tab.text("#stop"), "the token to work")
        until_ready(duck, tab, "View only")
        yield tab, token["name"]


def is_halted(duck):
    return "halted_by" in duck.state()
