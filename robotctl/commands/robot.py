"""`robotctl robot`: moves the robot, and switches its motors and policy on and off."""

from pathlib import Path
from typing import Annotated

import typer

from protocols import robot
from protocols.robot import CommandResult
from robotctl.cli.exit_codes import CommandError, Exit
from robotctl.cli.output import Json, columns, show, warn
from robotctl.cli.quick_stop import SUCCESS_TEXTS
from robotctl.cli.send_command import driving, send_command, send_stop
from robotctl.cli.target import address, call
from robotctl.client import Robot

app = typer.Typer(help="Move the robot, and switch its motors and policy.")

Yes = Annotated[bool, typer.Option("--yes", help="Confirm.")]
Radians = Annotated[float, typer.Option(metavar="RAD", help="An offset from the home pose.")]
Metres = Annotated[float, typer.Argument(help="Metres from the trunk.")]
Wait = Annotated[bool, typer.Option("--wait", help="Return only when it is done.")]
Timeout = Annotated[float | None, typer.Option(metavar="SECONDS", help="Give up after this.")]
_DONE = CommandResult(accepted=True)
# Without this setting, a negative number is parsed as an unknown flag.
_TAKES_NEGATIVES = {"ignore_unknown_options": True}


@app.command()
def move(
    vx: Annotated[float, typer.Option(metavar="M/S", help="Forward.")] = 0.0,
    vy: Annotated[float, typer.Option(metavar="M/S", help="To the left.")] = 0.0,
    vyaw: Annotated[float, typer.Option(metavar="RAD/S", help="Turning left.")] = 0.0,
    seconds: Annotated[float, typer.Option("--for", metavar="SECONDS", help="How long.")] = 1.0,
    as_json: Json = False,
) -> None:
    """Walk for a time, then stand still. Ctrl-C stops sooner."""
    if not seconds > 0:
        raise CommandError("--for must be more than 0 seconds", Exit.USAGE)
    if not (vx or vy or vyaw):
        message = 'give --vx, --vy or --vyaw; "robotctl robot stop" stops a walk'
        raise CommandError(message, Exit.USAGE)
    with driving("robotctl move", as_json) as duck:
        result = duck.move(vx, vy, vyaw, seconds=seconds)
    warn(result.reason)
    if result.limited_by and result.cause != robot.Remark.TOO_SLOW:
        warn(f"it walked slower than asked, limited by: {', '.join(result.limited_by)}")
    show(result, as_json, f"drove for {seconds:g} s")


@app.command(context_settings=_TAKES_NEGATIVES)
def walk_to(
    x: Annotated[float, typer.Argument(help="Metres forward.")],
    y: Annotated[float, typer.Argument(help="Metres to the left.")] = 0.0,
    yaw: Annotated[float | None, typer.Option(metavar="RAD", help="The final heading.")] = None,
    timeout: Timeout = None,
    as_json: Json = False,
) -> None:
    """Walk to a point, measured from how the robot stands now. Ctrl-C stops sooner."""
    with driving("robotctl walk-to", as_json) as duck:
        goal = duck.walk_to(x, y, yaw, timeout_s=timeout)
    show(CommandResult(accepted=True, goal=goal), as_json, "reached")


@app.command(context_settings=_TAKES_NEGATIVES)
def turn(
    degrees: Annotated[float, typer.Argument(help="Positive is to the left.")],
    timeout: Timeout = None,
    as_json: Json = False,
) -> None:
    """Turn on the spot."""
    with driving("robotctl turn", as_json) as duck:
        goal = duck.turn(degrees, timeout_s=timeout)
    show(CommandResult(accepted=True, goal=goal), as_json, "turned")


@app.command()
def approach_ball(timeout: Timeout = None, as_json: Json = False) -> None:
    """Walk up to a ball that is in view, and stand ready to kick it."""
    with driving("robotctl approach-ball", as_json) as duck:
        goal = duck.approach_ball(timeout_s=timeout)
    text = f'at the ball: kick it with "robotctl robot do kick_{goal.foot}"'
    show(CommandResult(accepted=True, goal=goal), as_json, text)


@app.command()
def ball(as_json: Json = False) -> None:
    """Show where the camera sees the ball."""
    with Robot(address()) as duck:
        found = duck.ball()
    if found is None:
        show(None, as_json, "no ball in sight")
        return
    x, y, _ = found.position
    show(found, as_json, f"{x:.2f} m ahead, {abs(y):.2f} m to the {'left' if y > 0 else 'right'}")


@app.command()
def depth(as_json: Json = False) -> None:
    """Show what the depth sensor measures, in millimetres. A dash is no reading."""
    with Robot(address()) as duck:
        frame = duck.depth()
    show(frame, as_json, columns(frame.rows_mm()))


@app.command()
def sit(as_json: Json = False) -> None:
    """Sit down, unless the robot is seated already."""
    with driving("robotctl sit", as_json) as duck:
        duck.sit()
    show(_DONE, as_json, "seated")


@app.command()
def stand(as_json: Json = False) -> None:
    """Rise, unless the robot is standing already."""
    with driving("robotctl stand", as_json) as duck:
        duck.stand()
    show(_DONE, as_json, "standing")


@app.command()
def stop(as_json: Json = False) -> None:
    """Stop walking, whoever is driving."""
    send_stop(robot.STOP, as_json, SUCCESS_TEXTS[robot.STOP.name])


@app.command()
def halt(as_json: Json = False) -> None:
    """Stop, and refuse all motion until "robot resume", even across a restart."""
    send_stop(robot.HALT, as_json, SUCCESS_TEXTS[robot.HALT.name])


@app.command()
def resume(as_json: Json = False) -> None:
    """Lift a halt."""
    send_command(robot.RESUME, None, as_json, "resumed")


@app.command()
def init(as_json: Json = False) -> None:
    """Turn the torque on, and ramp to the home pose."""
    send_command(robot.INIT, None, as_json, "ramping to the home pose")


@app.command()
def enable(
    on: Annotated[bool, typer.Option("--on/--off", help="Off holds the pose.")] = True,
    toggle: Annotated[bool, typer.Option("--toggle", help="Switch between on and off.")] = False,
    as_json: Json = False,
) -> None:
    """Start the policy, first turning the torque on if it is off."""
    done = "toggled" if toggle else "enabled" if on else "disabled"
    send_command(robot.ENABLE, robot.Enable(on=on, toggle=toggle), as_json, done)


@app.command()
def relax(yes: Yes = False, as_json: Json = False) -> None:
    """Cut the torque. A standing robot drops."""
    _require_yes(yes, "a standing robot will drop: hold it or sit it down")
    send_stop(robot.RELAX, as_json, "torque is off")


@app.command()
def rest(as_json: Json = False) -> None:
    """Sit, fold into the rest pose, cut the torque and reboot the servos."""
    send_command(robot.REST, None, as_json, "sitting down, then cutting the torque")


@app.command()
def do(skill: str, wait: Wait = False, as_json: Json = False) -> None:
    """Start a skill, such as sit_toggle or kick_left. "robot policies" lists them."""
    if not wait:
        send_command(robot.DO, robot.Do(skill=skill), as_json, f"started {skill}")
        return
    with driving("robotctl do", as_json) as duck:
        duck.do(skill, wait=True)
    show(_DONE, as_json, f"{skill} has ended")


@app.command(context_settings=_TAKES_NEGATIVES)
def look(x: Metres, y: Metres, z: Metres, neck_pitch: Radians = 0.0, as_json: Json = False) -> None:
    """Point the camera at a spot: X forward, Y left, Z up."""
    with driving("robotctl look", as_json) as duck:
        gaze = duck.call(robot.LOOK, robot.Look(x=x, y=y, z=z, neck_pitch=neck_pitch))
    remark = " (as far as the head turns)" if gaze.clamped else ""
    show(gaze, as_json, _describe_head(gaze.head) + remark)


@app.command()
def head(
    neck_pitch: Radians = 0.0,
    pitch: Radians = 0.0,
    yaw: Radians = 0.0,
    roll: Radians = 0.0,
    wait: Wait = False,
    as_json: Json = False,
) -> None:
    """Set the head, as offsets from home. Positive pitch looks down, and positive yaw left."""
    if wait:
        with driving("robotctl head", as_json) as duck:
            reached = duck.head(pitch, yaw, roll, neck_pitch)
        show(reached, as_json, _describe_head(reached))
        return
    angles = robot.Head(neck_pitch=neck_pitch, head_pitch=pitch, head_yaw=yaw, head_roll=roll)
    send_command(robot.HEAD, angles, as_json, "head set")


@app.command()
def pose(
    z: Annotated[float, typer.Option(metavar="M", help="Below zero crouches.")] = 0.0,
    roll: Radians = 0.0,
    pitch: Radians = 0.0,
    as_json: Json = False,
) -> None:
    """Crouch or lean while standing. With no flags, stand straight again."""
    stance = robot.Pose(z=z, roll=roll, pitch=pitch, active=any((z, roll, pitch)))
    send_command(robot.POSE, stance, as_json, "pose set" if stance.active else "pose reset")


@app.command(context_settings=_TAKES_NEGATIVES)
def mouth(opening: Annotated[float, typer.Argument(min=0, max=1)], as_json: Json = False) -> None:
    """Open the beak, from 0 (shut) to 1."""
    send_command(robot.MOUTH, robot.Mouth(open=opening), as_json, "mouth set")


@app.command()
def sound(tag: robot.SoundTag, as_json: Json = False) -> None:
    """Make a sound."""
    send_command(robot.SOUND, robot.Sound(tag=tag), as_json, tag)


@app.command()
def play(file: Path, as_json: Json = False) -> None:
    """Play a WAV file of up to 10 s."""
    with driving("robotctl play", as_json) as duck:
        duck.play(file)
    show(_DONE, as_json, f"played {file}")


@app.command()
def volume(
    level: Annotated[int | None, typer.Argument(min=0, max=100, help="0 is silent.")] = None,
    as_json: Json = False,
) -> None:
    """Show the speaker's volume, or set and save it."""
    if level is None:
        found = call(robot.VOLUME)
    else:
        found = call(robot.SET_VOLUME, robot.SetVolume(volume=level))
    if not found.applies:
        warn("robotd.toml switches sound off")
    show(found, as_json, f"volume {found.volume}")


@app.command()
def mode(
    mode: Annotated[str | None, typer.Argument(help="walk or roller.")] = None,
    as_json: Json = False,
) -> None:
    """Show the mode, or choose one."""
    if mode is None:
        current = call(robot.MODE)
        show(current, as_json, current.mode)
    else:
        send_command(robot.SET_MODE, robot.SetMode(mode=mode), as_json, mode)


@app.command()
def policies(as_json: Json = False) -> None:
    """Show what each policy slot holds, and the skills."""
    found = call(robot.POLICIES)
    rows = [
        ("mode", found.mode),
        ("policy", "enabled" if found.enabled else "disabled"),
        ("skills", ", ".join(found.skills or ()) or None),
    ]
    if found.dead_band:
        rows.append(("speeds", str(found.dead_band)))
    for slot in found.slots:
        held = f"{slot.path} ({slot.origin})" if slot.path and slot.overridden else slot.path
        rows.append((slot.slot, f"error: {slot.error}" if slot.error else held))
    if found.change_pending:
        rows.append(("pending", "other policies take over once the robot stands still"))
    if found.change_error:
        rows.append(("last change", f"refused: {found.change_error}"))
    rows += [("not loaded", f"{each.file}: {each.reason}") for each in found.not_loaded or ()]
    show(found, as_json, columns(rows))


@app.command()
def reboot_motors(
    ids: Annotated[list[int] | None, typer.Argument(help="Servo IDs. By default, all.")] = None,
    as_json: Json = False,
) -> None:
    """Reboot servos to clear their latched errors. The robot ends limp."""
    servos = robot.RebootMotors(ids=tuple(ids or ()))
    send_command(
        robot.REBOOT_MOTORS, servos, as_json, 'rebooting: then run "robotctl robot enable"'
    )


@app.command()
def shutdown(yes: Yes = False, as_json: Json = False) -> None:
    """Sit, cut the torque and power off."""
    _require_yes(yes, "the robot will power off: be where you can switch it on again")
    send_stop(robot.SHUTDOWN, as_json, "sitting down, then powering off")


def _require_yes(yes: bool, warning: str) -> None:
    if not yes:
        raise CommandError(f"{warning}, then add --yes", Exit.USAGE)


def _describe_head(angles: robot.Head) -> str:
    joints = angles.model_dump(exclude={"alpha"})
    return ", ".join(f"{joint} {angle:+.2f}" for joint, angle in joints.items())
