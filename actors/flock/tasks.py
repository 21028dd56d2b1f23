"""The table of what a flock can do together. A task is a coordinator, a member and a driver."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from actors.body.planar_geometry import PlanarPose
from actors.flock.behaviour import coordinator as behaviour_coordinator
from actors.flock.behaviour.driver import BehaviourDriver
from actors.flock.behaviour.member import BehaviourMember
from actors.flock.coordinator import Coordinator, Host, Mandate
from actors.flock.kick import coordinator as kick_coordinator
from actors.flock.kick.driver import KickDriver
from actors.flock.kick.member import KickMember
from actors.flock.kick.role_actions import ROLE_ACTIONS, RoleActions
from actors.flock.member import Member
from actors.flock.rejoin_guard import RejoinGuard
from actors.runtime.asyncio_actor import AsyncioActor
from protocols import flock_messages as msg
from protocols.flock import Start

COORDINATORS: Mapping[str, Callable[[Start, Host, Mandate, float], Coordinator]] = {
    "kick": kick_coordinator.begin,
    "behaviour": behaviour_coordinator.begin,
}


@dataclass(frozen=True)
class MemberFactory:
    """Makes the member for a run, from the message that announces it."""

    odometry_origin: PlanarPose | None = None
    role_actions: Mapping[msg.Role, RoleActions] = field(default_factory=lambda: ROLE_ACTIONS)

    def make(self, host: Host, announcement: msg.Announcement, now: float) -> Member:
        match announcement:
            case msg.TaskAnnouncement():
                return KickMember(host, announcement, now, self.role_actions, self.odometry_origin)
            case msg.BehaviourPlan():
                return BehaviourMember(host, announcement, now)


class Driver(Protocol):
    """Does a task's I/O. It treats another task's member or action as None."""

    def prepare(self, member: Member | None) -> None:
        """Called before each tick."""

    def perform(self, asked: object) -> None:
        """Called with what the member's tick returned."""


def drivers(
    actor: AsyncioActor[Any], flock_time: Callable[[], float], guard: RejoinGuard
) -> tuple[Driver, ...]:
    return KickDriver(actor, flock_time, guard), BehaviourDriver(actor)
