"""Adds to ducksim's VirtualRobot what tests need: several callers, events and process faults."""

import json
import math

from actors.runtime.dispatch import handles
from actors.runtime.rpc_messages import ServiceRequest
from ducklib.files import replace_file
from ducksim.launcher.power_switch import clear_runtime_files
from ducksim.physics import TICK_S
from ducksim.virtual import robot, workers
from ducksim.virtual.client import VirtualClient
from protocols import state, table
from protocols.errors import RpcError
from protocols.services import ROBOTD
from protocols.system import Countdown
from protocols.world import Injection
from tests.support.bus import ObservedPort
from tests.support.callers import caller
from tests.support.virtual_system import VirtualSystem


class VirtualControl(workers.VirtualControl):
    """It first ticks `boot_s` after it starts."""

    boot_s = 0.0

    def on_start(self):
        self._booted_at = self.now() + self.boot_s
        super().on_start()

    def send_after(self, delay_s, message):
        super().send_after(max(delay_s, self._booted_at - self.now()), message)


class VirtualSocket(workers.VirtualSocket):
    """Calls to other services go into `requests` and `streams`, and configd answers."""

    configd_is_down = False

    def on_start(self):
        self.requests = []
        self.streams = {}
        super().on_start()

    def request(self, method, params, on_reply, timeout_s=None):
        if method.service != ROBOTD:
            self.requests.append(method.name)
        super().request(method, params, on_reply, timeout_s)

    def subscribe(self, method, params, on_event, peer=None):
        self.streams[method.name] = on_event

    def unsubscribe(self, method):
        del self.streams[method.name]

    @handles(ServiceRequest)
    def on_service_request(self, request):
        self.requests.append(request.method)
        if self.configd_is_down:
            super().on_service_request(request)
        else:
            self.reply(request, Countdown(in_seconds=0))
            self.on_power_off()

    def on_power_off(self):
        """A test may replace this."""


class VirtualRobot(robot.VirtualRobot):
    """It subscribes to `robot.state`, and keeps every event."""

    port_class = ObservedPort
    system_class = VirtualSystem
    socket_class = VirtualSocket
    control_class = VirtualControl

    def __init__(self, root, seed=0, **settings):
        self.me = caller()
        super().__init__(root, seed, **settings)

    def start_robotd(self):
        VirtualControl.boot_s = 0.0
        super().start_robotd()

    def reboot(self):
        clear_runtime_files(self.layout)
        self.start_robotd()

    def connect(self):
        self.socket = self.system.actor("socket")
        self._clients = {}
        self._events = []
        self._subscriber = VirtualClient(self.socket, on_event=self._events.append)
        self._subscriber.send("robot.subscribe", {}, lambda _: None)

    def disconnect_all(self):
        for client in (self._subscriber, *self._clients.values()):
            client.session.close()

    def _client(self, who):
        if who not in self._clients:
            self._clients[who] = VirtualClient(self.socket, who.peer, self._events.append)
        return self._clients[who]

    def stand(self):
        self.run(0.1)
        assert self.call("robot.enable", on=True)["accepted"]
        self.until(lambda: self.state["policy"] == "walk")
        self.body.release()
        self.run(1)
        return self

    def with_settings_file(self):
        """A change of policies starts from the files, which a virtual robot otherwise lacks."""
        settings = f'policy.folder = "{self.settings.policy.folder}"'
        replace_file(self.layout.base_settings, settings.encode())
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
        return [event.params for event in self._events if event.method == name]

    @property
    def state(self):
        return next(e.params for e in reversed(self._events) if e.method == state.STATE.name)

    @property
    def limits(self):
        return self.state["move"].get("limited_by", [])

    @property
    def health(self):
        return self.call("robot.health")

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
