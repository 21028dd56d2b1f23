"""robotd's answers that do not depend on the control actor: health, state, sound and depth."""

from functools import partial

from actors.robot import cpu_sensors, halt_latch
from actors.robot.arbiter import CommandRefusedError
from actors.robot.blackbox.recorder import Segment
from actors.robot.blackbox.save_scheduler import SaveScheduler
from actors.robot.control_reports import Cleared, HaltChanged, SlowReport, TickReport
from actors.robot.depth_guard import DepthGuard
from actors.robot.health import Evidence, assess
from actors.robot.loop_log import LoopLog
from actors.robot.sound_player import SoundPlayer
from actors.robot.state_event import state_of
from actors.runtime.handlers import handles, serves
from actors.runtime.inline_handlers import InlineHandlers
from actors.runtime.rpc_messages import Call
from protocols import recording, robot, state, tof
from protocols.callers import Priority
from protocols.errors import Code, RpcError
from protocols.health import Health
from protocols.messages import Message
from protocols.models import NoParams
from protocols.robot_settings import RobotSettings

PROBE_S = 1.0
PROBE_TIMEOUT_S = 3.0
_STARTING = "the control loop is starting"


class _ProbeDue(Message):
    pass


class StatusHandlers(InlineHandlers[RobotSettings]):
    def on_start(self) -> None:
        self._tick: TickReport | None = None
        self._slow: SlowReport | None = None
        self._probe_failure: str | None = _STARTING
        self._probing = False
        self._logbook = LoopLog(self.settings.control.hz)
        self._speaker = SoundPlayer(self.settings.sound)
        self._guard = DepthGuard(self.settings.depth_guard)
        self._archivist = SaveScheduler(self.host)
        self.send_after(PROBE_S, _ProbeDue())
        if self.settings.depth_guard.mode != "off":
            self.host.subscribe(tof.STREAM, NoParams(), self._on_depth)

    def on_worker_up(self, role: str) -> None:
        if role == "control":
            self._send_clearance()
            self._probe()

    def on_worker_down(self, role: str) -> None:
        if role == "control":
            self._tick = self._slow = None
            self._archivist.on_control_down()

    @handles(_ProbeDue)
    def _on_probe_due(self, due: _ProbeDue) -> None:
        self._probe()
        self.send_after(PROBE_S, due)

    def _probe(self) -> None:
        """Call ourselves as a client would: a loop can tick while commands go unanswered."""
        if not self._probing:
            self._probing = True
            self.host.request(robot.MODE, NoParams(), self._on_probed, PROBE_TIMEOUT_S)

    def _on_probed(self, outcome: robot.Mode | RpcError) -> None:
        failed = isinstance(outcome, RpcError)
        self._probing = False
        self._probe_failure = f"commands get no answer: {outcome}" if failed else None

    def _on_depth(self, news: tof.Streaming | tof.DepthFrame | RpcError) -> None:
        self._guard.hear(news)
        self._send_clearance()

    def _send_clearance(self) -> None:
        if self._guard.armed:
            self.tell("control", Cleared(self._guard.clearance))

    @handles(SlowReport)
    def _on_slow_report(self, report: SlowReport) -> None:
        self._slow = report
        self._archivist.policies = report.policy_checksums
        if report.guard_armed:
            self._guard.arm()

    @handles(TickReport)
    def _on_tick_report(self, tick: TickReport) -> None:
        self._tick = tick
        if tick.sample:
            self._guard.track(tick.sample, tick.position[2], tick.at)
        self._logbook.record(tick, self._slow.condition.faults if self._slow else ())
        self._speaker.tend(self.now())
        if self.clients.is_due(state.STATE.name):
            with_load = self.settings.control.publish_velocity_and_load
            if frame := state_of(tick, self.launch.started_at, with_load=with_load):
                self.publish(state.STATE, frame, at=tick.at)

    @handles(HaltChanged)
    def _on_halt_changed(self, change: HaltChanged) -> None:
        halt_latch.save(self.launch.layout, change.halted_by)

    @handles(Segment)
    def _on_footage(self, footage: Segment) -> None:
        self._archivist.add(footage)

    @serves(recording.RECORD)
    def _record(self, call: Call[NoParams]) -> None:
        if not self.settings.black_box.enabled:
            message = "the black box is switched off: see [black_box] in robotd.toml"
            raise RpcError(Code.PREFLIGHT_FAILED, message)
        self._archivist.save(recording.Reason.REQUEST, partial(self.answer, call))

    @serves(robot.HEALTH)
    def _health(self, _: Call[NoParams]) -> Health:
        if self._tick is None or self._slow is None:
            return Health(healthy=False, reason=_STARTING)
        evidence = Evidence(self._tick, self._slow, self._probe_failure, self.now())
        extras = {
            "cpu_temp_c": cpu_sensors.cpu_temp_c(self.launch.layout),
            "cpu_throttle": cpu_sensors.cpu_throttle(self.launch.layout),
            "faults": self._logbook.faults or None,
            "depth_guard": self._guard.status(self.now()),
        }
        return assess(evidence, self.settings).model_copy(update=extras)

    @serves(state.SUBSCRIBE)
    def _subscribe(self, _: Call[state.Subscribe]) -> state.Subscribed:
        if self._slow is None:
            return state.Subscribed(accepted=True, unavailable=_STARTING)
        files = self._slow.policy_files
        return state.Subscribed(
            accepted=True,
            walk=files.get("walk"),
            stand=files.get("stand"),
            sitstand=files.get("sitstand"),
            ground_pick=files.get("ground_pick"),
            unavailable=self._slow.policy_unavailable,
            skills=self._slow.skills,
        )

    @serves(robot.SOUND)
    def _sound(self, call: Call[robot.Sound]) -> robot.CommandResult:
        try:
            self._speaker.play(call.params, self.now())
        except CommandRefusedError as refusal:
            return robot.CommandResult(accepted=False, reason=str(refusal))
        return robot.CommandResult(accepted=True)

    @serves(robot.REMOTE_SESSION)
    def _remote_session(self, _: Call[NoParams]) -> robot.RemoteSession:
        ranks = {peer.rank for peer in self.clients.declared_peers()}
        return robot.RemoteSession(active=Priority.NETWORK in ranks)
