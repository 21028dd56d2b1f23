"""The control actor: it owns the servo bus and the controller, and runs the control loop."""

import gc
import math
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

from actors.body.joints import SERVO_IDS
from actors.robot import command_handlers, control_queries, control_reports
from actors.robot.arbiter import BY_RESTART, CommandRefusedError, MoveRequest
from actors.robot.blackbox import entries
from actors.robot.blackbox.recorder import Recorder
from actors.robot.bus.driver import ServoBus
from actors.robot.bus_data import BusStatus
from actors.robot.calibration_keeper import CalibrationKeeper
from actors.robot.controller import Controller
from actors.robot.controller_state import ControllerState, Decision, Stance, StopSequence
from actors.robot.depth_guard import Clearance
from actors.robot.goals.targets import BallSighting
from actors.robot.order_keeper import OrderKeeper
from actors.robot.policy.command import MODEL_API
from actors.robot.policy.registry import PolicyRegistry
from actors.robot.policy_change import (
    CheckPolicies,
    GetPolicySettings,
    ListSkills,
    PolicyChange,
    UseCheckedPolicies,
)
from actors.robot.rate_keeper import RateKeeper
from actors.robot.report_schedule import ReportSchedule
from actors.runtime.actor import Actor
from actors.runtime.dispatch import handles, serves
from actors.runtime.rpc_messages import Call, Caller, Disconnected
from ducklib.board_probe import wrong_board
from ducklib.rate_limiter import RateLimiter
from protocols import calibration, policy_choice, robot, state
from protocols.actor_messages import Timer
from protocols.base_models import NoParams
from protocols.errors import Code, RpcError
from protocols.health import ImuHealth
from protocols.policy_manifest import CommandSpec, PolicyEntry, PolicyManifest
from protocols.robot_settings import PolicySettings, RobotSettings, SkillSettings
from protocols.services import SOCKET_ROLE
from protocols.standing_orders import OrdersFile

CRASH_LOOP_COUNT = 3
"""After this many crashes in a row, a restarted control actor does not balance by itself."""
_TICKS_PER_STATE_SAVE = 25
_MODELS_USED_AT_START = (
    *(PolicyManifest, PolicyEntry, CommandSpec, SkillSettings, robot.Slot),
    *(policy_choice.ListedSkill, OrdersFile, calibration.CalibrationRecord, ImuHealth),
)
"""pydantic builds a model's validator at its first use, which would delay the first tick."""


class _TickDue(Timer):
    pass


@dataclass(frozen=True)
class _Saved:
    """What the supervisor keeps for the next control actor."""

    controller: ControllerState
    policy: PolicySettings | None
    """None unless the owner has changed the policies since robotd started."""


class ControlActor(Actor[RobotSettings]):
    late_imports = ("onnxruntime",)

    @classmethod
    def prepare(cls) -> None:
        for model in _MODELS_USED_AT_START:
            model.model_rebuild()

    def on_start(self) -> None:
        saved = self.restart_info.saved_state if self.restart_info else None
        saved = saved if isinstance(saved, _Saved) else None
        previous = saved.controller if saved else None
        self._changed_policy = saved.policy if saved else None
        registry = PolicyRegistry(self._changed_policy or self.settings.policy, self.launch.layout)
        self._keeper = OrderKeeper(self, previous.orders if previous else None)
        initial = ControllerState.initial(self.settings, self._keeper.orders)
        initial.runner.mode = registry.settings.mode
        self.controller = Controller(self.settings, registry, initial)
        self._policy_change = PolicyChange(self.controller)
        self._loading: tuple[CheckPolicies, Future[PolicyRegistry]] | None = None
        self._callers_were_cut_off = previous is not None
        """Whether a restart of this actor or of the socket actor has interrupted the drivers."""
        self._stop_stored_this_tick = False
        self._bus = self.open_bus()
        if fault := wrong_board(self.launch.layout, self.settings.board.row):
            self._bus.setup_faults.append(fault)
        self._calibration = CalibrationKeeper(self, self._bus)
        self._reports = ReportSchedule(self.controller, self.settings.update_gate.stall_periods)
        self._reported_status: BusStatus | None = None
        self._saved_for: tuple[Stance, int | None] | None = None
        """The stance and the driver's connection when the state was last saved."""
        self._refusal_limiters = defaultdict[Caller, RateLimiter](lambda: RateLimiter(per_s=1))
        if previous:
            self._warm_start(previous)
        if not self._keeper.first_since_boot:
            # With no saved state, nothing says which callers had been stopped.
            stopped_by = None if previous else BY_RESTART
            initial.arbiter.unknown_callers = MoveRequest(self.now(), stopped_by)
        self._recorder = Recorder(self.controller)
        # A garbage collection that scanned numpy's and onnxruntime's objects would take a tick.
        gc.freeze()
        self._rate = RateKeeper(self.settings.control.hz, self.now())
        self.set_timer(_TickDue(self.now()))

    def open_bus(self) -> ServoBus:
        return ServoBus(self.settings.bus, board=self.settings.board.row)

    def start_loading(self, load: Callable[[], PolicyRegistry]) -> Future[PolicyRegistry]:
        """Files are read in a thread, so that a slow disk delays no tick."""
        loader = ThreadPoolExecutor(max_workers=1)
        loading = loader.submit(load)
        loader.shutdown(wait=False)
        return loading

    def _warm_start(self, previous: ControllerState) -> None:
        """Continue from the saved state of the process that this one replaces."""
        restart = self.restart_info
        assert restart
        deadline = restart.last_alive_at + self.settings.control.resume_within_ms / 1000
        crash_loop = restart.crashes >= CRASH_LOOP_COUNT
        self.controller.warm_start(previous, -math.inf if crash_loop else deadline)

    def on_stop(self) -> None:
        self._apply(entries.StopRequested(self.now()))

    def crash(self, error: BaseException) -> None:
        super().crash(error)
        if hasattr(self, "_recorder"):
            self._send_segment()

    def on_worker_up(self, role: str) -> None:
        if role == SOCKET_ROLE:
            self._report_policies()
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
    def _on_tick_due(self, _: _TickDue) -> None:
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
        self._save_if_due(decision)
        self._report_if_due(decision, now)
        if self._recorder.segment_due:
            self._send_segment()
        if self.controller.finished_stop is StopSequence.REST:
            self._bus.reboot(SERVO_IDS)
        if self._loading or self._policy_change.pending:
            self._change_policies(now)
        if self.controller.finished_stop is StopSequence.SERVICE_STOP:
            self._bus.close()
            self._keeper.finish(self.exit)
            return
        self.set_timer(_TickDue(deadline))
        if self.controller.finished_stop is StopSequence.POWER_OFF:
            self._keeper.ask_for_power_off()

    def _save(self) -> None:
        self.save_state(_Saved(self.controller.state, self._changed_policy))

    def _store_orders(self) -> None:
        if self._keeper.store():
            self._save()

    def _save_if_due(self, decision: Decision) -> None:
        situation = (self.controller.state.stance, decision.holder)
        # The remainder is 1, not 0, so that the periodic save does not add to the work of a tick
        # that also sends an idle report or a black box segment.
        if situation != self._saved_for or self._rate.ticks % _TICKS_PER_STATE_SAVE == 1:
            self._saved_for = situation
            self._save()

    def _report_if_due(self, decision: Decision, now: float) -> None:
        controller = self.controller
        subscribed = state.STATE.name in self.subscribed_events
        due = self._reports.is_due(decision, self._rate.ticks, now, subscribed=subscribed)
        if not (due and self.is_up(SOCKET_ROLE)):
            return
        if controller.state.bus_status is not self._reported_status:
            self._reported_status = controller.state.bus_status
            self.tell(SOCKET_ROLE, control_reports.status_report(controller))
        self.tell(SOCKET_ROLE, control_reports.tick_report(controller, decision, self._rate, now))

    def _send_segment(self) -> None:
        segment = self._recorder.take_segment(self.now())
        if self.is_up(SOCKET_ROLE) and self.settings.black_box.enabled:
            self.tell(SOCKET_ROLE, segment)

    @handles(CheckPolicies)
    def _on_check_policies(self, request: CheckPolicies) -> None:
        if self._loading:
            self.reply(request, "an earlier change is still being read from the disk")
            return
        load = partial(PolicyRegistry, request.settings, self.launch.layout)
        self._loading = (request, self.start_loading(load))

    @handles(UseCheckedPolicies)
    def _on_use_policies(self, request: UseCheckedPolicies) -> None:
        result = self._policy_change.accept()
        self._change_policies(self.now())
        self.reply(request, result)

    @handles(GetPolicySettings)
    def _on_get_policy_settings(self, request: GetPolicySettings) -> None:
        self.reply(request, (self._policy_change.pending or self.controller.registry).settings)

    @handles(ListSkills)
    def _on_list_skills(self, request: ListSkills) -> None:
        self.reply(request, (self._policy_change.pending or self.controller.registry).skills)

    def _change_policies(self, now: float) -> None:
        change = self._policy_change
        if self._loading and self._loading[1].done():
            request, loaded = self._loading
            self._loading = None
            self.reply(request, change.check(loaded.result()))
        if change.pending:
            self._changed_policy = change.pending.settings
        if change.is_due(now):
            self._send_segment()
            change.carry_out()
            self._report_policies()
            self._recorder = Recorder(self.controller)
            self._save()
        elif change.needs_stillness != self.controller.state.holds_still:
            self._apply(entries.HeldStill(now, change.needs_stillness))

    def _report_policies(self) -> None:
        """Tell the socket actor now, and send it the status and the next tick too."""
        self._reported_status = None
        self._reports.make_next_tick_due()
        registry = self.controller.registry
        in_use = control_reports.PoliciesInUse(registry.checksums, registry.settings)
        if self.is_up(SOCKET_ROLE):
            self.tell(SOCKET_ROLE, in_use)

    @handles(Clearance)
    def _on_clearance(self, clearance: Clearance) -> None:
        # A restarted socket actor does not know at first that the guard is armed.
        current = self.controller.state.clearance
        if clearance != current and (clearance.armed or not current.armed):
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
            result = command_handlers.CommandHandlers(self.controller).run(call, now)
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

    @serves(calibration.GET, calibration.SET, calibration.UNDO)
    def _on_calibration_call(self, call: Call[Any]) -> None:
        self._calibration.serve(call)

    @serves(robot.MODE)
    def _mode(self, _: Call[NoParams]) -> robot.Mode:
        return robot.Mode(mode=self.controller.state.runner.mode)

    @serves(robot.POLICIES)
    def _policies(self, _: Call[NoParams]) -> robot.Policies:
        return control_queries.policies(self.controller, self._policy_change)

    @serves(policy_choice.SKILLS)
    def _skills(self, _: Call[NoParams]) -> policy_choice.Skills:
        return control_queries.skills(self.controller)

    @serves(robot.SAFE_TO_RESTART)
    def _safe_to_restart(self, _: Call[NoParams]) -> robot.RestartSafety:
        return control_queries.restart_safety(self.controller, self.now())

    @serves(robot.MODEL_API)
    def _model_api(self, _: Call[NoParams]) -> robot.ModelApi:
        return robot.ModelApi(model_api=MODEL_API)
