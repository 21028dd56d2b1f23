"""Runs all of robotd except its unix socket in virtual time, on the simulator's physics."""

import itertools
import json
import math
from dataclasses import replace

from actors.robot import halt_latch
from actors.robot.actor import ControlActor
from actors.robot.blackbox.writer import WriterActor
from actors.robot.bus.driver import ServoBus
from actors.robot.sound_and_latch_worker import IoActor
from actors.runtime.base_actor import BaseActor
from actors.runtime.dispatch import handles
from actors.runtime.launch_context import Launch
from actors.runtime.rpc_messages import ServiceRequest
from ducksim import policies
from ducksim.bus.emulator import EmulatedBus
from ducksim.launcher.power_switch import clear_runtime_files
from ducksim.physics import TICK_S, Physics
from ducksim.world.world import SimulatedRobot
from protocols import rpc, state, table
from protocols.access import Account
from protocols.errors import Code, RpcError, UnreachableError
from protocols.robot_settings import RobotSettings
from protocols.services import ROBOTD, Layout, Worker
from protocols.system import Countdown
from protocols.world import Injection
from tests.support.bus import InMemoryPort
from tests.support.callers import caller
from tests.support.virtual_system import VirtualSystem
from transports.rpc.session import PeerChannel
from transports.unix.call_router import SocketServer


class VirtualControl(ControlActor):
    """The control actor on an in-memory serial line. It first ticks `boot_s` after it starts.

    The most recently started VirtualRobot sets both attributes.
    """

    line = None
    boot_s = 0.0

    def on_start(self):
        self._booted_at = self.now() + self.boot_s
        super().on_start()

    def open_bus(self):
        return ServoBus(self.settings.bus, self.line)

    def send_after(self, delay_s, message):
        super().send_after(max(delay_s, self._booted_at - self.now()), message)


class InlineIo(IoActor):
    """The I/O worker without its event loop and thread, which cannot run in virtual time."""

    _receive = BaseActor._receive

    def on_start(self):
        self.loop.close()
        super().on_start()

    def _on_save_halt(self, request):
        self.reply(request, halt_latch.write(self.launch.layout, request.halted_by))


class InlineWriter(WriterActor):
    def on_start(self):
        """It runs in the test's process, so it must not lower that process's priority."""


class VirtualSocket(SocketServer):
    """The real socket server. Calls to other services only go into `requests` and `streams`."""

    configd_is_down = False

    def on_start(self):
        self.requests = []
        self.streams = {}
        self._own_client = None
        super().on_start()

    def request(self, method, params, on_reply, timeout_s=None):
        if method.service != ROBOTD:
            self.requests.append(method.name)
            return
        self._own_client = self._own_client or VirtualClient(self)
        self._own_client.send(method.name, {}, on_reply)

    def subscribe(self, method, params, on_event):
        self.streams[method.name] = on_event

    @handles(ServiceRequest)
    def on_service_request(self, request):
        self.requests.append(request.method)
        if self.configd_is_down:
            self.reply(request, UnreachableError(Code.INTERNAL, "configd is down"))
        else:
            self.reply(request, Countdown(in_seconds=0))
            self.on_power_off()

    def on_power_off(self):
        """A test may replace this."""


class VirtualClient(PeerChannel):
    """One connection to a VirtualSocket. Events go into `events`, as `(name, params)`."""

    def __init__(self, socket, peer=None, events=None):
        self._events = events
        self._on_reply = {}
        self._ids = itertools.count()
        account = Account(1, 1000, "tester", frozenset(), frozenset(), privileged=True)
        self.session = socket.open_session(account, self)
        if peer:
            self.send("peer.declare", peer.model_dump(), lambda _: None)

    def send(self, method, params, on_reply=None):
        request_id = next(self._ids) if on_reply else None
        if on_reply:
            self._on_reply[request_id] = on_reply
        self.session.feed(rpc.request_line(request_id, method, json.dumps(params).encode()))

    def write(self, line):
        message = rpc.parse_reply(line)
        if isinstance(message, rpc.Request):
            self._events.append((message.method, message.params))
        else:
            self._on_reply.pop(message.id)(message.error or message.result)


class VirtualRobot:
    """It starts with torque off, held upright. `settings` are tables of robotd.toml."""

    def __init__(self, root, seed=0, **settings):
        settings["policy"] = {"folder": str(policies.FOLDER), **settings.get("policy", {})}
        settings.setdefault("black_box", {"enabled": False})  # Saving a file is slow.
        self.settings = RobotSettings.model_validate_json(json.dumps(settings))
        self.layout = Layout(root)
        self.physics = Physics()
        self.body = self.physics.ducks["duck-1"]
        self.robot = SimulatedRobot(self.body, EmulatedBus(seed))
        self.body.hold()
        self.robot.sense()
        self.me = caller()
        self.line = InMemoryPort(self.robot.bus, lambda: self.physics.time)
        self.start_robotd()

    def start_robotd(self):
        VirtualControl.line = self.line
        VirtualControl.boot_s = 0.0
        workers = (
            Worker("socket", f"{__name__}.VirtualSocket"),
            Worker("io", f"{__name__}.InlineIo"),
            Worker("writer", f"{__name__}.InlineWriter", on_demand=True),
            Worker("control", f"{__name__}.VirtualControl"),
        )
        service = replace(ROBOTD, workers=workers)
        self.system = VirtualSystem(Launch(service, self.layout, self.settings), self.physics.time)
        self.connect()

    def reboot(self):
        clear_runtime_files(self.layout)
        self.start_robotd()

    def connect(self):
        """Call it again after the socket actor has been restarted."""
        self.socket = self.system.actor("socket")
        self._clients = {}
        self._events = []
        self._subscriber = VirtualClient(self.socket, events=self._events)
        self._subscriber.send("robot.subscribe", {}, lambda _: None)

    def disconnect_all(self):
        for client in (self._subscriber, *self._clients.values()):
            client.session.close()

    def _client(self, who):
        if who not in self._clients:
            self._clients[who] = VirtualClient(self.socket, who.peer, self._events)
        return self._clients[who]

    @property
    def controller(self):
        return self.system.actor("control").controller

    def stand(self):
        self.run(0.1)
        assert self.call("robot.enable", on=True)["accepted"]
        self.until(lambda: self.state["policy"] == "walk")
        self.body.release()
        self.run(1)
        return self

    def start_call(self, method, by=None, **params):
        """Returns a list, to which the result or the RpcError is added when it arrives."""
        outcomes = []
        self._client(by or self.me).send(method, params, outcomes.append)
        self.system.advance(0)
        return outcomes

    def call(self, method, by=None, **params):
        (outcome,) = self.start_call(method, by, **params)
        if isinstance(outcome, RpcError):
            raise outcome
        return outcome

    def notify(self, method, by=None, **params):
        table.METHODS[method].decode_params(params)  # The server would silently drop bad params.
        self._client(by or self.me).send(method, params)

    def disconnect(self, who):
        self._clients.pop(who).session.close()

    def inject(self, kind, **details):
        injection = json.dumps({"fault": {"kind": kind, **details}})
        self.robot.bus.inject(Injection.model_validate_json(injection).fault)

    def kill_control(self, boot_s):
        VirtualControl.boot_s = boot_s
        self.system.kill(self.system.actor("control").pid)

    def events(self, name):
        return [params for event, params in self._events if event == name]

    @property
    def state(self):
        return next(p for event, p in reversed(self._events) if event == state.STATE.name)

    @property
    def limits(self):
        return self.state["move"].get("limited_by", [])

    @property
    def health(self):
        return self.call("robot.health")

    def run(self, seconds):
        for _ in range(round(seconds / TICK_S)):
            self.system.advance(TICK_S)
            self.robot.actuate()
            self.physics.step()
            self.robot.sense()

    def until(self, condition, within_s=30):
        for _ in range(round(within_s / TICK_S)):
            self.run(TICK_S)
            if condition():
                return
        raise AssertionError(f"not within {within_s} s: {self.state}")

    def drive(self, seconds, by=None, **twist):
        """Repeat a twist at 10 Hz, and return the distance between start and end."""
        start = self.body.position
        for _ in range(round(seconds * 10)):
            self.notify("robot.move", by, **twist)
            self.run(0.1)
        return math.dist(start[:2], self.body.position[:2])

    @property
    def standing(self):
        return self.body.gravity[2] < -0.95 and self.body.position[2] > 0.1

    @property
    def seated(self):
        return self.body.upright and self.body.position[2] < 0.07
