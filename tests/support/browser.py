"""Runs the system's Chromium, through Playwright, in a network namespace with a simulated duck."""

import contextlib
import os
import shlex
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.support.netns import NetworkNamespace
from tests.support.remote import TIMEOUT_S, RemoteDuck
from tests.support.waiting import require_program, wait_for

FLAGS = (
    *("--disable-gpu", "--disable-audio-output", "--no-proxy-server", "--disable-quic"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    *("--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"),
)
DESKTOP = {"width": 1280, "height": 800, "deviceScaleFactor": 1, "mobile": False}
PHONE = {"width": 390, "height": 760, "deviceScaleFactor": 1, "mobile": True}

_POLL_S = 0.1
_SPY = """
window.spy = { telemetry: [] };
window.RTCPeerConnection = class extends RTCPeerConnection {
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
def duck_and_browser(**options):
    """The duck also gets `link`, the console's URL, and `network`, its NetworkNamespace."""
    chromium = require_program("chromium")
    with NetworkNamespace.made() as network:
        program = (*network.inside, sys.executable, "-m", "robotctl", "sim")
        with (
            _browser(*network.inside, chromium) as browser,
            RemoteDuck.running(program=program, **options) as duck,
        ):
            duck.wait_for_output("?token=")
            duck.network = network
            duck.link = next(word for word in duck.output.split() if "?token=" in word)
            yield duck, browser


@contextlib.contextmanager
def _browser(*command):
    """Playwright talks to Chromium over a pipe, which works across network namespaces."""
    with (
        tempfile.TemporaryDirectory(prefix="dt-", ignore_cleanup_errors=True) as home,
        sync_playwright() as playwright,
    ):
        launcher = Path(home, "chromium")
        launcher.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        launcher.chmod(0o700)
        with playwright.chromium.launch_persistent_context(
            Path(home, "profile"),
            executable_path=launcher,
            args=FLAGS,
            env={"PATH": os.environ["PATH"], "HOME": home},
            chromium_sandbox=os.geteuid() != 0,
            no_viewport=True,
        ) as browser:
            browser.set_default_timeout(1000 * TIMEOUT_S)
            yield browser


class Tab:
    """A page, which fails the test if it throws an exception or breaks a security policy.

    `script` runs before the page's own scripts. In the page, `spy.connection` is the newest
    RTCPeerConnection, and `spy.telemetry` lists every message received on `teleop`.
    """

    def __init__(self, browser, url, screen=DESKTOP, script=""):
        self.page = browser.new_page()
        self._exceptions = []
        self._log = []
        self._devtools = browser.new_cdp_session(self.page)
        self.page.on("pageerror", lambda error: self._exceptions.append(error))
        self._devtools.on("Log.entryAdded", lambda event: self._log.append(event["entry"]))
        self.devtools("Log.enable")
        self.devtools("Emulation.setDeviceMetricsOverride", **screen)
        touch = screen["mobile"]
        self.devtools("Emulation.setTouchEmulationEnabled", enabled=touch, maxTouchPoints=5)
        self.page.add_init_script(_SPY + script)
        self.go(url)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure and not self.page.is_closed():
            print(self.page.inner_text("body"), *self._log, sep="\n")
        self.page.close()
        assert self._exceptions == []
        assert [entry for entry in self._log if entry["source"] == "security"] == []

    def devtools(self, method, /, **params):
        """For what Playwright has no call for, such as multi-touch."""
        return self._devtools.send(method, params)

    def go(self, url):
        self.page.goto(url)
        # Playwright makes every page believe that it has the focus, which would hide a blur.
        self.devtools("Emulation.setFocusEmulationEnabled", enabled=True)
        self.devtools("Emulation.setFocusEmulationEnabled", enabled=False)

    def run(self, script):
        return self.page.evaluate(script)

    def until(self, script):
        """Playwright's `wait_for_function` needs `eval`, which the page's policy forbids."""
        return wait_for(lambda: self.run(script), script, every_s=_POLL_S)

    def text(self, selector):
        return self.page.text_content(selector)

    def until_text(self, selector, text):
        wait_for(lambda: text in self.text(selector), f"{text!r} in {selector}", every_s=_POLL_S)

    def box(self, selector):
        return self.page.eval_on_selector(selector, "e => e.getBoundingClientRect().toJSON()")

    def middle(self, selector):
        box = self.box(selector)
        return {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}

    def touch(self, kind, *points):
        self.devtools("Input.dispatchTouchEvent", type=kind, touchPoints=list(points))

    def key(self, code, kind="keyDown", **more):
        """Unlike with Playwright's keyboard, pressing a held key again is not an auto-repeat."""
        self.devtools("Input.dispatchKeyEvent", type=kind, code=code, **more)

    @contextlib.contextmanager
    def holding(self, code):
        self.key(code)
        yield
        self.key(code, "keyUp")

    def video_stats(self):
        """From `getStats`, with the `codec` added. None until a frame has been decoded."""
        stats = self.run("spy.connection?.getStats().then(Object.fromEntries) ?? ({})")
        video = next((each for each in stats.values() if each.get("framesDecoded")), None)
        return video and video | {"codec": stats[video["codecId"]]["mimeType"]}
