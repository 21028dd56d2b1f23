"""What the control actor tells the desk. Health and state are made from these, never by asking."""

from actors.body.joints import Angles
from actors.robot.arbiter import BodyPart
from actors.robot.command_handlers import why_no_policy
from actors.robot.controller import Controller
from actors.robot.depth_guard import UNGUARDED, Clearance
from actors.robot.hardware import BusSample, BusStatus
from actors.robot.policy.command import HeadAngles
from actors.robot.rate_keeper import RateKeeper
from actors.robot.state_machine import MotionState
from protocols.messages import Message
from protocols.models import Vector
from protocols.session import Peer


class TickReport(Message):
    began_at: float
    at: float
    ticks: int
    missed: int
    achieved_hz: float | None
    sample: BusSample | None
    targets: Angles | None
    gain: int | None
    requested: Vector
    applied: Vector
    head: HeadAngles
    limits: tuple[str, ...]
    activity: str
    fallen: bool
    limp: bool
    volts: float | None
    position: Vector
    yaw: float
    holder: Peer | None
    head_holder: Peer | None
    halted_by: Peer | None


class SlowReport(Message):
    """Sent when the hardware's condition changes, which is about once a second."""

    condition: BusStatus
    policy_files: dict[str, str]
    policy_checksums: dict[str, int]
    skills: tuple[str, ...]
    policy_problem: str | None
    """The release's fault."""
    policy_unavailable: str | None
    policy_fallbacks: tuple[str, ...]
    guard_armed: bool
    """So that a desk that has restarted knows of the sensor, even if tofd is down."""


class HaltChanged(Message):
    halted_by: Peer | None


class Cleared(Message):
    """The one message that goes the other way."""

    clearance: Clearance


def tick_report(controller: Controller, metronome: RateKeeper, now: float) -> TickReport:
    posture, steering, authority = controller.posture, controller.steering, controller.authority
    legs, head = (authority.holder(part, now) for part in BodyPart)
    drive = posture.drive
    unpowered = posture.stage is MotionState.FOUND and not controller.condition.torque_on
    return TickReport(
        began_at=metronome.began_at,
        at=now,
        ticks=metronome.ticks,
        missed=metronome.missed,
        achieved_hz=metronome.achieved_hz,
        sample=controller.sample,
        targets=posture.targets,
        gain=drive.gain if drive else None,
        requested=steering.requested,
        applied=steering.command.twist,
        head=steering.command.head,
        limits=tuple(sorted(limit.value for limit in controller.limits)),
        activity=posture.label,
        fallen=bool(posture.falls.fallen),
        limp=unpowered or posture.stage in (MotionState.LIMP, MotionState.LIMP_FALL),
        volts=controller.battery.volts,
        position=controller.odometer.position,
        yaw=controller.odometer.yaw,
        holder=legs.peer if legs else None,
        head_holder=head.peer if head else None,
        halted_by=authority.halted_by,
    )


def slow_report(controller: Controller) -> SlowReport:
    repertoire = controller.repertoire
    return SlowReport(
        condition=controller.condition,
        policy_files=repertoire.files,
        policy_checksums=repertoire.checksums,
        skills=repertoire.skills,
        policy_problem=repertoire.problem,
        policy_unavailable=why_no_policy(controller),
        policy_fallbacks=repertoire.fallbacks,
        guard_armed=controller.clearance != UNGUARDED,
    )
