"""What each `robot.*` command does to the controller, and when it is refused."""

from collections.abc import Callable
from typing import Any

from actors.body import kinematics
from actors.body.joints import SERVO_IDS
from actors.robot.arbiter import BodyPart, CommandRefusedError
from actors.robot.command_filter import Setpoint
from actors.robot.controller import Controller, StopSequence
from actors.robot.motion_state_machine import MotionState
from actors.robot.policy.command import HEAD_HOME, ZERO
from actors.robot.policy.registry import MODES
from actors.robot.thermal_and_battery import ThermalLevel
from actors.runtime.rpc_messages import Call
from protocols import robot, table
from protocols.base_models import NoParams
from protocols.method import AnyMethod
from protocols.via_and_priority import Priority

_ACCEPTED = robot.CommandResult(accepted=True)


class CommandHandlers:
    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self._state = controller.state
        self._arbiter = controller.arbiter
        self._filter = controller.filter
        self._motion = controller.motion

    def run(self, call: Call[Any]) -> robot.CommandResult | robot.Gaze:
        """Carry out a command, or raise CommandRefusedError."""
        return HANDLERS[table.METHODS[call.method]](self, call) or _ACCEPTED

    def move(self, call: Call[robot.Twist]) -> None:
        twist = (call.params.vx, call.params.vy, call.params.vyaw)
        self._arbiter.check_twist(call.caller, call.at, neutral=twist == ZERO)
        if twist != ZERO:
            self._require_standing()
            self._arbiter.grant(BodyPart.LEGS, call.caller, call.at)
        self._state.filter.setpoint = Setpoint(twist, call.caller, call.at)

    def pose(self, call: Call[robot.Pose]) -> None:
        asked = call.params
        offsets = (asked.z, asked.roll, asked.pitch) if asked.active else ZERO
        neutral = offsets == ZERO and (self._state.filter.pose == ZERO or _from_gamepad(call))
        self._arbiter.check(BodyPart.LEGS, call.caller, call.at, neutral=neutral)
        if offsets != ZERO:
            self._require_standing()
            if not self._controller.registry.envelope.poses:
                raise CommandRefusedError("the walking policy in use cannot crouch or lean")
        if not neutral:
            self._arbiter.grant(BodyPart.LEGS, call.caller, call.at)
        self._require_no_halt()
        self._state.filter.pose = offsets

    def head(self, call: Call[robot.Head]) -> None:
        asked = call.params
        angles = (asked.neck_pitch, asked.head_pitch, asked.head_yaw, asked.head_roll)
        self._take_head(call, neutral=angles == HEAD_HOME and _from_gamepad(call))
        self._state.filter.head = angles

    def mouth(self, call: Call[robot.Mouth]) -> None:
        self._take_head(call, neutral=call.params.open <= 0 and _from_gamepad(call))
        self._filter.open_mouth(call.params.open)

    def look(self, call: Call[robot.Look]) -> robot.Gaze:
        self._take_head(call, neutral=False)
        point = call.params
        neck = self._filter.clip_head((point.neck_pitch, 0.0, 0.0, 0.0))[0]
        solved, out_of_reach = kinematics.look_at((point.x, point.y, point.z), neck)
        angles = self._filter.clip_head(solved)
        self._state.filter.head = angles
        return robot.Gaze(
            head=robot.Head(**dict(zip(robot.Head.model_fields, angles, strict=True))),
            clamped=out_of_reach or angles != solved or neck != point.neck_pitch,
        )

    def do(self, call: Call[robot.Do]) -> None:
        self._arbiter.check(BodyPart.LEGS, call.caller, call.at)
        self._require_enabled()
        if self._state.motion.current is not MotionState.POLICY:
            activity = self._motion.activity
            raise CommandRefusedError(f"the robot is not ready ({activity}): try again")
        if refusal := self._controller.runner.start(call.params.skill):
            raise CommandRefusedError(refusal)
        self._take_legs(call)

    def init(self, call: Call[NoParams]) -> robot.CommandResult:
        self._arbiter.check(BodyPart.LEGS, call.caller, call.at)
        self._require_able_to_move()
        self._take_legs(call)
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
            raise CommandRefusedError(reason)
        self._take_legs(call)
        if on:
            self._motion.enable()
        else:
            self._motion.disable()
        return robot.CommandResult(accepted=True, reason="enabled" if on else "disabled")

    def relax(self, call: Call[Any]) -> None:
        self._arbiter.check_power_down(call.caller, call.at)
        self._controller.stop_drivers(call.caller.peer)
        self._filter.reset()
        self._motion.relax()

    def reboot_motors(self, call: Call[robot.RebootMotors]) -> None:
        """Only cuts torque. The control actor, which owns the bus, then reboots the servos."""
        if unknown := set(call.params.ids) - set(SERVO_IDS):
            known = sorted(SERVO_IDS)
            raise CommandRefusedError(f"no servo has the id {min(unknown)}: they are {known}")
        self.relax(call)

    def shutdown(self, call: Call[NoParams]) -> None:
        self._arbiter.check_power_down(call.caller, call.at)
        self._controller.stop_drivers(call.caller.peer)
        self._controller.begin_stop(StopSequence.POWER_OFF, call.at)

    def set_mode(self, call: Call[robot.SetMode]) -> None:
        mode = call.params.mode
        if mode not in MODES:
            raise CommandRefusedError(f"unknown mode {mode!r}: there are walk and roller")
        self._arbiter.check(BodyPart.LEGS, call.caller, call.at)
        if mode == self._state.runner.mode:
            return
        if not self._controller.registry.has_mode(mode):
            advice = f"set [policy] {mode} in robotd.toml"
            raise CommandRefusedError(f"no {mode} policy is loaded: {advice}")
        if self._controller.moving:
            raise CommandRefusedError("the robot is moving: stop it first")
        self._take_legs(call)
        self._state.runner.mode = mode

    def stop(self, call: Call[NoParams]) -> None:
        self._filter.stop()
        self._arbiter.stop(call.caller.peer, exempt=call.caller)

    def halt(self, call: Call[NoParams]) -> None:
        self._filter.stop()
        self._controller.runner.cancel_pending()
        self._arbiter.halt(call.caller)

    def resume(self, call: Call[NoParams]) -> None:
        self._arbiter.resume(call.caller)

    def _take_legs(self, call: Call[Any]) -> None:
        self._arbiter.grant(BodyPart.LEGS, call.caller, call.at)
        self._filter.stop()

    def _take_head(self, call: Call[Any], *, neutral: bool) -> None:
        self._arbiter.check(BodyPart.HEAD, call.caller, call.at, neutral=neutral)
        self._require_no_halt()
        if neutral:
            return
        if not (self._state.motion.enabled or self._state.motion.homed):
            raise CommandRefusedError('the robot is not up: run "robotctl robot enable"')
        self._arbiter.grant(BodyPart.HEAD, call.caller, call.at)

    def _require_no_halt(self) -> None:
        """Refuse a command during a halt.

        The arbiter lets a neutral (all-zero) command through a halt, but a neutral pose, head or
        mouth command can still move the robot.
        """
        if halted_by := self._state.arbiter.halted_by:
            raise CommandRefusedError(f"halted by {halted_by}")

    def _require_able_to_move(self) -> None:
        if self._state.stop:
            raise CommandRefusedError("the robot is sitting down to stop")
        if self._state.battery.empty:
            raise CommandRefusedError("the battery is empty: charge it")
        if self._state.thermal.level is ThermalLevel.SIT:
            advice = 'let it cool, and watch "robotctl health"'
            raise CommandRefusedError(f"a servo is too hot: {advice}")
        if fault := self._state.bus_status.disabling_fault:
            raise CommandRefusedError(str(fault))
        if self._controller.bus_silent:
            raise CommandRefusedError("the servo bus is not answering yet: try again")

    def _require_enabled(self) -> None:
        self._require_able_to_move()
        if not self._state.motion.enabled:
            problem = "has fallen" if self._motion.falls.fallen else "is not enabled"
            raise CommandRefusedError(f'the robot {problem}: run "robotctl robot enable"')

    def _require_standing(self) -> None:
        self._require_enabled()
        if self._motion.seated:
            raise CommandRefusedError('the robot is seated: run "robotctl robot do sit_toggle"')


def _from_gamepad(call: Call[Any]) -> bool:
    return call.caller.peer.rank is Priority.GAMEPAD


_Handler = Callable[[CommandHandlers, Call[Any]], robot.CommandResult | robot.Gaze | None]
HANDLERS: dict[AnyMethod, _Handler] = {
    robot.MOVE: CommandHandlers.move,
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
    robot.SET_MODE: CommandHandlers.set_mode,
    robot.STOP: CommandHandlers.stop,
    robot.HALT: CommandHandlers.halt,
    robot.RESUME: CommandHandlers.resume,
}
