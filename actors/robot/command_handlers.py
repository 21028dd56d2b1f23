"""What each command asks of the controller, and every reason that it may be refused."""

from collections.abc import Callable
from typing import Any

from actors.body import kinematics
from actors.body.joints import SERVO_IDS
from actors.robot.arbiter import BodyPart, CommandRefusedError
from actors.robot.command_filter import AHEAD, STILL
from actors.robot.controller import Controller, StopSequence
from actors.robot.monitors import ThermalLevel
from actors.robot.state_machine import MotionState
from actors.runtime.rpc_messages import Call
from protocols import robot
from protocols.callers import Priority
from protocols.method import AnyMethod
from protocols.models import NoParams

ACCEPTED = robot.CommandResult(accepted=True)


def move(controller: Controller, call: Call[robot.Twist]) -> robot.CommandResult:
    twist = (call.params.vx, call.params.vy, call.params.vyaw)
    controller.authority.check_twist(call.caller, call.at, resting=twist == STILL)
    if twist != STILL:
        _require_standing(controller)
        controller.authority.grant(BodyPart.LEGS, call.caller, call.at)
    controller.steering.move(twist, call.caller, call.at)
    return ACCEPTED


def pose(controller: Controller, call: Call[robot.Pose]) -> robot.CommandResult:
    asked = call.params
    offsets = (asked.z, asked.roll, asked.pitch) if asked.active else STILL
    resting = offsets == STILL and (controller.steering.pose == STILL or _from_a_stick(call))
    controller.authority.check(BodyPart.LEGS, call.caller, call.at, resting=resting)
    if offsets != STILL:
        _require_standing(controller)
        if not controller.repertoire.envelope.poses:
            raise CommandRefusedError("the walking policy in use cannot crouch or lean")
    if not resting:
        controller.authority.grant(BodyPart.LEGS, call.caller, call.at)
    _require_no_halt(controller)
    controller.steering.pose = offsets
    return ACCEPTED


def head(controller: Controller, call: Call[robot.Head]) -> robot.CommandResult:
    asked = call.params
    angles = (asked.neck_pitch, asked.head_pitch, asked.head_yaw, asked.head_roll)
    _take_head(controller, call, resting=angles == AHEAD and _from_a_stick(call))
    controller.steering.head = angles
    return ACCEPTED


def mouth(controller: Controller, call: Call[robot.Mouth]) -> robot.CommandResult:
    _take_head(controller, call, resting=call.params.open <= 0 and _from_a_stick(call))
    controller.steering.open_mouth(call.params.open)
    return ACCEPTED


def look(controller: Controller, call: Call[robot.Look]) -> robot.Gaze:
    _take_head(controller, call, resting=False)
    spot, steering = call.params, controller.steering
    neck = steering.reachable((spot.neck_pitch, 0.0, 0.0, 0.0))[0]
    solved, out_of_reach = kinematics.look_at((spot.x, spot.y, spot.z), neck)
    steering.head = steering.reachable(solved)
    return robot.Gaze(
        head=robot.Head(**dict(zip(robot.Head.model_fields, steering.head, strict=True))),
        clamped=out_of_reach or steering.head != solved or neck != spot.neck_pitch,
    )


def do(controller: Controller, call: Call[robot.Do]) -> robot.CommandResult:
    controller.authority.check(BodyPart.LEGS, call.caller, call.at)
    _require_fit(controller)
    _require_enabled(controller)
    if controller.posture.stage is not MotionState.POLICY:
        raise CommandRefusedError(f"the robot is not ready ({controller.posture.label}): try again")
    if refusal := controller.posture.performer.start(call.params.skill):
        raise CommandRefusedError(refusal)
    _take_legs(controller, call)
    return ACCEPTED


def init(controller: Controller, call: Call[NoParams]) -> robot.CommandResult:
    controller.authority.check(BodyPart.LEGS, call.caller, call.at)
    _require_fit(controller)
    _take_legs(controller, call)
    controller.posture.init()
    if controller.posture.enabled:
        return robot.CommandResult(accepted=True, reason="already up: the policy is enabled")
    return ACCEPTED


def enable(controller: Controller, call: Call[robot.Enable]) -> robot.CommandResult:
    posture = controller.posture
    on = not posture.enabled if call.params.toggle else call.params.on
    controller.authority.check(BodyPart.LEGS, call.caller, call.at)
    # Switching the policy off would drop a robot that is on its way down.
    if on or controller.ending or (controller.must_rest and posture.in_motion):
        _require_fit(controller)
    if on and (unusable := why_no_policy(controller)):
        raise CommandRefusedError(unusable)
    _take_legs(controller, call)
    if on:
        posture.enable()
    else:
        posture.disable()
    return robot.CommandResult(accepted=True, reason="enabled" if on else "disabled")


def relax(controller: Controller, call: Call[Any]) -> robot.CommandResult:
    controller.authority.check_power_down(call.caller, call.at)
    controller.interrupt(call.caller.peer)
    controller.steering.reset()
    controller.posture.relax()
    return ACCEPTED


def reboot_motors(controller: Controller, call: Call[robot.RebootMotors]) -> robot.CommandResult:
    """Only goes limp: the caller, which has the bus, does the rebooting."""
    if unknown := set(call.params.ids) - set(SERVO_IDS):
        raise CommandRefusedError(
            f"no servo has the id {min(unknown)}: they are {sorted(SERVO_IDS)}"
        )
    return relax(controller, call)


def shutdown(controller: Controller, call: Call[NoParams]) -> robot.CommandResult:
    controller.authority.check_power_down(call.caller, call.at)
    controller.interrupt(call.caller.peer)
    controller.end(StopSequence.POWER_OFF, call.at)
    return ACCEPTED


def set_mode(controller: Controller, call: Call[robot.SetMode]) -> robot.CommandResult:
    mode, performer = call.params.mode, controller.posture.performer
    if mode not in ("walk", "roller"):
        raise CommandRefusedError(f"unknown mode {mode!r}: there are walk and roller")
    controller.authority.check(BodyPart.LEGS, call.caller, call.at)
    if mode != performer.mode:
        if not controller.repertoire.has_mode(mode):
            raise CommandRefusedError(
                f"no {mode} policy is loaded: set [policy] {mode} in robotd.toml"
            )
        if not restart_safety(controller).safe:
            raise CommandRefusedError("the robot is moving: stop it first")
        _take_legs(controller, call)
        performer.mode = mode
    return ACCEPTED


def stop(controller: Controller, call: Call[NoParams]) -> robot.CommandResult:
    controller.steering.stop()
    controller.authority.stop(call.caller.peer, sparing=call.caller)
    return ACCEPTED


def halt(controller: Controller, call: Call[NoParams]) -> robot.CommandResult:
    controller.steering.stop()
    controller.posture.performer.call_off()
    controller.authority.halt(call.caller)
    return ACCEPTED


def resume(controller: Controller, call: Call[NoParams]) -> robot.CommandResult:
    controller.authority.resume(call.caller)
    return ACCEPTED


HANDLERS: dict[AnyMethod, Callable[[Controller, Call[Any]], robot.CommandResult | robot.Gaze]] = {
    robot.MOVE: move,
    robot.POSE: pose,
    robot.HEAD: head,
    robot.MOUTH: mouth,
    robot.LOOK: look,
    robot.DO: do,
    robot.INIT: init,
    robot.ENABLE: enable,
    robot.RELAX: relax,
    robot.REBOOT_MOTORS: reboot_motors,
    robot.SHUTDOWN: shutdown,
    robot.SET_MODE: set_mode,
    robot.STOP: stop,
    robot.HALT: halt,
    robot.RESUME: resume,
}


def why_no_policy(controller: Controller) -> str | None:
    repertoire, imu_model = controller.repertoire, controller.condition.imu_model
    unusable = repertoire.problem or repertoire.absent
    return unusable or (None if controller.sample is None else repertoire.refusal(imu_model))


def restart_safety(controller: Controller) -> robot.RestartSafety:
    posture = controller.posture
    moving = posture.in_motion or any(controller.steering.command.twist)
    if moving and not posture.falls.fallen:
        return robot.RestartSafety(safe=False, reason=f"the robot is moving ({posture.label})")
    return robot.RestartSafety(safe=True)


def _from_a_stick(call: Call[Any]) -> bool:
    return call.caller.peer.rank is Priority.GAMEPAD


def _take_legs(controller: Controller, call: Call[Any]) -> None:
    controller.authority.grant(BodyPart.LEGS, call.caller, call.at)
    controller.steering.stop()


def _take_head(controller: Controller, call: Call[Any], *, resting: bool) -> None:
    controller.authority.check(BodyPart.HEAD, call.caller, call.at, resting=resting)
    _require_no_halt(controller)
    if resting:
        return
    if not (controller.posture.enabled or controller.posture.homed):
        raise CommandRefusedError('the robot is not up: run "robotctl robot enable"')
    controller.authority.grant(BodyPart.HEAD, call.caller, call.at)


def _require_no_halt(controller: Controller) -> None:
    """Letting go of the head or a pose moves joints too."""
    if controller.authority.halted_by:
        raise CommandRefusedError(f"halted by {controller.authority.halted_by}")


def _require_fit(controller: Controller) -> None:
    if controller.ending:
        raise CommandRefusedError("the robot is sitting down to stop")
    if controller.battery.empty:
        raise CommandRefusedError("the battery is empty: charge it")
    if controller.thermostat.level is ThermalLevel.SIT:
        raise CommandRefusedError('a servo is too hot: let it cool, and watch "robotctl health"')
    if fault := controller.condition.disabling_fault:
        raise CommandRefusedError(str(fault))
    if controller.blind:
        raise CommandRefusedError("the servo bus is not answering yet: try again")


def _require_enabled(controller: Controller) -> None:
    if not controller.posture.enabled:
        state = "has fallen" if controller.posture.falls.fallen else "is not enabled"
        raise CommandRefusedError(f'the robot {state}: run "robotctl robot enable"')


def _require_standing(controller: Controller) -> None:
    _require_fit(controller)
    _require_enabled(controller)
    if controller.posture.seated:
        raise CommandRefusedError('the robot is seated: run "robotctl robot do sit_toggle"')
