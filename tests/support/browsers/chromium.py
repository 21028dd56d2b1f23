"""The system's Chromium, driven by Playwright and the DevTools protocol."""

import contextlib
import os
import shlex

from playwright.sync_api import sync_playwright

from tests.support.remote import TIMEOUT_S
from tests.support.waiting import require_program

FLAGS = (
    *("--disable-gpu", "--enable-unsafe-swiftshader", "--disable-audio-output"),
    *("--no-proxy-server", "--disable-quic"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"),
)


@contextlib.contextmanager
def launch(network, home, hosts="127.0.0.1"):
    """Playwright talks to Chromium over a pipe, which works across network namespaces.

    With `network=None` it runs in this process's own. It can reach only `hosts`.
    """
    command = (*(network.inside if network else ()), require_program("chromium"))
    launcher = home / "chromium"
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    launcher.chmod(0o700)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch_persistent_context(
            home / "profile",
            executable_path=launcher,
            args=[*FLAGS, f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {hosts}"],
            env={"PATH": os.environ["PATH"], "HOME": str(home)},
            chromium_sandbox=os.geteuid() != 0,
            no_viewport=True,
        ) as context,
    ):
        context.set_default_timeout(1000 * TIMEOUT_S)
        yield lambda script: Page(context, script)


class Page:
    def __init__(self, context, script):
        self._page = context.new_page()
        self._page.add_init_script(script)
        self._devtools = context.new_cdp_session(self._page)
        self._fingers = {}
        self.run = self._page.evaluate
        self.screenshot = self._page.screenshot
        self.bring_to_front = self._page.bring_to_front
        self.press = self._page.keyboard.press
        self.close = self._page.close

    def go(self, url):
        self._page.goto(url)
        # Playwright makes every page believe that it has the focus, which would hide a blur.
        self._send("Emulation.setFocusEmulationEnabled", enabled=True)
        self._send("Emulation.setFocusEmulationEnabled", enabled=False)

    def resize(self, screen):
        size = {"width": screen.width, "height": screen.height, "deviceScaleFactor": 1}
        self._send("Emulation.setDeviceMetricsOverride", **size, mobile=screen.is_phone)
        self._send("Emulation.setTouchEmulationEnabled", enabled=screen.is_phone, maxTouchPoints=5)

    def key(self, code, *, down, repeat=False):
        kind = "keyDown" if down else "keyUp"
        # Without its text, Enter clicks nothing.
        enter = {"key": "Enter", "text": "\r"} if code == "Enter" else {}
        self._send("Input.dispatchKeyEvent", type=kind, code=code, autoRepeat=repeat, **enter)

    def click(self, x, y, count):
        self._page.mouse.click(x, y, click_count=count)

    def drag(self, start, end):
        mouse = self._page.mouse
        mouse.move(*start)
        mouse.down()
        mouse.move(*end, steps=3)
        mouse.up()

    def touch(self, finger, x, y):
        kind = "touchMove" if finger in self._fingers else "touchStart"
        self._fingers[finger] = {"id": finger, "x": x, "y": y}
        self._send("Input.dispatchTouchEvent", type=kind, touchPoints=[*self._fingers.values()])

    def lift(self, finger):
        lifted = self._fingers.pop(finger)
        self._send("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[lifted])

    def _send(self, method, /, **params):
        return self._devtools.send(method, params)
