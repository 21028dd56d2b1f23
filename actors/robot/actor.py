"""The control actor: it owns the servo bus, and ticks."""

import gc
import logging
from typing import Any

from actors.body.joints import SERVO_IDS
from actors.robot import command_handlers, halt_latch
from actors.robot.arbiter import CommandRefusedError
from actors.robot.blackbox.entries import Guarded, Left, Stopping
from actors.robot.blackbox.recorder import Recorder
from actors.robot.bus.driver import ServoBus
from actors.robot.control_reports import Cleared, HaltChanged, slow_report, tick_report
from actors.robot.controller import Controller, Memento, StopSequence
from actors.robot.hardware import BusStatus, Hardware
from actors.robot.policy.command import MODEL_API
from actors.robot.rate_keeper import RateKeeper
from actors.runtime.actor import Actor
from actors.runtime.handlers import handles, serves
from actors.runtime.rpc_messages import Call, Caller, Disconnected
from protocols import robot, state, system
from protocols.errors import Code, RpcError
from protocols.messages import Message
from protocols.models import NoParams
from protocols.robot_settings import RobotSettings
from protocols.services import SOCKET_ROLE

CRASH_LOOP = 3
REFUSAL_EVENT_S = 1.0
_UNWATCHED_REPORT_TICKS = 5
_MEMENTO_TICKS = 25

log = logging.getLogger(__name__)


class _Tick(Message):
    pass


class ControlActor(Actor[RobotSettings]):
    late_imports = (
        "actors.robot.policy.runner",
        "actors.robot.policy.registry",
        "onnxruntime",
    )

    def on_start(self) -> None:
        from actors.robot.policy.registry import PolicyRegistry
        from actors.robot.policy.runner import PolicyRunner

        settings, layout = self.settings, self.launch.layout
        repertoire = PolicyRegistry(settings.policy, layout)
        performer = PolicyRunner(repertoire, settings.policy, settings.control.hz)
        self.controller = Controller(settings, repertoire, performer, halt_latch.load(layout))
        self._hardware = self.open_hardware()
        self._reported: BusStatus | None = None
        self._remembered: tuple[bool, bool] | None = None
        self._refused_at: dict[Caller, float] = {}
        if self.restart_info and isinstance(self.restart_info.saved_state, Memento):
            steady = self.restart_info.crashes < CRASH_LOOP
            grace_s = settings.control.resume_within_ms / 1000 if steady else -1.0
            self.controller.inherit(
                self.restart_info.saved_state, self.restart_info.last_alive_at + grace_s
            )
        self._recorder = Recorder(self.controller)
        gc.freeze()  # A full collection over numpy's and onnxruntime's objects would cost a tick.
        self._metronome = RateKeeper(settings.control.hz, self.now())
        self.send_after(0, _Tick())

    def open_hardware(self) -> Hardware:
        return ServoBus(self.settings.bus)

    def on_stop(self) -> None:
        self._recorder.apply(Stopping(self.now()))

    def crash(self, error: BaseException) -> None:
        super().crash(error)
        if hasattr(self, "_recorder"):
            self._send_footage()

    def on_worker_up(self, role: str) -> None:
        self._reported = None

    def on_worker_down(self, role: str) -> None:
        if role == SOCKET_ROLE:
            self._recorder.apply(Left(self.now(), None))
            self._refused_at.clear()

    @handles(_Tick)
    def _on_tick(self, tick: _Tick) -> None:
        began_at = self.now()
        sample = self._hardware.read(began_at)
        now = self.now()
        if drive := self._recorder.tick(sample, self._hardware.condition, now):
            self._hardware.write(drive, now)
        deadline = self._metronome.next_deadline(began_at, self.now())
        self._report(now)
        if self._recorder.due:
            self._send_footage()
        self.send_after(deadline - self.now(), tick)
        match self.controller.take_ended():
            case StopSequence.SERVICE_STOP:
                self._hardware.close()
                self.exit()
            case StopSequence.POWER_OFF:
                self.request(system.POWER_OFF, NoParams(), self._on_power_off)

    def _report(self, now: float) -> None:
        controller, ticks = self.controller, self._metronome.ticks
        memento = controller.memento
        stance = (memento.balancing, memento.seated)
        # Until the bus is up, the predecessor's memento is still the one that counts.
        if controller.sample and (stance != self._remembered or ticks % _MEMENTO_TICKS == 0):
            self._remembered = stance
            self.save_state(memento)
        if SOCKET_ROLE not in self.workers:
            return
        if controller.condition is not self._reported:
            self._reported = controller.condition
            self.tell(SOCKET_ROLE, slow_report(controller))
        watched = state.STATE.name in self.subscribed_events or controller.is_guarded(now)
        if watched or ticks % _UNWATCHED_REPORT_TICKS == 0:
            self.tell(SOCKET_ROLE, tick_report(controller, self._metronome, now))

    def _send_footage(self) -> None:
        footage = self._recorder.cut(self.now())
        if SOCKET_ROLE in self.workers and self.settings.black_box.enabled:
            self.tell(SOCKET_ROLE, footage)

    @handles(Cleared)
    def _on_cleared(self, cleared: Cleared) -> None:
        self._recorder.apply(Guarded(self.now(), cleared.clearance))

    def _on_power_off(self, outcome: object) -> None:
        if isinstance(outcome, RpcError):
            log.error("torque is off, but the board is still on: switch it off (%s)", outcome)

    @serves(*command_handlers.HANDLERS)
    def _on_intent(self, call: Call[Any]) -> robot.CommandResult | robot.Gaze:
        authority = self.controller.authority
        halted_by = authority.halted_by
        try:
            result = self._recorder.intend(call, self.now())
        except CommandRefusedError as refusal:
            return self._refuse(call, refusal)
        if authority.halted_by != halted_by:
            # The desk writes this down before it passes on the answer, which follows it.
            self.tell(SOCKET_ROLE, HaltChanged(authority.halted_by))
        if call.method == robot.REBOOT_MOTORS.name:
            self._hardware.reboot(call.params.ids or SERVO_IDS)
        return result

    def _refuse(self, call: Call[Any], refusal: CommandRefusedError) -> robot.CommandResult:
        if call.method == robot.LOOK.name:  # Its result has no room for a refusal.
            raise RpcError(Code.BUSY, str(refusal))
        told_at = self._refused_at.get(call.caller)
        if call.request_id is None and (told_at is None or self.now() - told_at >= REFUSAL_EVENT_S):
            self._refused_at[call.caller] = self.now()
            holder = state.Driver.of(refusal.holder)
            event = robot.Refused(method=call.method, reason=str(refusal), holder=holder)
            self.publish(robot.REFUSED, event, to=call.caller)
        return robot.CommandResult(accepted=False, reason=str(refusal))

    @handles(Disconnected)
    def _on_hangup(self, hangup: Disconnected) -> None:
        self._recorder.apply(Left(self.now(), hangup.caller))
        self._refused_at.pop(hangup.caller, None)

    @serves(robot.MODE)
    def _mode(self, _: Call[NoParams]) -> robot.Mode:
        return robot.Mode(mode=self.controller.posture.performer.mode)

    @serves(robot.POLICIES)
    def _policies(self, _: Call[NoParams]) -> robot.Policies:
        posture, repertoire = self.controller.posture, self.controller.repertoire
        return robot.Policies(
            mode=posture.performer.mode,
            enabled=posture.enabled,
            slots=repertoire.slots,
            skills=repertoire.skills,
            homed=posture.homed,
            sitting=posture.seated,
        )

    @serves(robot.SAFE_TO_RESTART)
    def _safe_to_restart(self, _: Call[NoParams]) -> robot.RestartSafety:
        return command_handlers.restart_safety(self.controller)

    @serves(robot.MODEL_API)
    def _model_api(self, _: Call[NoParams]) -> robot.ModelApi:
        return robot.ModelApi(model_api=MODEL_API)
