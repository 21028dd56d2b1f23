"""Steps that the console's tests share."""

import contextlib

import psutil

from tests.support.waiting import wait_for

STILL = [0, 0, 0]


def until_ready(tab):
    tab.until_text("#status", "Ready")
    tab.until("document.getElementById('speed-value').textContent")


def repeat_until(act, condition, what):
    """Repeats a press, as the page lets go of everything when a busy machine stalls the link."""

    def has_worked():
        act()
        with contextlib.suppress(AssertionError):
            return wait_for(condition, timeout_s=2, every_s=0.05)

    wait_for(has_worked, what)


def requested_twist(duck):
    """The deadman does not change this, so a zero here was sent by the page."""
    return duck.state()["move"]["requested"]


def turn_by_key(duck, tab):
    """Leaves the key held. A turn, unlike a walk, never brings the duck to a wall."""
    repeat_until(lambda: tab.key("KeyA"), lambda: requested_twist(duck)[2] > 0, "a turn")


def assert_it_stays_still(duck, tab):
    wait_for(lambda: requested_twist(duck) == STILL, "a zero twist")
    tab.pause(0.3)
    assert requested_twist(duck) == STILL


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
