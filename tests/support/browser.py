"""Headless Chromium on an island with a duck, driven by its DevTools protocol over a pipe."""

import base64
import contextlib
import itertools
import json
import os
import select
import signal
import subprocess
import sys
import tempfile

from tests.support.netns import NetworkNamespace
from tests.support.remote import PATIENCE_S, RemoteDuck
from tests.support.waiting import require_program, wait_for

FLAGS = (
    *("--headless", "--remote-debugging-pipe", "--disable-gpu", "--disable-dev-shm-usage"),
    *("--no-first-run", "--no-proxy-server", "--disable-quic", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--disable-extensions"),
    *("--disable-breakpad", "--log-level=3", "--disable-audio-output", "--password-store=basic"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    *("--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"),
)
DESKTOP = {"width": 1280, "height": 800, "deviceScaleFactor": 1, "mobile": False}
PHONE = {"width": 390, "height": 760, "deviceScaleFactor": 1, "mobile": True}

_POLL_S = 0.1
# Chromium wants its pipe on descriptors 3 and 4.
_ON_A_PIPE = ("sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh")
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
def duck_and_browser(*flags, **options):
    """The duck has the `link` that the simulator printed, and its `island`."""
    require_program("chromium")
    with NetworkNamespace.made() as island:
        program = (*island.inside, sys.executable, "-m", "ducksim")
        with (
            contextlib.closing(Browser(island, *flags)) as browser,
            RemoteDuck.running(program=program, **options) as duck,
        ):
            duck.wait_for_output("?token=")
            duck.island = island
            duck.link = next(word for word in duck.output.split() if "?token=" in word)
            yield duck, browser


class Browser:
    def __init__(self, island, *flags):
        self._home = tempfile.TemporaryDirectory(prefix="dt-", ignore_cleanup_errors=True)
        flags += ("--no-sandbox",) * (os.geteuid() == 0) + (f"--user-data-dir={self._home.name}",)
        self.process = subprocess.Popen(
            [*island.inside, *_ON_A_PIPE, "chromium", *FLAGS, *flags],
            env={"PATH": os.environ["PATH"], "HOME": self._home.name},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            process_group=0,
        )
        self._ids, self._unread, self.events = itertools.count(), b"", []

    def close(self):
        with self._home, self.process:
            os.killpg(self.process.pid, signal.SIGKILL)

    def call(self, method, session=None, /, **params):
        request = {"id": next(self._ids), "method": method, "params": params}
        request |= {"sessionId": session} if session else {}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        while (message := self._read()).get("id") != request["id"]:
            self.events.append(message)
        assert "error" not in message, message
        return message["result"]

    def _read(self):
        while b"\0" not in self._unread:
            assert select.select([self.process.stdout], [], [], PATIENCE_S)[0], "Chromium is silent"
            self._unread += (data := self.process.stdout.read(1 << 20))
            assert data, "Chromium has ended"
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)


class Tab:
    """`script` runs before the page. `spy` has its newest `connection`, and all `telemetry`."""

    def __init__(self, browser, url, screen=DESKTOP, script=""):
        self._browser, self._open = browser, True
        self._target = browser.call("Target.createTarget", url="about:blank")["targetId"]
        attached = browser.call("Target.attachToTarget", targetId=self._target, flatten=True)
        self._session = attached["sessionId"]
        for domain in ("Page", "Runtime", "Log"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setDeviceMetricsOverride", **screen)
        self.call("Emulation.setTouchEmulationEnabled", enabled=screen["mobile"], maxTouchPoints=5)
        self.call("Page.addScriptToEvaluateOnNewDocument", source=_SPY + script)
        self.go(url)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure and self._open:
            print(self.run("document.body.innerText"), *self.events("Log.entryAdded"), sep="\n")
        self.close()
        assert self.events("Runtime.exceptionThrown") == []
        logged = [each["entry"] for each in self.events("Log.entryAdded")]
        assert [each for each in logged if each["source"] == "security"] == []

    def close(self):
        if self._open:
            self._browser.call("Target.closeTarget", targetId=self._target)
        self._open = False

    def call(self, method, /, **params):
        return self._browser.call(method, self._session, **params)

    def events(self, method):
        ours = (each for each in self._browser.events if each.get("sessionId") == self._session)
        return [each["params"] for each in ours if each["method"] == method]

    def go(self, url):
        loads = len(self.events("Page.loadEventFired"))
        self.call("Page.navigate", url=url)
        wait_for(
            lambda: self.call("Browser.getVersion") and self.events("Page.loadEventFired")[loads:],
            "the page to load",
        )

    def run(self, script):
        done = self.call(
            "Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True
        )
        assert "exceptionDetails" not in done, done
        return done["result"].get("value")

    def until(self, script):
        return wait_for(lambda: self.run(script), script, every_s=_POLL_S)

    def text(self, selector):
        return self.run(f"document.querySelector({selector!r}).textContent")

    def until_text(self, selector, text):
        wait_for(lambda: text in self.text(selector), f"{text!r} in {selector}", every_s=_POLL_S)

    def box(self, selector):
        return self.run(f"document.querySelector({selector!r}).getBoundingClientRect().toJSON()")

    def middle(self, selector):
        box = self.box(selector)
        return {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}

    def click(self, selector):
        self.until(f"document.querySelector({selector!r})?.checkVisibility()")
        for kind in ("mousePressed", "mouseReleased"):
            press = {"type": kind, "button": "left", "clickCount": 1}
            self.call("Input.dispatchMouseEvent", **press, **self.middle(selector))

    def touch(self, kind, *points):
        self.call("Input.dispatchTouchEvent", type=kind, touchPoints=points)

    def key(self, code, kind="keyDown", **more):
        self.call("Input.dispatchKeyEvent", type=kind, code=code, **more)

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

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])
