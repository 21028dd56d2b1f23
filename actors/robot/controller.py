"""The control logic of one tick, from a bus sample to servo targets. It has no I/O and no clock."""

import math
from dataclasses import replace

from actors.body.odometry import Odometer
from actors.body.planar_geometry import PlanarPose, Point
from actors.robot.arbiter import (
    BY_BUS_GAP,
    BY_FALL,
    BY_LIMIT,
    BodyPart,
    CommandArbiter,
    CommandRefusedError,
)
from actors.robot.bus_data import BRIDGED_READS, BusSample
from actors.robot.command_filter import CommandFilter
from actors.robot.controller_state import ControllerState, Decision, StopSequence
from actors.robot.depth_guard import STANDBY, UNGUARDED
from actors.robot.goals.driver import GoalDriver
from actors.robot.motion_state_machine import RAMP_S, MotionState, MotionStateMachine
from actors.robot.policy.registry import PolicyRegistry
from actors.robot.policy.runner import PolicyRunner
from actors.robot.thermal_and_battery import (
    BatteryMonitor,
    ThermalLevel,
    ThermalMonitor,
)
from protocols.base_models import Vector
from protocols.policy_slots import GAITS
from protocols.robot import Refusal
from protocols.robot_settings import RobotSettings
from protocols.session import Peer
from protocols.standing_orders import StandingOrders
from protocols.state import Limit
from protocols.via_and_priority import Priority

RECOVERABLE_GAP_S = 1.5
"""If the bus is silent for longer than this, the robot must be enabled again."""
POLICY_RESET_GAP_S = 0.2
"""If the policy has not run for longer than this, its history is out of date and is cleared."""
SIT_DOWN_TIMEOUT_S = 8.0
"""After this long a service stop goes ahead, and a power-off ramps to the rest pose."""
CUT_TORQUE_TIMEOUT_S = SIT_DOWN_TIMEOUT_S + RAMP_S + RECOVERABLE_GAP_S
POWER_OFF_TIMEOUT_S = CUT_TORQUE_TIMEOUT_S + 1.0
"""After this long the board powers off, even if some servo has not reported its torque off."""


class Controller:
    """Runs the parts of the control logic, each of which updates its own field of `state`.

    To continue from an earlier controller, pass the result of its `snapshot()` as `state`.
    """

    def __init__(
        self,
        settings: RobotSettings,
        registry: PolicyRegistry,
        state: ControllerState | None = None,
    ) -> None:
        state = state or ControllerState.initial(settings, StandingOrders())
        self.state = state
        self.registry = registry
        self.arbiter = CommandArbiter(state.arbiter, state.orders)
        self.finished_stop: StopSequence | None = None
        """The stop sequence that was complete at the last tick, or None."""
        self._settings = settings
        self._thermal = ThermalMonitor(settings.safety, state.thermal)
        self._battery = BatteryMonitor(state.battery)
        self._odometer = Odometer(state.odometer)
        self._build_parts()

    def _build_parts(self) -> None:
        """Build the parts that depend on the policies or on the mode. Their state is kept."""
        state = self.state
        settings = self._settings.model_copy(update={"policy": self.registry.settings})
        hz = settings.control.hz
        mode = state.runner.mode
        get_up_s = settings.safety.limp_fall_standup_ms / 1000
        self.filter = CommandFilter(settings, self.registry.envelopes[mode], state.filter, mode)
        self.goals = GoalDriver(state.goals, self.arbiter, self.filter, hz)
        self.runner = PolicyRunner(self.registry, hz, state.runner, get_up_s)
        self.motion = MotionStateMachine(settings, self.runner, state.motion)

    def set_mode(self, mode: str) -> None:
        self.runner.store_recurrent_state()
        self.state.runner.mode = mode
        self._build_parts()

    def use_policies(self, registry: PolicyRegistry, *, same_network: bool) -> None:
        """`same_network` says that the running network is unchanged, and so keeps its memory."""
        runner = self.state.runner
        self.runner.store_recurrent_state()
        if not same_network or (runner.recurrent_state or ("",))[0] not in (*GAITS, "sit"):
            runner.recurrent_state = None
        if self.state.motion.current is not MotionState.POLICY:
            runner.queue.clear()  # A fall or a disable may have left part of a skill.
            runner.underway = False
            runner.recurrent_state = None
        if registry.settings.mode != self.registry.settings.mode or not registry.has_mode(
            runner.mode
        ):
            runner.mode = registry.settings.mode
        self.registry = registry
        self._build_parts()

    def snapshot(self) -> ControllerState:
        """Bring `state.runner.recurrent_state` up to date, and return `state` itself."""
        self.runner.store_recurrent_state()
        return self.state

    @property
    def bus_silent(self) -> bool:
        return self.state.sample is None or self.state.lost_reads > BRIDGED_READS

    @property
    def bus_lost(self) -> bool:
        return self.state.lost_reads > RECOVERABLE_GAP_S * self._settings.control.hz

    @property
    def too_hot(self) -> bool:
        return self.state.thermal.level is ThermalLevel.SIT

    @property
    def must_sit(self) -> bool:
        return self.too_hot or self.state.battery.empty

    @property
    def moving(self) -> bool:
        active = self.motion.in_motion or any(self.state.filter.output.twist)
        return active and not self.motion.falls.fallen

    @property
    def pose(self) -> PlanarPose:
        odometer = self.state.odometer
        return PlanarPose(Point(*odometer.position[:2]), odometer.yaw)

    def is_guarded(self, now: float) -> bool:
        """Whether the depth guard is active, and a goal, a skill or a remote driver walks."""
        holder = self.arbiter.holder(BodyPart.LEGS, now)
        remote = holder is not None and Priority.APP.outranks(holder.peer.rank)
        unattended = self.state.goals.running is not None or self.motion.skill_twist is not None
        return (remote or unattended) and self.state.clearance != UNGUARDED

    def twist_limits(self, twist: Vector, now: float) -> tuple[str, ...]:
        """The limits that reduce this twist, if the holder of the legs asks for it now."""
        hot = self.state.thermal.level is ThermalLevel.SLOW
        _, limits = self.filter.limit(twist, hot=hot, max_vx=self._max_vx(now))
        if self.filter.is_too_slow(twist, hot=hot, max_vx=self._max_vx(now)):
            limits.add(Limit.DEAD_BAND)
        return tuple(sorted(map(str, limits)))

    def why_unable_to_move(self) -> CommandRefusedError | None:
        state = self.state
        if state.stop and self.finished_stop is None:
            return CommandRefusedError(Refusal.SHUTTING_DOWN, "the robot is sitting down to stop")
        if state.battery.empty:
            return CommandRefusedError(Refusal.BATTERY_EMPTY, "the battery is empty: charge it")
        if state.stop:
            reason = (
                'the robot is powering off: if it stays on for 30 s, run "robotctl robot resume"'
            )
            return CommandRefusedError(Refusal.SHUTTING_DOWN, reason)
        if self.too_hot:
            reason = 'a servo is too hot: let it cool, and watch "robotctl health"'
            return CommandRefusedError(Refusal.TOO_HOT, reason)
        if fault := state.bus_status.disabling_fault:
            return CommandRefusedError(Refusal.HARDWARE_FAULT, str(fault))
        if self.bus_silent:
            reason = "the servo bus is not answering yet: try again"
            return CommandRefusedError(Refusal.HARDWARE_FAULT, reason)
        return None

    def why_not_enabled(self) -> CommandRefusedError | None:
        if (refusal := self.why_unable_to_move()) or self.state.motion.enabled:
            return refusal
        advice = 'run "robotctl robot enable"'
        if self.motion.falls.fallen:
            return CommandRefusedError(Refusal.FALLEN, f"the robot has fallen: {advice}")
        return CommandRefusedError(Refusal.NOT_ENABLED, f"the robot is not enabled: {advice}")

    def why_not_standing(self) -> CommandRefusedError | None:
        if (refusal := self.why_not_enabled()) or not self.motion.seated:
            return refusal
        reason = 'the robot is seated: run "robotctl robot do sit_toggle"'
        return CommandRefusedError(Refusal.SEATED, reason)

    def why_no_policy(self) -> str | None:
        if self.registry.why_no_gait or self.state.sample is None:
            return self.registry.why_no_gait
        return self.registry.imu_mismatch(self.state.bus_status.imu_model)

    def warm_start(self, previous: ControllerState, deadline: float) -> None:
        """Continue from a controller that crashed. Balance only if the bus is up by `deadline`."""
        state = self.state
        state.odometer.position = previous.odometer.position
        state.odometer.yaw = previous.odometer.yaw
        if self.registry.has_mode(previous.runner.mode):
            self.set_mode(previous.runner.mode)
        state.arbiter.requests = previous.arbiter.requests
        state.inherited_sample = previous.sample or previous.inherited_sample
        state.thermal.level = previous.thermal.level
        vars(state.battery).update(vars(previous.battery))
        if previous.stop is StopSequence.REST:
            self.begin_stop(StopSequence.REST, previous.stop_began_at)
        state.warm_start = (previous.stance, deadline)

    def begin_stop(self, sequence: StopSequence, now: float) -> None:
        """Start to sit down. `finished_stop` is set once that is done or has timed out."""
        if self.state.stop in (None, StopSequence.REST):
            self.state.stop_began_at = now
        if self.state.stop is not StopSequence.SERVICE_STOP:
            self.state.stop = sequence

    def stop_drivers(self, by: Peer, cause: Refusal = Refusal.STOPPED) -> None:
        self.goals.end(cause, f"{'halted' if cause is Refusal.HALTED else 'stopped'} by {by}", by)
        self.filter.stop()
        self.runner.cancel_twist()
        self.arbiter.stop(by)

    def check_goal(self, now: float) -> None:
        """End the running goal, if it may not go on."""
        self.goals.end_if_abandoned(now)
        goal = self.state.goals.running
        if goal and (refusal := self.why_not_standing()):
            self.goals.end(refusal.cause, str(refusal))
            self.arbiter.note_twist(goal.owner, now, BY_LIMIT)

    def tick(self, sample: BusSample | None, now: float) -> Decision:
        """`sample` is None if this tick's read failed."""
        state = self.state
        self._track_bus(sample, now)
        self._update_monitors(now)
        self._take_safety_actions(now)
        holder = self.arbiter.holder(BodyPart.LEGS, now)
        limits = self._condition_limits()
        if limits - {Limit.THERMAL, Limit.LIMP_FALL} or self.must_sit:
            self.motion.stay_down()
            self.runner.cancel_twist()
        frozen = not self._can_walk(limits)
        hot = state.thermal.level is ThermalLevel.SLOW
        max_vx = self._max_vx(now)
        if state.goals.running:
            self.check_goal(now)
            if state.sample:
                self.goals.track(self.pose, state.sample.positions, now)
            goal_waits = frozen or state.clearance == STANDBY
            if self.goals.step(now, frozen=goal_waits, hot=hot, max_vx=max_vx):
                limits.add(Limit.DEPTH)
        limits |= self.filter.update(now, holder, frozen=frozen, hot=hot, max_vx=max_vx)
        command = state.filter.output
        if (skill_twist := self.motion.skill_twist) is not None:
            allowed, cut_by = self.filter.limit(skill_twist, hot=hot, max_vx=max_vx)
            command = replace(command, twist=allowed)
            limits |= cut_by
        # A ramp needs no readings, so it also runs on a bus that only takes writes.
        ramping_blind = self.bus_lost and state.motion.current is MotionState.RESTING
        if state.sample and (ramping_blind or not self.bus_silent):
            limits |= self.motion.step(
                state.sample, command, state.filter.mouth, state.battery.volts
            )
            state.last_step_at = now
        if self.motion.is_down:
            self.stop_drivers(BY_FALL, Refusal.FALLEN)
        return Decision(
            holder.connection if holder else None,
            self.motion.falls.fallen,
            self.motion.activity,
            tuple(sorted(map(str, limits))),
            state.filter.setpoint.twist,
            command,
            self.motion.drive,
            state.odometer.position,
            state.odometer.yaw,
        )

    def _max_vx(self, now: float) -> float:
        return self.state.clearance.at(now) if self.is_guarded(now) else math.inf

    def _track_bus(self, sample: BusSample | None, now: float) -> None:
        state = self.state
        if sample is None:
            state.lost_reads += 1
            if state.lost_reads == BRIDGED_READS + 1:
                self.stop_drivers(BY_BUS_GAP, Refusal.HARDWARE_FAULT)
            if state.sample is None and self.bus_lost:
                state.sample = state.inherited_sample
            return
        policy_paused = now - state.last_step_at > POLICY_RESET_GAP_S
        if state.warm_start:
            stance, deadline = state.warm_start
            state.warm_start = None
            upright = sample.gravity[2] <= self._settings.safety.fall_gravity_z
            if stance.balancing and now <= deadline and upright and not self.registry.why_no_gait:
                self.motion.balance(sample, seated=stance.seated)
                if stance.sitting_down:
                    self.runner.finish_sitting()
        elif self.bus_lost:
            self.motion.reset()  # The servos may have lost power, and the robot may have moved.
        elif state.motion.current is MotionState.POLICY and policy_paused:
            self.runner.reset(sample)
        state.sample = sample
        state.inherited_sample = None
        state.lost_reads = 0
        self._odometer.update(sample.positions, sample.quat)

    def _update_monitors(self, now: float) -> None:
        state = self.state
        status = state.bus_status
        never_read = status.volts is None and state.battery.volts is None
        if now < state.monitors_due_at or never_read:
            return
        state.monitors_due_at = now + 1.0
        self._battery.update(status.volts)
        if state.battery.must_power_off and self._settings.safety.battery_empty_shutdown:
            state.orders.power_off = True
        if status.temps_c:
            self._thermal.update(status.temps_c)

    def _take_safety_actions(self, now: float) -> None:
        state = self.state
        self.finished_stop = None
        if state.sample and not state.sample.imu_ready and state.bus_status.disabling_fault:
            self.motion.disable()  # With no IMU, the policy would go on stepping after a fall.
        if state.orders.relax:
            self.motion.relax()
            state.orders.relax = self.bus_silent or not state.bus_status.all_limp
        if state.orders.power_off:
            self.begin_stop(StopSequence.POWER_OFF, now)
        if state.stop:
            self._step_stop_sequence(now - state.stop_began_at)
        elif self.too_hot:
            # Only a policy's seat is known to take the load off the servos.
            if self._sit_down_to_cut_torque(use_policy=True) and not self.motion.seated:
                self.motion.relax()
        elif state.battery.empty and not self.bus_silent:
            self.motion.sit_down(before_relaxing=True)

    def _step_stop_sequence(self, elapsed_s: float) -> None:
        state = self.state
        in_time = elapsed_s <= SIT_DOWN_TIMEOUT_S
        if state.orders.power_off or state.stop is StopSequence.REST:
            is_down = self._sit_down_to_cut_torque(use_policy=in_time) and self.motion.fold()
            if is_down or elapsed_s > CUT_TORQUE_TIMEOUT_S:
                self.motion.relax()
            limp = state.motion.current is MotionState.LIMP
            done = limp and (state.bus_status.all_limp or self.bus_lost)
            done = done or elapsed_s > POWER_OFF_TIMEOUT_S
        elif self.bus_silent:
            done = self.bus_lost or state.motion.current is not MotionState.POLICY
        else:
            done = self.motion.sit_down(before_relaxing=False)
        if done or (state.stop is StopSequence.SERVICE_STOP and not in_time):
            self.finished_stop = state.stop
        if self.finished_stop is StopSequence.REST:
            state.stop = None
            state.orders.relax = True

    def _sit_down_to_cut_torque(self, *, use_policy: bool) -> bool:
        """Call this at every tick. True once cutting torque would not drop a standing robot."""
        state = self.state
        current = state.motion.current
        if self.bus_silent and not self.bus_lost:
            return current is MotionState.LIMP  # The bus may be back in a moment.
        if state.sample is None:
            return True  # No ramp is possible from an unknown pose.
        if current is MotionState.FOUND:
            needs_ramp = not state.bus_status.all_limp
        else:
            needs_readings = current in (MotionState.POLICY, MotionState.LIMP_FALL)
            needs_ramp = needs_readings and (self.bus_lost or not use_policy)
        if needs_ramp and not self.motion.falls.fallen:
            self.motion.rest()
        return self.motion.sit_down(before_relaxing=True)

    def _condition_limits(self) -> set[Limit]:
        """The limits that come from the robot's condition, whatever command it has."""
        state = self.state
        in_force = {
            Limit.HALT: state.orders.halted_by is not None,
            Limit.THERMAL: state.thermal.level > ThermalLevel.COOL,
            Limit.BATTERY: state.battery.empty,
            Limit.SHUTDOWN: state.stop is not None,
            Limit.LIMP_FALL: self.motion.is_down,
            Limit.HARDWARE: self.bus_silent or state.bus_status.disabling_fault is not None,
        }
        return {limit for limit, applies in in_force.items() if applies}

    def _can_walk(self, limits: set[Limit]) -> bool:
        if self.must_sit or self.state.holds_still or limits - {Limit.THERMAL}:
            return False
        balancing = self.state.motion.current is MotionState.POLICY
        return balancing and not (self.motion.seated or self.motion.in_motion)
