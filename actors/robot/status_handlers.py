"""The handlers in robotd's socket actor: health, state, orders, black box and depth guard.

They work from the control actor's reports, so they keep answering while it is hung or dead.
"""

from functools import partial
from typing import Any

from actors.robot import robot_model
from actors.robot.ball_feed import BallFeed
from actors.robot.behaviour_gate import BehaviourGate
from actors.robot.blackbox.recorder import Segment
from actors.robot.blackbox.save_scheduler import SaveScheduler
from actors.robot.control_reports import PoliciesInUse, StatusReport, TickReport
from actors.robot.depth_feed import DepthCheckDue, DepthFeed
from actors.robot.health import STARTING, assess
from actors.robot.loop_log import LoopLog
from actors.robot.order_relay import CONTROL_ROLE, OrderRelay, RelayDue
from actors.robot.settings import LoadedSettings
from actors.robot.state_event import state_of
from actors.runtime.dispatch import handles, serves
from actors.runtime.inline_handlers import InlineHandlers
from actors.runtime.rpc_messages import Call
from ducklib import cpu_sensors
from protocols import behaviour_permit, recording, robot, state, table
from protocols.base_models import NoParams
from protocols.errors import Code, RpcError
from protocols.health import Health
from protocols.via_and_priority import Priority

PROBE_INTERVAL_S = 1.0
PROBE_TIMEOUT_S = 3.0


class StatusHandlers(InlineHandlers[LoadedSettings]):
    def on_start(self) -> None:
        self._tick: TickReport | None = None
        self._status: StatusReport | None = None
        self._probe_error: str | None = STARTING
        self._probing = False
        self._probed_at = self.now()
        self._loop_log = LoopLog(self.settings.control.hz)
        self._depth = DepthFeed(self)
        self._black_box = SaveScheduler(self.host)
        self._ball_feed = BallFeed(self)
        self._behaviours = BehaviourGate(self.launch.layout)
        self._order_relay = OrderRelay(self)

    def on_worker_up(self, role: str) -> None:
        if role == CONTROL_ROLE:
            self._order_relay.on_control_up()
            self._depth.send_clearance()
            self._probe()

    def on_worker_down(self, role: str) -> None:
        if role == CONTROL_ROLE:
            self._tick = None
            self._status = None
            self._ball_feed.close()
            self._black_box.on_control_down()

    @serves(robot.STOP, robot.HALT, robot.RELAX, robot.SHUTDOWN)
    def _on_order(self, call: Call[NoParams]) -> None:
        self._order_relay.submit(call)
        self._behaviours.on_order(call, self.now())

    def before_call(self, call: Call[Any]) -> None:
        starts_motion = table.METHODS[call.method].starts_motion
        if starts_motion:
            self._depth.on_motion()
        if call.method == robot.REBOOT_MOTORS.name:  # It relaxes the robot too.
            self._behaviours.on_order(call, self.now())
        elif starts_motion and (name := call.caller.peer.behaviour):
            self._behaviours.check(name, self.now())

    @serves(behaviour_permit.PERMIT)
    def _permit(self, call: Call[behaviour_permit.Permit]) -> behaviour_permit.Conditions:
        self._behaviours.renew(call.params, self.now())
        free = self._tick is not None and _is_free(self._tick)
        return behaviour_permit.Conditions(stop=self._behaviours.stop, free=free)

    @handles(RelayDue)
    def _on_relay_due(self, _: RelayDue) -> None:
        self._order_relay.on_timer()

    def _probe(self) -> None:
        """Call robotd as a client would, to detect a loop that ticks but answers no command."""
        if not self._probing:
            self._probing = True
            self._probed_at = self.now()
            self.host.request(robot.MODE, NoParams(), self._on_probe_reply, PROBE_TIMEOUT_S)

    def _on_probe_reply(self, outcome: robot.Mode | RpcError) -> None:
        failed = isinstance(outcome, RpcError)
        self._probing = False
        self._probe_error = f"commands get no answer: {outcome}" if failed else None

    @handles(DepthCheckDue)
    def _on_depth_check_due(self, _: DepthCheckDue) -> None:
        if self._tick and (self._tick.busy or (self._tick.goal and not self._tick.goal.cause)):
            self._depth.on_motion()
        self._depth.on_timer()

    @handles(StatusReport)
    def _on_status_report(self, status: StatusReport) -> None:
        self._status = status
        if status.guard_armed:
            self._depth.guard.arm()

    @handles(PoliciesInUse)
    def _on_policies(self, policies: PoliciesInUse) -> None:
        self._black_box.set_policies(policies.checksums, policies.settings)

    @handles(TickReport)
    def _on_tick_report(self, tick: TickReport) -> None:
        self._tick = tick
        if self.now() - self._probed_at >= PROBE_INTERVAL_S:
            self._probe()
        if tick.sample:
            self._depth.guard.add_pose(tick.sample, tick.position[2], tick.at)
        self._ball_feed.on_tick(tick)
        self._loop_log.record(tick, self._status.bus_status.faults if self._status else ())
        if self.clients.is_due(state.STATE.name):
            with_load = self.settings.control.publish_velocity_and_load
            if event := state_of(tick, self.launch.started_at, with_load=with_load):
                self.publish(state.STATE, event, at=tick.at)

    @handles(Segment)
    def _on_segment(self, segment: Segment) -> None:
        self._black_box.add(segment)

    @serves(recording.RECORD)
    def _record(self, call: Call[NoParams]) -> None:
        if not self.settings.black_box.enabled:
            message = "the black box is switched off: see [black_box] in robotd.toml"
            raise RpcError(Code.PREFLIGHT_FAILED, message)
        self._black_box.save(recording.Reason.REQUEST, partial(self.answer, call))

    @serves(robot.HEALTH)
    def _health(self, _: Call[NoParams]) -> Health:
        if self._tick is None or self._status is None:
            return Health(healthy=False, reason=STARTING)
        health = assess(self._tick, self._status, self._probe_error, self.settings, self.now())
        details = {
            "cpu_temp_c": cpu_sensors.cpu_temp_c(self.launch.layout),
            "cpu_throttle": cpu_sensors.cpu_throttle(self.launch.layout),
            "faults": self._loop_log.faults or None,
            "depth_guard": self._depth.status(),
            "warnings": self.settings.warnings or None,
        }
        return health.model_copy(update=details)

    @serves(state.SUBSCRIBE)
    def _subscribe(self, _: Call[state.Subscribe]) -> state.Subscribed:
        if self._status is None:
            return state.Subscribed(accepted=True, unavailable=STARTING)
        files = self._status.policy_files
        return state.Subscribed(
            accepted=True,
            walk=files.get("walk"),
            stand=files.get("stand"),
            sitstand=files.get("sitstand"),
            ground_pick=files.get("ground_pick"),
            unavailable=self._status.why_no_policy,
            skills=self._status.skills,
        )

    @serves(state.MODEL)
    def _model(self, _: Call[NoParams]) -> state.RobotModel:
        return robot_model.describe()

    @serves(robot.REMOTE_SESSION)
    def _remote_session(self, _: Call[NoParams]) -> robot.RemoteSession:
        priorities = {peer.rank for peer in self.clients.declared_peers()}
        return robot.RemoteSession(active=Priority.NETWORK in priorities)


def _is_free(tick: TickReport) -> bool:
    is_down = tick.activity == "held" or tick.limp or tick.fallen
    return not (is_down or tick.busy or tick.halted_by or tick.holder or tick.head_holder)
