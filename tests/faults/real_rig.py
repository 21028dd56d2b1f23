"""A simulated duck's real processes, with their state folder on a real ext4 disk. It needs root."""

import asyncio
import contextlib
import queue
import time

import psutil
from paho.mqtt.client import CallbackAPIVersion, Client

from ducksim.ble_radio import phone_socket
from protocols.services import CONFIGD, FLOCKD, PADD, ROBOTD
from protocols.system import WELL_KNOWN_PIN
from tests.chaos.robot import eventually, ignoring_down_services
from tests.faults.links import Link, SocketLink
from tests.support.gamepad import Gamepad
from tests.support.remote import agent
from tests.support.webrtc_client import viewer

SERVICES = ("robotd", "configd", "mediad", "btd", "flockd", "padd")
_GATEWAYS = {
    "websocket": "mediad",
    "webrtc": "mediad",
    "ble": "btd",
    "mqtt": "flockd",
    "gamepad": "padd",
}
_STEP_S = 0.02


class NetworkLink(Link):
    """A WebSocket or a WebRTC data channel."""

    def __init__(self, loop, opening):
        super().__init__()
        self._loop = loop
        self._stack = contextlib.AsyncExitStack()
        self._client = loop.run_until_complete(self._stack.enter_async_context(opening))
        self._rpc = getattr(self._client, "control", self._client)
        self._outbox = asyncio.Queue()
        self._writer = loop.create_task(self._write_all())

    def write(self, line):
        self._outbox.put_nowait(line)

    def pump(self):
        for message in self._rpc.unsolicited:
            if "id" in message:
                self.answers[message["id"]] = message
        self._rpc.unsolicited.clear()
        self.closed |= self._client.socket.closed

    def close(self):
        super().close()
        self._writer.cancel()
        self._loop.run_until_complete(self._stack.aclose())

    async def _write_all(self):
        with contextlib.suppress(Exception):  # The connection has ended, as `pump` will see.
            while True:
                await self._rpc.send_text(await self._outbox.get())


class MqttLink(Link):
    def __init__(self, port, topic):
        super().__init__()
        self._topic = topic
        self._received = queue.SimpleQueue()
        self._client = Client(CallbackAPIVersion.VERSION2)
        self._client.max_inflight_messages = 0
        self._client.on_subscribe = lambda *_: self._received.put(None)
        self._client.on_message = lambda _client, _data, each: self._received.put(each.payload)
        self._client.connect("127.0.0.1", port)
        self._client.subscribe(f"{topic}/response", 1)
        self._client.loop_start()
        self._received.get(timeout=60)

    def write(self, line):
        self._client.publish(f"{self._topic}/request", line, 1)

    def pump(self):
        while not self._received.empty():
            self.take(self._received.get())

    def close(self):
        super().close()
        self._client.disconnect()
        self._client.loop_stop()


class GamepadLink(Link):
    """Its only call is a shutdown, which Select makes when it is held."""

    def __init__(self, duck):
        super().__init__()
        self._pad = Gamepad(duck.layout())
        with duck.connect(PADD) as padd:
            eventually(lambda: "reason" not in padd.call("pad.input"), "padd to see the gamepad")

    def write(self, line):
        with ignoring_down_services():
            self._pad.set(BTN_SELECT=1)

    def close(self):
        super().close()
        self._pad.unplug()


class RealRig:
    promptly_s = 3.0
    """Long enough for a busy machine. A benchmark judges the speed."""
    patience_s = 60.0

    def __init__(self, duck, disk):
        self._duck = duck
        self._disk = disk
        self._loop = asyncio.new_event_loop()
        self._frozen = []
        self.socket_path = duck.socket(ROBOTD)
        duck.wait_for_ports()
        self._token = duck.token("drive")

    def close(self):
        self.repair()
        self._loop.close()

    def recover(self):
        """Undo the last case: afterwards the duck stands, and every gateway answers."""
        duck = self._duck
        self.repair()
        self.clear_bus()
        eventually(lambda: duck.make_movable() and duck.stand_again(), "the duck to stand again")
        eventually(lambda: duck.call("net.status", CONFIGD), "configd")
        eventually(lambda: duck.call_over_ble("robot.health"), "btd")
        eventually(lambda: duck.call("pad.input", PADD), "padd")
        eventually(lambda: duck.call("flock.status", FLOCKD)["connected"], "flockd")
        eventually(lambda: duck.get("/session", self._token).status == 200, "mediad")
        self._truth = duck.truth()

    @property
    def now(self):
        return time.monotonic()

    @property
    def has_torque(self):
        return self._truth["torque"]

    @property
    def standing(self):
        return self._truth["upright"] and self._truth["position"][2] > 0.1

    @property
    def powered_off(self):
        return self._duck.powered_off

    @property
    def halt_is_on_disk(self):
        return self._duck.halt_is_on_disk

    def connect(self, transport):
        duck = self._duck
        match transport:
            case "unix":
                return SocketLink(self.socket_path)
            case "websocket":
                return NetworkLink(self._loop, agent(duck.port, self._token))
            case "webrtc":
                opening = viewer(duck.signalling_port, self._token, media=False)
                return NetworkLink(self._loop, opening)
            case "mqtt":
                return MqttLink(int(duck.broker().cmdline()[-1]), "quackd/sim/rpc/duck-1")
            case "gamepad":
                return GamepadLink(duck)
        return eventually(self._log_in_by_phone, "a phone's session")

    def _log_in_by_phone(self):
        link = SocketLink(phone_socket(self._duck.layout()))
        request_id = link.call("system.authenticate", pin=WELL_KNOWN_PIN)
        eventually(lambda: link.pump() or link.answers or link.closed, "an answer to the PIN")
        return link if "result" in link.answers.get(request_id, {}) else link.close()

    def step(self, pump):
        pump()
        self._loop.run_until_complete(asyncio.sleep(_STEP_S))
        pump()
        self._truth = self._duck.truth()

    def inject(self, kind, **details):
        self._duck.inject(kind, **details)

    def clear_bus(self):
        self._duck.clear()

    def break_disk(self, how):
        disk = self._disk
        {"full": disk.fill, "read-only": disk.make_read_only, "stalled": disk.stall}[how]()

    def kill(self, target, transport):
        for process in self._processes(target, transport):
            with ignoring_down_services():
                process.kill()

    def freeze(self, target, transport):
        for process in self._processes(target, transport):
            with ignoring_down_services():
                process.suspend()
                self._frozen.append(process)

    def repair(self):
        """End the faults of processes and of the disk."""
        self._disk.repair()
        while self._frozen:
            with ignoring_down_services():
                self._frozen.pop().resume()

    def _processes(self, target, transport):
        """None if an earlier fault has already ended them."""
        daemon = {"gateway": _GATEWAYS.get(transport), "configd": "configd"}.get(target, "robotd")
        with ignoring_down_services(), contextlib.suppress(IndexError):
            if target in ("control", "socket", "io"):
                return [psutil.Process(self._duck.pid(target))]
            if daemon:
                return self._duck.processes(daemon)[: 1 if target == "supervisor" else None]
        return []
