"""The simulator's physics actor, which serves `world.*`.

It also carries bytes between the World and each duck's servo port, a pseudo-terminal (pty).
"""

from functools import partial

from actors.runtime.actor import Actor
from actors.runtime.dispatch import handles, serves
from actors.runtime.rpc_messages import Call
from ducksim.bus.wire import Wire
from ducksim.shared_clock import map_world_time
from ducksim.world.lockstep_scheduler import TIMER_PERIOD_S
from ducksim.world.servo_pty import ServoPty
from ducksim.world.settings import WorldSettings, servo_port
from protocols import world
from protocols.actor_messages import Timer
from protocols.base_models import Empty, NoParams
from protocols.errors import Code, RpcError
from protocols.services import Layout


class _TimerDue(Timer):
    pass


class _ReplyArrives(Timer):
    duck: str
    reply: bytes


class PhysicsActor(Actor[WorldSettings]):
    def on_start(self) -> None:
        from ducksim.world.world import World  # Imported late, as it loads MuJoCo.

        self._world = World(self.settings)
        self._shared_time = map_world_time(self.launch.layout.root)
        self._time_at_start_s = self._shared_time[0]
        self._ports: dict[str, ServoPty] = {}
        self._wires = {name: Wire() for name in self._world.robots}
        for name in self._world.robots:
            self._plug(name)
        self.set_timer(_TimerDue(self.now()))

    def on_stop(self) -> None:
        for name in list(self._ports):
            self._unplug(name)
        self.exit()

    @handles(_TimerDue)
    def _on_timer(self, timer: _TimerDue) -> None:
        self._world.on_timer()
        self._serve_buses()
        due_at = timer.at + TIMER_PERIOD_S
        if due_at < self.now():  # The timer is late: skip the periods that it missed.
            due_at = self.now() + TIMER_PERIOD_S
        self.set_timer(_TimerDue(due_at))

    def _on_bytes(self, name: str) -> None:
        port = self._ports[name]
        request = port.read()
        if self._world.keeps_real_time:
            self._wires[name].carry(len(request), port.baud, self.now())
        self._world.receive(name, request, port.baud)
        self._serve_buses()

    def _serve_buses(self) -> None:
        now = self.now()
        for name, reply in self._world.replies(now):
            if self._world.keeps_real_time:
                arrives_at = self._wires[name].carry(len(reply), self._world.robots[name].baud, now)
                self.set_timer(_ReplyArrives(arrives_at, name, reply))
            else:
                self._on_reply_arrives(_ReplyArrives(now, name, reply))
        self._shared_time[0] = self._time_at_start_s + self._world.physics.time

    @handles(_ReplyArrives)
    def _on_reply_arrives(self, arrival: _ReplyArrives) -> None:
        if port := self._ports.get(arrival.duck):
            port.write(arrival.reply)

    def _plug(self, name: str) -> None:
        if name not in self._ports:
            self._ports[name] = ServoPty(servo_port(Layout(self.launch.layout.root / name)))
            self.watch(self._ports[name].fd, partial(self._on_bytes, name))

    def _unplug(self, name: str) -> None:
        if port := self._ports.pop(name, None):
            self.unwatch(port.fd)
            port.close()

    @serves(world.STATE)
    def _state(self, _: Call[NoParams]) -> world.WorldState:
        return self._world.state()

    @serves(world.SCENE)
    def _scene(self, _: Call[NoParams]) -> world.Scene:
        return self._world.scene()

    @serves(world.GEOMETRY)
    def _geometry(self, _: Call[NoParams]) -> world.Geometry:
        return self._world.geometry

    @serves(world.RESET)
    def _reset(self, _: Call[NoParams]) -> Empty:
        self._world.reset()
        for name in self._world.robots:
            self._plug(name)
        return Empty()

    @serves(world.STAND_UP)
    def _stand_up(self, call: Call[world.Which]) -> Empty:
        self._world.stand_up(call.params.duck)
        return Empty()

    @serves(world.HOLD_POSE)
    def _hold_pose(self, call: Call[world.HeldPose]) -> Empty:
        self._world.hold_pose(call.params)
        return Empty()

    @serves(world.RELEASE)
    def _release(self, call: Call[world.Which]) -> Empty:
        self._world.robot(call.params.duck).body.release()
        return Empty()

    @serves(world.CLEAR)
    def _clear(self, call: Call[world.Which]) -> Empty:
        self._world.robot(call.params.duck).bus.clear()
        self._plug(call.params.duck)
        return Empty()

    @serves(world.PLACE_DUCK)
    def _place_duck(self, call: Call[world.Placement]) -> Empty:
        self._world.place_duck(call.params)
        return Empty()

    @serves(world.PLACE_BALL)
    def _place_ball(self, call: Call[world.BallPlacement]) -> Empty:
        self._world.place_ball(call.params)
        return Empty()

    @serves(world.SHOVE)
    def _shove(self, call: Call[world.Shove]) -> Empty:
        body = self._world.robot(call.params.duck).body
        if body.held:
            raise RpcError(Code.BUSY, f"{call.params.duck} is held until its policy drives")
        body.shove(call.params.vx, call.params.vy)
        return Empty()

    @serves(world.INJECT)
    def _inject(self, call: Call[world.Injection]) -> Empty:
        bus = self._world.robot(call.params.duck).bus
        if isinstance(call.params.fault, world.Unplugged):
            self._unplug(call.params.duck)
            return Empty()
        try:
            bus.inject(call.params.fault)
        except ValueError as error:
            raise RpcError(Code.INVALID_PARAMS, str(error)) from None
        return Empty()

    @serves(world.SET_PATIENCE)
    def _set_timeout(self, call: Call[world.BusTimeout]) -> Empty:
        self._world.scheduler.timeout_s = call.params.seconds
        return Empty()

    @serves(world.KEEP_REAL_TIME)
    def _keep_real_time(self, _: Call[NoParams]) -> Empty:
        self._world.keep_real_time(self.now())
        return Empty()

    @serves(world.HEAR)
    def _record_sound(self, call: Call[world.Noise]) -> Empty:
        self._world.record_sound(call.params)
        return Empty()

    @serves(world.SOUNDS)
    def _sounds(self, _: Call[NoParams]) -> world.Sounds:
        return world.Sounds(sounds=tuple(self._world.sounds))
