"""Runs the system's browsers in a network namespace with a simulated duck."""

import contextlib
import functools
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from tests.support.browsers import chromium, firefox, webkit
from tests.support.netns import NetworkNamespace
from tests.support.remote import RemoteDuck
from tests.support.waiting import wait_for

BROWSERS = {"chromium": chromium.launch, "firefox": firefox.launch, "webkit": webkit.launch}


class Screen(NamedTuple):
    width: int
    height: int
    is_phone: bool = False


DESKTOP = Screen(1280, 800)
PORTRAIT = Screen(360, 640, is_phone=True)
LANDSCAPE = Screen(800, 360, is_phone=True)

_POLL_S = 0.1
_SPY = """
window.spy = { telemetry: [], errors: [], sent: [] };
const sendOnSocket = WebSocket.prototype.send;
WebSocket.prototype.send = function (text) {
  const message = JSON.parse(text);
  spy.sent.push(message);
  if (!spy.intercept?.(message, this)) sendOnSocket.call(this, text);
};
addEventListener("error", ({ message }) => spy.errors.push(message));
addEventListener("unhandledrejection", ({ reason }) => spy.errors.push(`${reason}`));
addEventListener("securitypolicyviolation", ({ blockedURI }) => spy.errors.push(blockedURI));
if (window.RTCPeerConnection) window.RTCPeerConnection = class extends RTCPeerConnection {
  constructor(settings) {
    super(settings);
    spy.connection = this;
    this.addEventListener("datachannel", ({ channel }) => {
      if (channel.label !== "teleop") return;
      channel.addEventListener("message", ({ data }) => spy.telemetry.push(JSON.parse(data)));
    });
  }
};
"""


@contextlib.contextmanager
def duck_and_browsers(**options):
    """The duck also gets `link`, the console's URL, and `network`, its NetworkNamespace.

    Its `browser(name)` starts one of BROWSERS, the first time that it is asked for.
    """
    with contextlib.ExitStack() as stack:
        network = stack.enter_context(NetworkNamespace.made())
        program = (*network.inside, sys.executable, "-m", "robotctl", "sim")
        duck = stack.enter_context(RemoteDuck.running(program=program, **options))

        @functools.cache
        def browser(name):
            home = tempfile.TemporaryDirectory(prefix="dt-", ignore_cleanup_errors=True)
            return stack.enter_context(BROWSERS[name](network, Path(stack.enter_context(home))))

        duck.wait_for_output("?token=")
        duck.link = next(word for word in duck.output.split() if "?token=" in word)
        duck.network = network
        duck.browser = browser
        yield duck


class Tab:
    """A page, which fails the test if it throws an exception or breaks a security policy.

    `script` runs before the page's own scripts, but in WebKit after them. In the page,
    `spy.connection` is the newest RTCPeerConnection, `spy.telemetry` lists every message received
    on `teleop`, and `spy.sent` every one sent on a WebSocket. If a test sets
    `spy.intercept(message, socket)`, a message for which it returns true is lost.
    """

    def __init__(self, browser, url, screen=DESKTOP, script=""):
        self.page = browser(_SPY + script)
        self.run = self.page.run
        self.page.resize(screen)
        self.page.go(url)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure:
            print(self.run("document.body.innerText"))
        with contextlib.closing(self.page):
            self.assert_no_errors()

    def assert_no_errors(self):
        assert self.run("window.spy?.errors.splice(0) ?? []") == []

    def go(self, url):
        self.assert_no_errors()
        self.page.go(url)

    def resize(self, screen):
        self.page.resize(screen)
        self.until(f"innerWidth === {screen.width} && innerHeight === {screen.height}")

    def until(self, script):
        return wait_for(lambda: self.run(script), script, every_s=_POLL_S)

    def pause(self, seconds):
        """Lets the page's own timers run for this long."""
        self.run(f"new Promise((done) => setTimeout(done, {1000 * seconds}))")

    def text(self, selector):
        return self.run(f"document.querySelector({selector!r})?.textContent ?? ''")

    def until_text(self, selector, text):
        wait_for(lambda: text in self.text(selector), f"{text!r} in {selector}", every_s=_POLL_S)

    def middle(self, selector):
        """Waits until the element can be pressed."""
        box = self.until(
            f"document.querySelector({selector + ':not(:disabled)'!r})"
            "?.getBoundingClientRect().toJSON()"
        )
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def click(self, selector, count=1):
        self.page.click(*self.middle(selector), count)

    def tap(self, selector, finger):
        self.page.touch(finger, *self.middle(selector))
        self.page.lift(finger)

    def key(self, code, *, down=True, repeat=False):
        """Without `repeat`, pressing a held key again is a new press."""
        self.page.key(code, down=down, repeat=repeat)

    @contextlib.contextmanager
    def holding(self, code):
        self.key(code)
        yield
        self.key(code, down=False)

    def video_stats(self):
        """From `getStats`, with the `codec` added. None until a frame has been decoded."""
        stats = self.run("spy.connection?.getStats().then(Object.fromEntries) ?? ({})")
        video = next((each for each in stats.values() if each.get("framesDecoded")), None)
        return video and video | {"codec": stats[video["codecId"]]["mimeType"]}
