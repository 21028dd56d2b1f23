"""WebKitGTK's MiniBrowser on a virtual display, driven by WebKitWebDriver."""

import base64
import contextlib
import http.client
import json

from ducklib.files import replace_file
from tests.support.browsers.webdriver import Input, process_in
from tests.support.remote import TIMEOUT_S
from tests.support.waiting import require_program

PORT = 4444
VARIABLES = {
    "DBUS_SESSION_BUS_ADDRESS": "disabled:",
    "GIO_USE_PROXY_RESOLVER": "dummy",
    "GSETTINGS_BACKEND": "memory",
    "NO_AT_BRIDGE": "1",
    "WEBKIT_DISABLE_COMPOSITING_MODE": "1",
    "WEBKIT_DISABLE_DMABUF_RENDERER": "1",
}
# Without this, the toolbar keeps the window wider than a phone.
NARROW_TOOLBAR = "* { min-width: 0; padding: 0; margin: 0; font-size: 4px; }"
_REPAINT = "document.body.animate({ opacity: [1, 0.99] }, { duration: 200, iterations: Infinity })"


@contextlib.contextmanager
def launch(network, home):
    replace_file(home / ".config/gtk-3.0/gtk.css", NARROW_TOOLBAR.encode())
    # With no window manager, the focus is on the window under the pointer, which rests in the
    # middle of the screen. On this small screen, every window is under it.
    display = (require_program("xvfb-run"), "-a", "-s", "-screen 0 400x400x24 -nolisten tcp")
    driver = (require_program("WebKitWebDriver"), f"--port={PORT}")
    with process_in(network, home, *display, *driver, **VARIABLES):
        session = _Session(network)
        with contextlib.closing(session.http):
            yield lambda script: Page(session, script)


class _Session:
    def __init__(self, network):
        self.http = http.client.HTTPConnection("127.0.0.1", PORT, timeout=TIMEOUT_S)
        self.http.auto_open = False  # It would reconnect outside the namespace.
        self.http.sock = network.connect(PORT)
        self._path = "/session"
        self._path += "/" + self.call("", capabilities={})["sessionId"]
        self.first_window = self.call("/window", "GET")
        self.window = self.first_window

    def call(self, path, verb="POST", /, **params):
        self.http.request(verb, self._path + path, json.dumps(params) if verb == "POST" else None)
        response = self.http.getresponse()
        value = json.load(response)["value"]
        assert response.status == 200, value
        return value

    def switch_to(self, window):
        if window != self.window:
            self.call("/window", handle=window)
            self.window = window


class Page(Input):
    def __init__(self, session, script):
        self._session = session
        self._script = script
        self._fingers = {}
        self._id = session.call("/window/new", type="window")["handle"]

    def go(self, url):
        """This driver cannot run a script before the page's own, so it runs once they have."""
        self._call("/url", url=url)
        self._call("/execute/sync", script=self._script, args=[])

    def run(self, script):
        body = f"return (async () => JSON.stringify((await ({script})) ?? null))()"
        return json.loads(self._call("/execute/sync", script=body, args=[]))

    def resize(self, screen):
        toolbar = self.run("outerHeight - innerHeight")
        self._call("/window/rect", width=screen.width, height=screen.height + toolbar)

    def perform(self, source):
        self._call("/actions", actions=[source])

    def key(self, code, *, down, repeat=False):
        """This driver makes no auto-repeat, so a script sends it."""
        if repeat:
            event = f"new KeyboardEvent('keydown', {{ code: {code!r}, repeat: true }})"
            self.run(f"dispatchEvent({event})")
        else:
            super().key(code, down=down)

    def touch(self, finger, x, y):
        """This driver turns a touch into the mouse, so a script sends a finger's events instead."""
        kind = "pointermove" if finger in self._fingers else "pointerdown"
        self._fingers[finger] = (x, y)
        self._send_touch(kind, finger, x, y)

    def lift(self, finger):
        self._send_touch("pointerup", finger, *self._fingers.pop(finger))

    def screenshot(self):
        """This driver waits for the next paint, so a page that is at rest is made to paint."""
        self.run(f"void (spy.repaint = {_REPAINT})")
        png = base64.b64decode(self._call("/screenshot", "GET"))
        self.run("spy.repaint.cancel()")
        return png

    def bring_to_front(self):
        self._session.switch_to(self._id)

    def close(self):
        self._call("/window", "DELETE")
        self._session.switch_to(self._session.first_window)

    def _send_touch(self, kind, finger, x, y):
        pointer = {"pointerType": "touch", "pointerId": 10 + finger, "clientX": x, "clientY": y}
        event = f"new PointerEvent({kind!r}, {json.dumps(pointer | {'bubbles': True})})"
        self.run(f"(document.elementFromPoint({x}, {y}) ?? document.body).dispatchEvent({event})")

    def _call(self, path, verb="POST", /, **params):
        self._session.switch_to(self._id)
        return self._session.call(path, verb, **params)
