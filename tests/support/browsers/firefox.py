"""The system's Firefox, driven by WebDriver BiDi, which needs no separate driver."""

import base64
import contextlib
import itertools
import json
import os

from websockets.sync.client import connect

from tests.support.browsers.webdriver import DOWN, UP, Input, move_to, process_in
from tests.support.remote import TIMEOUT_S
from tests.support.waiting import require_program, wait_for

PORT = 9222
PREFERENCES = {
    # Nothing may call the outside.
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "browser.newtabpage.enabled": False,
    "browser.region.network.url": "",
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "media.peerconnection.ice.obfuscate_host_addresses": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "toolkit.telemetry.enabled": False,
    # The simulator offers WebRTC only on loopback.
    "media.peerconnection.ice.loopback": True,
    "media.navigator.permission.disabled": True,
    "media.navigator.streams.fake": True,
    # Fewer processes start sooner.
    "dom.ipc.processPrelaunch.enabled": False,
    "fission.autostart": False,
    "dom.ipc.processCount": 1,
    "layout.frame_rate": 15,
}


@contextlib.contextmanager
def launch(network, home):
    """FIREFOX may name another program than Debian's, such as an older version."""
    program = require_program(os.environ.get("FIREFOX", "firefox-esr"))
    lines = (f'user_pref("{name}", {json.dumps(value)});' for name, value in PREFERENCES.items())
    (home / "user.js").write_text("\n".join(lines))
    flags = ("--headless", "--no-remote", "--profile", home, f"--remote-debugging-port={PORT}")
    variables = {"MOZ_CRASHREPORTER_DISABLE": "1", "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}
    with process_in(network, home, program, *flags, "about:blank", **variables):
        wait_for((home / "WebDriverBiDiServer.json").exists, "Firefox to listen")
        url = f"ws://127.0.0.1:{PORT}/session"
        with connect(url, sock=network.connect(PORT), max_size=None, ping_interval=None) as socket:
            session = _Session(socket)
            session.call("session.new", capabilities={})
            yield lambda script: Page(session, script)


class _Session:
    def __init__(self, socket):
        self._socket = socket
        self._ids = itertools.count()

    def call(self, method, /, **params):
        self._socket.send(json.dumps({"id": next(self._ids), "method": method, "params": params}))
        answer = json.loads(self._socket.recv(TIMEOUT_S))
        assert "error" not in answer, answer
        return answer["result"]


class Page(Input):
    def __init__(self, session, script):
        self._session = session
        self._id = session.call("browsingContext.create", type="tab")["context"]
        self._fingers = set()
        function = f"() => {{ {script} }}"
        session.call("script.addPreloadScript", functionDeclaration=function, contexts=[self._id])

    def go(self, url):
        self._call("browsingContext.navigate", url=url, wait="complete")

    def run(self, script):
        outcome = self._session.call(
            "script.evaluate",
            expression=f"(async () => JSON.stringify((await ({script})) ?? null))()",
            target={"context": self._id},
            awaitPromise=True,
        )
        assert outcome["type"] == "success", outcome
        return json.loads(outcome["result"]["value"])

    def resize(self, screen):
        size = {"width": screen.width, "height": screen.height}
        self._call("browsingContext.setViewport", viewport=size)

    def perform(self, source):
        self._call("input.performActions", actions=[source])

    def touch(self, finger, x, y):
        press = [] if finger in self._fingers else [DOWN]
        self._fingers.add(finger)
        self.point(f"finger {finger}", "touch", move_to(x, y), *press)

    def lift(self, finger):
        self._fingers.remove(finger)
        self.point(f"finger {finger}", "touch", UP)

    def screenshot(self):
        return base64.b64decode(self._call("browsingContext.captureScreenshot")["data"])

    def bring_to_front(self):
        self._call("browsingContext.activate")

    def close(self):
        self._call("browsingContext.close")

    def _call(self, method, /, **params):
        return self._session.call(method, context=self._id, **params)
