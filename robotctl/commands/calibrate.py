"""`robotctl calibrate`: measures the joints' offsets and the IMU's level, in poses held by hand."""

import contextlib
import itertools
import sys
from collections.abc import Iterator
from math import degrees
from typing import Annotated

from typer import Option

from actors.body.calibration_poses import POSES, ImplausibleError, Reading, measure
from actors.body.joints import JOINTS
from actors.body.rotations import yaw_of
from protocols import calibration, robot
from protocols.calibration import Calibration, CalibrationStatus, PoseName
from protocols.services import WORLD, Layout
from robotctl.cli import output
from robotctl.cli.exit_codes import CommandError, Exit
from robotctl.cli.output import Json, columns, note, warn
from robotctl.cli.target import address, call
from robotctl.client import Robot
from robotctl.remote_address import RemoteAddress

_READINGS = 25
_READINGS_HZ = 25


def command(
    pose: Annotated[PoseName | None, Option(help="Measure only this pose.")] = None,
    yes: Annotated[
        bool, Option("--yes", help="Ask nothing: the robot is limp, and held in --pose already.")
    ] = False,
    show: Annotated[bool, Option("--show", help="Show the calibration in use.")] = False,
    undo: Annotated[bool, Option("--undo", help="Go back to the calibration before.")] = False,
    reset: Annotated[bool, Option("--reset", help="Correct nothing. --undo reverses it.")] = False,
    as_json: Json = False,
) -> None:
    """Measure the joints' offsets and the IMU's level. You need a table and two hardback books."""
    if [show, undo, reset, pose is not None].count(True) > 1:
        raise CommandError("give only one of --pose, --show, --undo and --reset", Exit.USAGE)
    if yes and pose is None:
        raise CommandError("--yes needs --pose, as the robot is in one pose at a time", Exit.USAGE)
    if show:
        status = call(calibration.GET)
    elif undo:
        status = call(calibration.UNDO)
    elif reset:
        status = call(calibration.SET, Calibration())
    else:
        status = _calibrate([pose] if pose else list(POSES), ask=not yes)
    warn(status.problem)
    output.show(status, as_json, _describe(status.current))


def _calibrate(poses: list[PoseName], *, ask: bool) -> CalibrationStatus:
    status = call(calibration.GET)
    if not status.torque_off:
        if not ask:
            raise CommandError('hold the robot, and run "robotctl robot relax"', Exit.REFUSED)
        _ask("The torque will go off. Take the robot in your hands, then press Enter.")
        if not (relaxed := call(robot.RELAX)).accepted:
            raise CommandError(f"refused: {relaxed.reason}", Exit.REFUSED)
    applied = status.current
    measured = applied
    for name in poses:
        measured = (_guide if ask else _measure)(name, applied, measured)
    if measured is applied:
        raise CommandError("every pose was skipped, so nothing has changed")
    if call(calibration.GET).current != applied:
        raise CommandError("someone changed the calibration meanwhile: start again", Exit.BUSY)
    status = call(calibration.SET, measured)
    note('Stored and applied. "robotctl calibrate --undo" goes back. The robot is still limp.')
    return status


def _guide(name: PoseName, applied: Calibration, so_far: Calibration) -> Calibration:
    """Describe the pose, and measure it until that succeeds or the user skips it."""
    steps = (f"  {number}. {step}" for number, step in enumerate(POSES[name].steps, 1))
    note("", f"The pose for the {name}:", *steps)
    if _is_simulated():
        note(f'In the simulator, run "robotctl world hold {name}" in another terminal.')
    while _ask('Press Enter and hold it still for a second, or type "skip".') != "skip":
        try:
            return _measure(name, applied, so_far)
        except _RefusedPoseError as refusal:
            note(str(refusal))
    return so_far


class _RefusedPoseError(CommandError):
    """A pose could not be measured, and the user may try it again."""


def _measure(name: PoseName, applied: Calibration, so_far: Calibration) -> Calibration:
    """Returns `so_far` with this pose's corrections. `applied` is what robotd is using now."""
    with Robot(address()) as duck, contextlib.closing(duck.states(_READINGS_HZ)) as states:
        if not (imu := duck.health().imu) or not imu.ready:
            raise _RefusedPoseError('the IMU is not ready: see "robotctl health"', Exit.REFUSED)
        readings = [
            Reading(state.joints, state.safety.gravity, yaw_of(state.imu.quat))
            for state in itertools.islice(states, _READINGS)
            if state.imu
        ]
    try:
        return measure(POSES[name], readings, applied, so_far)
    except ImplausibleError as error:
        raise _RefusedPoseError(f"refused: {error}", Exit.REFUSED) from None


def _ask(prompt: str) -> str:
    note(prompt)
    if not (line := sys.stdin.readline()):
        raise CommandError("the input has ended, so the calibration is unchanged", Exit.REFUSED)
    return line.strip().lower()


def _is_simulated() -> bool:
    target = address()
    if isinstance(target, RemoteAddress):
        return False
    return Layout(target.robot.root.parent).socket(WORLD).exists()


def _describe(current: Calibration) -> Iterator[str]:
    if current == Calibration():
        yield "not calibrated: nothing is corrected"
        return
    offsets = [(joint.name, current.joint_offsets.get(joint.name)) for joint in JOINTS]
    rows = [*offsets, ("IMU roll", current.imu_roll), ("IMU pitch", current.imu_pitch)]
    yield from columns(
        (name, "not measured" if angle is None else f"{degrees(angle):+z.1f}°")
        for name, angle in rows
    )
