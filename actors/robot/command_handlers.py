"""What each `robot.*` command does to the controller, and when it is refused."""

import contextlib
from collections.abc import Callable
from typing import Any

from actors.body import kinematics
from actors.body.joints import SERVO_IDS
from actors.body.planar_geometry import PlanarPose, Point
from actors.robot.arbiter import BY_LIMIT, BodyPart, CommandRefusedError
from actors.robot.command_filter import Setpoint
from actors.robot.controller import Controller
from actors.robot.controller_state import StopSequence
from actors.robot.goals.targets import BallTarget, HeadingTarget, PoseTarget, Target
from actors.robot.motion_state_machine import MotionState
from actors.robot.policy.command import HEAD_HOME, ZERO
from actors.runtime.rpc_messages import Call
from protocols import goal, robot, table
from protocols.base_models import NoParams
from protocols.method import AnyMethod
from protocols.policy_slots import MODES
from protocols.robot import Refusal, Remark
from protocols.standing_orders import Stop
from protocols.state import Limit
from protocols.via_and_priority import Priority

POWER_OFF_FAILED_S = 30.0
"""If the board is still on this long after a shutdown began, a local resume calls that off."""
_CALL_OFF_REST = (robot.STOP.name, robot.HALT.name)
_ACCEPTED = robot.CommandResult(accepted=True)


class CommandHandlers:
    """Build one for each call, as the controller's parts change with its mode and its policies."""

    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self._state = controller.state
        self._arbiter = controller.arbiter
        self._filter = controller.filter
        self._goals = controller.goals
        self._motion = controller.motion
        self._orders = controller.state.orders
        self._now = 0.0

    def run(self, call: Call[Any], now: float) -> robot.CommandResult | robot.Gaze:
        """Carry out a command, or raise CommandRefusedError."""
        self._now = now
        return HANDLERS[table.METHODS[call.method]](self, call) or _ACCEPTED

    def move(self, call: Call[robot.Twist]) -> robot.CommandResult:
        twist = (call.params.vx, call.params.vy, call.params.vyaw)
        if twist == ZERO:
            self._arbiter.check_twist(call.caller, call.at, self._now, neutral=True)
        else:
            self._check_may_walk(call)
            self._arbiter.grant(BodyPart.LEGS, call.caller, call.at)
        self._goals.end_for(call.caller, "a twist")
        self._state.filter.setpoint = Setpoint(twist, call.caller, call.at, call.client)
        if twist != ZERO and (self._motion.in_motion or not self._state.stance.balancing):
            reason = f"the robot does not walk during {self._motion.activity}"
            return robot.CommandResult(accepted=True, reason=reason, cause=Remark.IGNORED)
        limits = self._controller.twist_limits(twist, self._now)
        if Limit.DEAD_BAND in limits:
            others = " and ".join(limit for limit in limits if limit != Limit.DEAD_BAND)
            what = f"what the {others} limit allows is too slow" if others else "too slow"
            reason = f"{what} to act on: {self._filter.envelope.dead_band}"
            return robot.CommandResult(
                accepted=True, reason=reason, cause=Remark.TOO_SLOW, limited_by=limits
            )
        return robot.CommandResult(accepted=True, limited_by=limits) if limits else _ACCEPTED

    def go_to(self, call: Call[goal.GoTo]) -> robot.CommandResult:
        asked = call.params
        origin = self._controller.pose if asked.frame == "relative" else PlanarPose()
        yaw = None if asked.yaw is None else origin.yaw + asked.yaw
        return self._start_goal(call, PoseTarget(origin.to_parent(Point(asked.x, asked.y)), yaw))

    def turn(self, call: Call[goal.Turn]) -> robot.CommandResult:
        return self._start_goal(call, HeadingTarget(self._controller.pose.yaw + call.params.angle))

    def approach(self, call: Call[goal.Approach]) -> robot.CommandResult:
        return self._start_goal(call, BallTarget(call.params.foot, self._now))

    def keep_goal(self, call: Call[goal.KeepGoal]) -> robot.CommandResult:
        self._controller.check_goal(self._now)
        goals = self._state.goals
        running = goals.running
        if running and running.id == call.params.id:
            if running.owner != call.caller:
                owner = running.owner.peer
                raise CommandRefusedError(Refusal.LEASE_HELD, f"{owner} has that goal", owner)
            self._arbiter.note_twist(call.caller, self._now, None)
            self._goals.keep(running, call.at)
            return robot.CommandResult(accepted=True, goal=running.status())
        with contextlib.suppress(CommandRefusedError):  # A stopped caller has not paused.
            self._arbiter.check_twist(call.caller, call.at, self._now, neutral=False)
        if ended := next((each for each in goals.ended if each.id == call.params.id), None):
            return robot.CommandResult(accepted=True, goal=ended)
        reason = "there is no such goal: robotd has restarted, or the goal ended long ago"
        raise CommandRefusedError(Refusal.STOPPED, reason)

    def pose(self, call: Call[robot.Pose]) -> None:
        asked = call.params
        offsets = (asked.z, asked.roll, asked.pitch) if asked.active else ZERO
        neutral = offsets == ZERO and (self._state.filter.pose == ZERO or _from_gamepad(call))
        self._arbiter.check(BodyPart.LEGS, call.caller, call.at, neutral=neutral)
        if offsets != ZERO:
            if refusal := self._controller.why_not_standing():
                raise refusal
            if not self._filter.envelope.poses:
                reason = "the walking policy in use cannot crouch or lean"
                raise CommandRefusedError(Refusal.UNSUPPORTED, reason)
        if not neutral:
            self._arbiter.grant(BodyPart.LEGS, call.caller, call.at)
        self._require_no_halt()
        self._state.filter.pose = offsets

    def head(self, call: Call[robot.Head]) -> None:
        asked = call.params
        angles = (asked.neck_pitch, asked.head_pitch, asked.head_yaw, asked.head_roll)
        self._take_head(call, neutral=angles == HEAD_HOME and _from_gamepad(call))
        self._filter.aim_head(angles, asked.alpha)

    def mouth(self, call: Call[robot.Mouth]) -> None:
        self._take_head(call, neutral=call.params.open <= 0 and _from_gamepad(call))
        self._filter.open_mouth(call.params.open)

    def look(self, call: Call[robot.Look]) -> robot.Gaze:
        self._take_head(call, neutral=False)
        point = call.params
        neck = self._filter.clip_head((point.neck_pitch, 0.0, 0.0, 0.0))[0]
        solved, out_of_reach = kinematics.look_at((point.x, point.y, point.z), neck)
        angles = self._filter.clip_head(solved)
        self._filter.aim_head(angles)
        return robot.Gaze(
            head=robot.Head.of(angles),
            clamped=out_of_reach or angles != solved or neck != point.neck_pitch,
        )

    def do(self, call: Call[robot.Do]) -> None:
        if self._controller.runner.has_twist(call.params.skill):
            self._check_may_walk(call)
        self._arbiter.check(BodyPart.LEGS, call.caller, call.at)
        if refusal := self._controller.why_not_enabled():
            raise refusal
        if self._state.motion.current is not MotionState.POLICY:
            activity = self._motion.activity
            raise CommandRefusedError(
                Refusal.BUSY, f"the robot is not ready ({activity}): try again"
            )
        self._controller.runner.start(call.params.skill)
        self._take_legs(call)

    def init(self, call: Call[NoParams]) -> robot.CommandResult:
        self._arbiter.check(BodyPart.LEGS, call.caller, call.at)
        self._require_able_to_move()
        self._take_legs(call)
        self._orders.relax = False
        self._motion.init()
        reason = "already up: the policy is enabled" if self._state.motion.enabled else None
        return robot.CommandResult(accepted=True, reason=reason)

    def enable(self, call: Call[robot.Enable]) -> robot.CommandResult:
        on = not self._state.motion.enabled if call.params.toggle else call.params.on
        self._arbiter.check(BodyPart.LEGS, call.caller, call.at)
        # Disabling is refused too while the robot is sitting down for safety, as it would fall.
        if on or self._state.stop or (self._controller.must_sit and self._motion.in_motion):
            self._require_able_to_move()
        if on and (reason := self._controller.why_no_policy()):
            raise CommandRefusedError(Refusal.UNSUPPORTED, reason)
        self._take_legs(call)
        if on:
            self._orders.relax = False
            self._motion.enable()
        else:
            self._motion.disable()
        return robot.CommandResult(accepted=True, reason="enabled" if on else "disabled")

    def relax(self, call: Call[Any]) -> robot.CommandResult:
        self._arbiter.check_power_down(call.caller, call.at)
        self._stop_everyone(call)
        self._filter.reset()
        self._motion.relax()
        self._orders.relax = True
        if self._controller.bus_silent:
            reason = "not every servo answers: each loses its torque as soon as it can be reached"
            return robot.CommandResult(
                accepted=True, reason=reason, cause=Remark.SERVOS_UNREACHABLE
            )
        return _ACCEPTED

    def reboot_motors(self, call: Call[robot.RebootMotors]) -> None:
        """Only cuts torque. The control actor, which owns the bus, then reboots the servos."""
        if unknown := set(call.params.ids) - set(SERVO_IDS):
            known = sorted(SERVO_IDS)
            reason = f"no servo has the id {min(unknown)}: they are {known}"
            raise CommandRefusedError(Refusal.UNSUPPORTED, reason)
        self.relax(call)

    def shutdown(self, call: Call[NoParams]) -> None:
        self._arbiter.check_power_down(call.caller, call.at)
        self._stop_everyone(call)
        self._orders.power_off = True
        self._controller.begin_stop(StopSequence.POWER_OFF, self._now)

    def rest(self, call: Call[NoParams]) -> None:
        self._arbiter.check(BodyPart.LEGS, call.caller, call.at)
        if self._state.stop is None:
            self._take_legs(call)
            self._controller.stop_drivers(call.caller.peer)
            self._controller.begin_stop(StopSequence.REST, self._now)

    def set_mode(self, call: Call[robot.SetMode]) -> None:
        mode = call.params.mode
        if mode not in MODES:
            reason = f"unknown mode {mode!r}: there are walk and roller"
            raise CommandRefusedError(Refusal.UNSUPPORTED, reason)
        self._arbiter.check(BodyPart.LEGS, call.caller, call.at)
        if mode == self._state.runner.mode:
            return
        if not self._controller.registry.has_mode(mode):
            advice = f"set [policy] {mode} in robotd.toml"
            raise CommandRefusedError(Refusal.UNSUPPORTED, f"no {mode} policy is loaded: {advice}")
        if self._controller.moving:
            raise CommandRefusedError(Refusal.BUSY, "the robot is moving: stop it first")
        self._take_legs(call)
        self._controller.set_mode(mode)

    def stop(self, call: Call[NoParams]) -> robot.CommandResult:
        if call.caller.peer.behaviour:
            self._stop_behaviours(call)
        else:
            self._stop_everyone(call)
        self._arbiter.let_go(call.caller)
        return self._result_of_stop()

    def halt(self, call: Call[NoParams]) -> robot.CommandResult:
        self._stop_everyone(call)
        self._motion.cancel_enable(was_limp=self._state.bus_status.all_limp)
        self._arbiter.halt(call.caller)
        return self._result_of_stop()

    def resume(self, call: Call[NoParams]) -> None:
        self._arbiter.resume(call.caller)
        overdue = self._now - self._state.stop_began_at > POWER_OFF_FAILED_S
        failed = overdue and self._state.stop is StopSequence.POWER_OFF
        if failed and call.caller.peer.rank is Priority.LOCAL:
            self._orders.power_off = False
            self._state.stop = None

    def _stop_everyone(self, call: Call[Any]) -> None:
        cause = Refusal.HALTED if call.method == robot.HALT.name else Refusal.STOPPED
        self._controller.stop_drivers(call.caller.peer, cause)
        self._controller.runner.cancel_pending()
        self._motion.withdraw_attempts()
        if self._state.stop is StopSequence.REST and call.method in _CALL_OFF_REST:
            self._state.stop = None
        self._orders.last_stop = Stop(call.caller.peer, self._now)

    def _stop_behaviours(self, call: Call[Any]) -> None:
        """A behaviour's clean-up after a takeover must not stop whoever has taken over."""
        holder = self._arbiter.holder(BodyPart.LEGS, self._now)
        if holder and not holder.peer.behaviour:
            raise CommandRefusedError(
                Refusal.LEASE_HELD, f"{holder.peer} has the legs", holder.peer
            )
        self._controller.runner.cancel_twist()  # A skill outlasts its caller's lease.
        if holder:
            self._goals.end(Refusal.STOPPED, f"stopped by {call.caller.peer}", call.caller.peer)
            self._filter.stop()
            self._controller.runner.cancel_pending()

    def _result_of_stop(self) -> robot.CommandResult:
        if not self._motion.in_motion:
            return _ACCEPTED
        reason = f"{self._motion.activity} has begun and runs to its end, or the robot would fall"
        return robot.CommandResult(accepted=True, reason=reason, cause=Remark.SKILL_CONTINUES)

    def _check_may_walk(self, call: Call[Any]) -> None:
        if not self._orders.halted_by and (refusal := self._controller.why_unable_to_move()):
            # Otherwise a driver that keeps asking would set off as soon as the cause had gone.
            self._arbiter.note_twist(call.caller, self._now, BY_LIMIT)
            raise refusal
        self._arbiter.check_twist(call.caller, call.at, self._now, neutral=False)
        if refusal := self._controller.why_not_standing():
            raise refusal

    def _start_goal(self, call: Call[Any], target: Target) -> robot.CommandResult:
        self._check_may_walk(call)
        if isinstance(target, BallTarget):
            self._arbiter.check(BodyPart.HEAD, call.caller, call.at)
        pose = self._controller.pose
        started = self._goals.start(target, call.caller, pose, call.params.timeout_s, self._now)
        self._goals.keep(started, call.at)
        return robot.CommandResult(accepted=True, goal=started.status())

    def _take_legs(self, call: Call[Any]) -> None:
        self._goals.end_for(call.caller, call.method)
        self._arbiter.grant(BodyPart.LEGS, call.caller, call.at)
        self._filter.stop()

    def _take_head(self, call: Call[Any], *, neutral: bool) -> None:
        self._arbiter.check(BodyPart.HEAD, call.caller, call.at, neutral=neutral)
        self._require_no_halt()
        if neutral:
            return
        if not (self._state.motion.enabled or self._state.motion.homed):
            reason = 'the robot is not up: run "robotctl robot enable"'
            raise CommandRefusedError(Refusal.NOT_ENABLED, reason)
        self._arbiter.grant(BodyPart.HEAD, call.caller, call.at)

    def _require_no_halt(self) -> None:
        """Refuse a command during a halt.

        The arbiter lets a neutral (all-zero) command through a halt, but a neutral pose, head or
        mouth command can still move the robot.
        """
        if halted_by := self._orders.halted_by:
            raise CommandRefusedError(Refusal.HALTED, f"halted by {halted_by}")

    def _require_able_to_move(self) -> None:
        if refusal := self._controller.why_unable_to_move():
            raise refusal


def _from_gamepad(call: Call[Any]) -> bool:
    return call.caller.peer.rank is Priority.GAMEPAD


_Handler = Callable[[CommandHandlers, Call[Any]], robot.CommandResult | robot.Gaze | None]
HANDLERS: dict[AnyMethod, _Handler] = {
    robot.MOVE: CommandHandlers.move,
    goal.GO_TO: CommandHandlers.go_to,
    goal.TURN: CommandHandlers.turn,
    goal.APPROACH: CommandHandlers.approach,
    goal.KEEP_GOAL: CommandHandlers.keep_goal,
    robot.POSE: CommandHandlers.pose,
    robot.HEAD: CommandHandlers.head,
    robot.MOUTH: CommandHandlers.mouth,
    robot.LOOK: CommandHandlers.look,
    robot.DO: CommandHandlers.do,
    robot.INIT: CommandHandlers.init,
    robot.ENABLE: CommandHandlers.enable,
    robot.RELAX: CommandHandlers.relax,
    robot.REBOOT_MOTORS: CommandHandlers.reboot_motors,
    robot.SHUTDOWN: CommandHandlers.shutdown,
    robot.REST: CommandHandlers.rest,
    robot.SET_MODE: CommandHandlers.set_mode,
    robot.STOP: CommandHandlers.stop,
    robot.HALT: CommandHandlers.halt,
    robot.RESUME: CommandHandlers.resume,
}
