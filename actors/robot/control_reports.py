"""The reports that the control actor sends to the socket actor, for health and `robot.state`."""

from typing import Any, Self

from actors.body.joints import Angles, HeadAngles
from actors.robot.arbiter import BodyPart
from actors.robot.bus_data import BusSample, BusStatus
from actors.robot.controller import Controller
from actors.robot.controller_state import Decision
from actors.robot.motion_state_machine import MotionState
from actors.robot.rate_keeper import RateKeeper
from protocols.actor_messages import Message
from protocols.base_models import Vector
from protocols.robot_settings import PolicySettings
from protocols.session import Peer
from protocols.standing_orders import Stop
from protocols.state import GoalStatus

_LIMP = (MotionState.LIMP, MotionState.LIMP_FALL)


class TickReport(Message):
    """One control tick, as plain values: a Decision's nested classes are slower to pickle."""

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
    position: Vector
    yaw: float
    limp: bool
    volts: float | None
    holder: Peer | None
    head_holder: Peer | None
    halted_by: Peer | None
    last_stop: Stop | None
    goal: GoalStatus | None
    busy: bool
    source: str | None

    def pack(self) -> dict[str, Any]:
        return vars(self) | {"sample": self.sample and vars(self.sample)}

    @classmethod
    def unpack(cls, fields: dict[str, Any]) -> Self:
        sample = fields["sample"] and BusSample(**fields["sample"])
        return super().unpack(fields | {"sample": sample})


class StatusReport(Message):
    """Sent before a TickReport if the bus status has changed, so about once a second."""

    bus_status: BusStatus
    policy_files: dict[str, str]
    skills: tuple[str, ...]
    gait_error: str | None
    why_no_policy: str | None
    policy_fallbacks: tuple[str, ...]
    guard_armed: bool
    """Lets a restarted socket actor arm its depth guard again, even while tofd is down."""


class PoliciesInUse(Message):
    """For the black box. It is sent before the first segment that these policies made."""

    checksums: dict[str, int]
    settings: PolicySettings


def tick_report(
    controller: Controller, decision: Decision, rate: RateKeeper, now: float
) -> TickReport:
    state = controller.state
    legs = controller.arbiter.holder(BodyPart.LEGS, now)
    head = controller.arbiter.holder(BodyPart.HEAD, now)
    current = state.motion.current
    found_limp = current is MotionState.FOUND and not state.bus_status.torque_on
    return TickReport(
        began_at=rate.began_at,
        at=now,
        ticks=rate.ticks,
        missed=rate.missed,
        achieved_hz=rate.achieved_hz,
        sample=state.sample,
        targets=state.motion.targets,
        gain=decision.drive.gain if decision.drive else None,
        requested=decision.requested,
        applied=decision.command.twist,
        head=decision.command.head,
        limits=decision.limits,
        activity=decision.activity,
        fallen=decision.fallen,
        position=decision.position,
        yaw=decision.yaw,
        limp=found_limp or current in _LIMP,
        volts=state.battery.volts,
        holder=legs.peer if legs else None,
        head_holder=head.peer if head else None,
        halted_by=state.orders.halted_by,
        last_stop=state.orders.last_stop,
        goal=controller.goals.latest,
        busy=controller.motion.in_motion,
        source=state.filter.setpoint.source,
    )


def status_report(controller: Controller) -> StatusReport:
    registry = controller.registry
    return StatusReport(
        bus_status=controller.state.bus_status,
        policy_files=registry.files,
        skills=registry.skills,
        gait_error=registry.gait_error,
        why_no_policy=controller.why_no_policy(),
        policy_fallbacks=registry.fallbacks,
        guard_armed=controller.state.clearance.armed,
    )
