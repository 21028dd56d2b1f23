"""The control actor: it owns the servo bus and the controller, and runs the control loop."""

import gc
import math
from collections import defaultdict
from functools import partial
from typing import Any

from actors.body.joints import SERVO_IDS
from actors.robot import command_handlers, control_reports
from actors.robot.arbiter import BY_RESTART, BodyPart, CommandRefusedError, MoveRequest
from actors.robot.blackbox import entries
from actors.robot.blackbox.recorder import Recorder
from actors.robot.bus.driver import ServoBus
from actors.robot.bus_data import BusStatus
from actors.robot.controller import Controller
from actors.robot.controller_state import ControllerState, Decision, Stance, StopSequence
from actors.robot.depth_guard import Clearance
from actors.robot.goals.targets import BallSighting
from actors.robot.order_keeper import OrderKeeper
from actors.robot.policy.command import MODEL_API
from actors.robot.policy.registry import PolicyRegistry
from actors.robot.rate_keeper import RateKeeper
from actors.runtime.actor import Actor
from actors.runtime.dispatch import handles, serves
from actors.runtime.rpc_messages import Call, Caller, Disconnected
from ducklib.rate_limiter import RateLimiter
from protocols import robot, state
from protocols.actor_messages import Message
from protocols.base_models import NoParams
from protocols.errors import Code, RpcError
from protocols.robot_settings import RobotSettings
from protocols.services import SOCKET_ROLE

CRASH_LOOP_COUNT = 3
"""After this many crashes in a row, a restarted control actor does not balance by itself."""
_TICKS_PER_IDLE_REPORT = 5
_TICKS_PER_STATE_SAVE = 25


class _TickDue(Message):
    pass


class ControlActor(Actor[RobotSettings]):
    late_imports = ("onnxruntime",)

    def on_start(self) -> None:
        registry = PolicyRegistry(self.settings.policy, self.launch.layout)
        saved = self.restart_info.saved_state if self.restart_info else None
        previous = saved if isinstance(saved, ControllerState) else None
        self._keeper = OrderKeeper(self, previous.orders if previous else None)
        initial = ControllerState.initial(self.settings, self._keeper.orders)
        self.controller = Controller(self.settings, registry, initial)
        self._commands = command_handlers.CommandHandlers(self.controller)
        self._callers_were_cut_off = previous is not None
        """Whether a restart of this actor or of the socket actor has interrupted the drivers."""
        self._stop_stored_this_tick = False
        self._bus = self.open_bus()
        self._reported_status: BusStatus | None = None
        self._saved_for: tuple[Stance, int | None] | None = None
        """The stance and the driver's connection when the state was last saved."""
        self._refusal_limiters = defaultdict[Caller, RateLimiter](lambda: RateLimiter(per_s=1))
        self._warm_start()
        if not self._keeper.first_since_boot:
            # With no saved state, nothing says which callers had been stopped.
            stopped_by = None if previous else BY_RESTART
            initial.arbiter.unknown_callers = MoveRequest(self.now(), stopped_by)
        self._recorder = Recorder(self.controller)
        # A garbage collection that scanned numpy's and onnxruntime's objects would take a tick.
        gc.freeze()
        self._rate = RateKeeper(self.settings.control.hz, self.now())
        self.send_after(0, _TickDue())

    def open_bus(self) -> ServoBus:
        return ServoBus(self.settings.bus)

    def _warm_start(self) -> None:
        """If this process replaces one that died, continue from that one's saved state."""
        restart = self.restart_info
        if not (restart and isinstance(restart.saved_state, ControllerState)):
            return
        deadline = restart.last_alive_at + self.settings.control.resume_within_ms / 1000
        crash_loop = restart.crashes >= CRASH_LOOP_COUNT
        self.controller.warm_start(restart.saved_state, -math.inf if crash_loop else deadline)

    def on_stop(self) -> None:
        self._apply(entries.StopRequested(self.now()))

    def crash(self, error: BaseException) -> None:
        super().crash(error)
        if hasattr(self, "_recorder"):
            self._send_segment()

    def on_worker_up(self, role: str) -> None:
        self._reported_status = None
        if role == SOCKET_ROLE and self._callers_were_cut_off:
            self._apply(entries.CallerLeft(self.now(), None))

    def on_worker_down(self, role: str) -> None:
        if role == SOCKET_ROLE:
            self._apply(entries.CallerLeft(self.now(), None))
            self._callers_were_cut_off = True
            self._refusal_limiters.clear()

    def _apply(self, change: entries.Change) -> None:
        self._recorder.add(change)
        entries.apply(change, self.controller)

    @handles(_TickDue)
    def _on_tick_due(self, due: _TickDue) -> None:
        began_at = self.now()
        sample = self._bus.read(began_at)
        now = self.now()
        if (status := self._bus.status) is not self.controller.state.bus_status:
            self._apply(entries.BusStatusChanged(now, status))
        decision = None
        try:
            decision = self.controller.tick(sample, now)
        finally:  # A tick that raises is recorded too, so that a replay can reproduce the crash.
            self._recorder.add_tick(now, sample, decision)
        if decision.drive:
            self._bus.write(decision.drive, now)
        deadline = self._rate.next_deadline(began_at, self.now())
        self._stop_stored_this_tick = False
        self._store_orders()
        self._report(decision, now)
        if self._recorder.segment_due:
            self._send_segment()
        if self.controller.finished_stop is StopSequence.SERVICE_STOP:
            self._bus.close()
            self._keeper.finish(self.exit)
            return
        self.send_after(deadline - self.now(), due)
        if self.controller.finished_stop is StopSequence.POWER_OFF:
            self._keeper.ask_for_power_off()

    def _store_orders(self) -> None:
        if self._keeper.store():
            self.save_state(self.controller.state)

    def _report(self, decision: Decision, now: float) -> None:
        controller = self.controller
        situation = (controller.state.stance, decision.holder)
        # The remainder is 1, not 0, so that the periodic save does not add to the work of a tick
        # that also sends an idle report or a black box segment.
        if situation != self._saved_for or self._rate.ticks % _TICKS_PER_STATE_SAVE == 1:
            self._saved_for = situation
            self.save_state(controller.state)
        if not self.is_up(SOCKET_ROLE):
            return
        if controller.state.bus_status is not self._reported_status:
            self._reported_status = controller.state.bus_status
            self.tell(SOCKET_ROLE, control_reports.status_report(controller))
        needs_poses = controller.is_guarded(now) or controller.state.goals.running is not None
        every_tick = needs_poses or state.STATE.name in self.subscribed_events
        if every_tick or self._rate.ticks % _TICKS_PER_IDLE_REPORT == 0:
            report = control_reports.tick_report(controller, decision, self._rate, now)
            self.tell(SOCKET_ROLE, report)

    def _send_segment(self) -> None:
        segment = self._recorder.take_segment(self.now())
        if self.is_up(SOCKET_ROLE) and self.settings.black_box.enabled:
            self.tell(SOCKET_ROLE, segment)

    @handles(Clearance)
    def _on_clearance(self, clearance: Clearance) -> None:
        self._apply(entries.ClearanceChanged(self.now(), clearance))

    @handles(BallSighting)
    def _on_sighting(self, sighting: BallSighting) -> None:
        self._apply(entries.BallSeen(self.now(), sighting))

    @handles(Disconnected)
    def _on_disconnected(self, message: Disconnected) -> None:
        self._apply(entries.CallerLeft(self.now(), message.caller))
        self._refusal_limiters.pop(message.caller, None)

    @serves(*command_handlers.HANDLERS)
    def _on_command(self, call: Call[Any]) -> None:
        now = self.now()
        refusal = None
        try:
            result = self._commands.run(call, now)
        except CommandRefusedError as error:
            refusal = str(error)
            self.answer(call, self._refuse(call, error))
            return
        finally:
            self._recorder.add_command(now, call, refusal)
        if call.method == robot.REBOOT_MOTORS.name:
            self._bus.reboot(call.params.ids or SERVO_IDS)
        # Of a flood of stops, each tick stores the first at once, and the rest at its end.
        if not (call.method == robot.STOP.name and self._stop_stored_this_tick):
            self._store_orders()
        self._stop_stored_this_tick |= call.method == robot.STOP.name
        if isinstance(result, robot.CommandResult):
            self._keeper.when_kept(call.method, result, partial(self.answer, call))
        else:
            self.answer(call, result)

    def _refuse(
        self, call: Call[Any], refusal: CommandRefusedError
    ) -> robot.CommandResult | RpcError:
        if call.method == robot.LOOK.name:  # `robot.look` has no `accepted` field in its result.
            return RpcError(Code.BUSY, str(refusal), refusal.cause)
        # A notification gets no answer, so its sender learns of the refusal from an event.
        if call.request_id is None and self._refusal_limiters[call.caller].allow(self.now()):
            holder = state.Driver.of(refusal.holder)
            event = robot.Refused(
                method=call.method, reason=str(refusal), holder=holder, cause=refusal.cause
            )
            self.publish(robot.REFUSED, event, to=call.caller)
        return refusal.as_result()

    @serves(robot.MODE)
    def _mode(self, _: Call[NoParams]) -> robot.Mode:
        return robot.Mode(mode=self.controller.state.runner.mode)

    @serves(robot.POLICIES)
    def _policies(self, _: Call[NoParams]) -> robot.Policies:
        controller = self.controller
        return robot.Policies(
            mode=controller.state.runner.mode,
            enabled=controller.state.motion.enabled,
            slots=controller.registry.slots,
            skills=controller.registry.skills,
            homed=controller.state.motion.homed,
            sitting=controller.motion.seated,
            twist_limits=controller.filter.twist_ranges,
            not_loaded=controller.registry.not_loaded or None,
        )

    @serves(robot.SAFE_TO_RESTART)
    def _safe_to_restart(self, _: Call[NoParams]) -> robot.RestartSafety:
        controller = self.controller
        holder = controller.arbiter.holder(BodyPart.LEGS, self.now())
        moving = f"the robot is moving ({controller.motion.activity})"
        # A skill outlasts its lease. robotd sits before it restarts, so a behaviour need not stop.
        last_lease = controller.state.arbiter.leases.get(BodyPart.LEGS)
        safe = not controller.moving or bool(last_lease and last_lease.holder.peer.behaviour)
        return robot.RestartSafety(
            safe=safe,
            reason=None if safe else moving,
            holder=state.Driver.of(holder.peer) if holder else None,
        )

    @serves(robot.MODEL_API)
    def _model_api(self, _: Call[NoParams]) -> robot.ModelApi:
        return robot.ModelApi(model_api=MODEL_API)
