"""The whole of robotd but its socket, on the real bus driver and physics, in virtual time."""

import itertools
import json
import math
from dataclasses import replace

from actors.robot.actor import ControlActor
from actors.robot.blackbox.writer import WriterActor
from actors.robot.bus.driver import ServoBus
from actors.robot.status import StatusHandlers
from actors.runtime.actor import Actor
from actors.runtime.handlers import handles
from actors.runtime.inline_handlers import InlineTimer
from actors.runtime.rpc_messages import (
    Answer,
    Call,
    Disconnected,
    Publish,
    Reply,
    Request,
    SubscribedEvents,
)
from actors.runtime.system import Launch, Worker
from actors.systems import SYSTEMS
from ducksim import policies
from ducksim.bus.emulator import EmulatedBus
from ducksim.physics import TICK_S, Physics
from ducksim.world.world import SimulatedRobot
from protocols import state, table
from protocols.errors import RpcError
from protocols.robot_settings import RobotSettings
from protocols.services import Layout
from protocols.world import Injection
from tests.support.bus import MemoryLine
from tests.support.callers import caller
from tests.support.virtual_system import VirtualSystem


class WiredControl(ControlActor):
    """`line` and `boot_s` are set by the one Lockstep that is running."""

    line = None
    boot_s = 0.0

    def open_hardware(self):
        self._booted_at = self.now() + self.boot_s
        return ServoBus(self.settings.bus, self.line)

    def send_after(self, delay_s, message):
        super().send_after(max(delay_s, self._booted_at - self.now()), message)


class InlineWriter(WriterActor):
    def on_start(self):
        """It shares the test's process, whose priority must stay as it is."""


class VirtualSocket(Actor):
    """Hosts the real desk, and routes calls as the socket actor would."""

    def on_start(self):
        self.answers, self.events, self.requests = {}, [], []
        self._probes, self._numbers = {}, itertools.count()
        self.desk = StatusHandlers(self)
        self.desk.on_start()

    def on_worker_up(self, role):
        self.tell(role, SubscribedEvents(self.desk.subscribed_events))
        self.desk.on_worker_up(role)

    def on_worker_down(self, role):
        self.desk.on_worker_down(role)

    def dispatch(self, message):
        return super().dispatch(message) or self.desk.dispatch(message)

    def is_due(self, event):
        return True

    def peers(self):
        return []

    def listen_to_state(self, on):
        audience = SubscribedEvents(frozenset({state.STATE.name} if on else ()))
        self.desk.dispatch(audience)
        self.tell("control", audience)

    def route(self, method, params, who, *, notification=False):
        ticket = None if notification else next(self._numbers)
        call = Call(method, params, who, self.now(), ticket)
        if method in self.desk.methods():
            self.desk.dispatch(call)
        else:
            self.tell("control", call)
        return ticket

    @handles(Answer)
    def on_answer(self, answer):
        if answer.ticket in self._probes:
            self.desk.dispatch(Reply(self._probes.pop(answer.ticket), answer.outcome))
        else:
            self.answers[answer.ticket] = answer.outcome

    @handles(Request)
    def on_request(self, request):
        if request.method.startswith("robot."):
            self._probes[self.route(request.method, request.params, caller())] = request.ticket
        else:
            self.requests.append(request.method)

    @handles(Publish)
    def on_publish(self, publish):
        self.events.append(publish)

    @handles(InlineTimer)
    def on_desk_timer(self, timer):
        self.desk.dispatch(timer.message)


class VirtualRobot:
    """A duck that is held and limp at first. `settings` are tables of robotd.toml."""

    def __init__(self, root, seed=0, **settings):
        settings["policy"] = {"folder": str(policies.FOLDER), **settings.get("policy", {})}
        settings.setdefault("black_box", {"enabled": False})  # Saving takes longer than a fall.
        self.settings = RobotSettings.model_validate_json(json.dumps(settings))
        self.layout = Layout(root)
        self.physics = Physics()
        self.body = self.physics.ducks["duck-1"]
        self.robot = SimulatedRobot(self.body, EmulatedBus(seed))
        self.body.hold()
        self.robot.sense()
        self.me = caller()
        self.start_robotd()

    def start_robotd(self):
        WiredControl.line = MemoryLine(self.robot.bus, lambda: self.physics.time)
        WiredControl.boot_s = 0.0
        workers = (
            Worker("socket", f"{__name__}.VirtualSocket"),
            Worker("scribe", f"{__name__}.InlineScribe", on_demand=True),
            Worker("control", f"{__name__}.WiredControl"),
        )
        row = replace(SYSTEMS["robotd"], workers=workers)
        self.system = VirtualSystem(Launch(row, self.layout, self.settings))
        self.socket = self.system.actor("socket")
        self.socket.listen_to_state(True)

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

    def call(self, method, by=None, **params):
        checked = table.METHODS[method].decode_params(params)
        ticket = self.socket.route(method, checked, by or self.me)
        self.system.advance(0)
        outcome = self.socket.answers.pop(ticket)
        if isinstance(outcome, RpcError):
            raise outcome
        return json.loads(outcome)

    def notify(self, method, by=None, **params):
        checked = table.METHODS[method].decode_params(params)
        self.socket.route(method, checked, by or self.me, notification=True)

    def hang_up(self, who):
        self.system.tell("control", Disconnected(who))

    def inject(self, kind, **details):
        injection = json.dumps({"fault": {"kind": kind, **details}})
        self.robot.bus.inject(Injection.model_validate_json(injection).fault)

    def kill_control(self, boot_s):
        WiredControl.boot_s = boot_s
        self.system.kill(self.system.actor("control").pid)

    def events(self, name):
        return [json.loads(each.params) for each in self.socket.events if each.event == name]

    @property
    def state(self):
        latest = next(e for e in reversed(self.socket.events) if e.event == state.STATE.name)
        return json.loads(latest.params)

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
