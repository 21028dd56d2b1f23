"""Coordinates one run: it holds the auction, gives each member its role and decides the outcome.

In a run, the members search for a ball and bid their distances to it. The nearest becomes the
kicker. The run succeeds if the ball moves far enough, as judged by the kicker or, if the run has
one, by a second member called the spotter. If the kicker misses, falls silent or runs out of time,
the search starts again.

An order is a ROLE message to one member, and holds until that member's next order. Orders are
numbered by a rising epoch (`seq`). An order is sent again if its member reports another epoch.

Members may also be run by quackd, third-party flocking software that knows no epochs or leases.
"""

import itertools
import math
from dataclasses import dataclass
from typing import Any

from actors.flock import timing
from actors.flock.coordinator import Coordinator, Host, Mandate
from actors.flock.kick.auction import KICKER, SPOTTER, Auction
from actors.flock.kick.kick_lease import KickLease
from actors.flock.kick.run_trajectories import Trajectories
from protocols import flock_messages as msg
from protocols.flock import Outcome, Run, Start
from protocols.flock_messages import Done, FlockMessage, OrderStatus, Presence, Role, Wedge

SPOTTER_RUN_ROLES = {
    SPOTTER: msg.RoleNeeds(requires=("observe", "gaze")),
    KICKER: msg.RoleNeeds(requires=("go_to", "kick")),
}
_FATAL_STATUSES = (OrderStatus.FELL, OrderStatus.BUDGET, OrderStatus.ABORTED)
_AUCTION_ROLES = {Role.KICK: KICKER, Role.SPOT: SPOTTER, Role.JUDGE: SPOTTER}


@dataclass
class MemberState:
    """What the coordinator knows about one member."""

    name: str
    wedge: Wedge
    last_contact_at: float
    node_id: str | None = None  # None for quackd's members, which send no presence messages.
    newest_stamp: float = -math.inf  # The time in its newest presence message or quackd result.
    has_task: bool = False
    order: msg.RoleAssignment | None = None
    order_sent_at: float = -math.inf
    result_handled: bool = False  # The result of its current order has been acted on.
    excluded: str | None = None  # Why it cannot take part at the moment.
    excluded_for_good: bool = False
    may_bid_at: float = -math.inf

    @property
    def role(self) -> Role | None:
        return self.order.role if self.order else None


def begin(start: Start, host: Host, mandate: Mandate, now: float) -> "KickCoordinator":
    task = msg.Task(
        task_id=mandate.task_id,
        name="flock-kick",
        goal="Find the ball, and have the nearest duck kick it.",
        timeout_s=start.timeout_s,
        max_search_rounds=3,
        roles=SPOTTER_RUN_ROLES if start.spotter else {},
        frame_hints=start.spotter,
        judge_timeout_s=25,
    )
    return KickCoordinator(task, host, mandate, now)


class KickCoordinator(Coordinator):
    """One that takes a run over starts from the search, as it cannot know where the ball lies."""

    def __init__(self, task: msg.Task, host: Host, mandate: Mandate, now: float) -> None:
        super().__init__(host, mandate, now)
        self.task = task
        self.lease = KickLease()
        self._moved_m: float | None = None
        self._trajectories = Trajectories()
        self._last_quorum_at = now
        self._deadline = -math.inf  # For the kick, and then for the verdict.
        self._epochs = itertools.count(mandate.term * msg.EPOCHS_PER_TERM + 1)
        self._auction = Auction()
        self._search_rounds = 0
        self._kicker: MemberState | None = None
        self._spotter: MemberState | None = None
        self._last_kicker: str | None = None
        self._hint: msg.Sighting | None = None
        self._quackd_kicks_m = 0.0
        self._logged_distance_m = 0.0
        width = 360 / len(self.member_names)
        self._members = {
            name: MemberState(name, Wedge(start_deg=n * width, end_deg=(n + 1) * width), self.now)
            for n, name in enumerate(self.member_names)
        }
        self._log("flock_start", f"searching with {', '.join(self.member_names)}")
        self._announce_task()
        for member in self._members.values():
            self._order(member, Role.SEARCH, wedge=member.wedge)

    def progress(self, skip_steps: int = 0) -> Run:
        details: dict[str, object] = {"kicker": self._last_kicker, "moved_m": self._moved_m}
        if self.outcome:
            details["trails"] = self._trajectories.robot_trails()
            details["ball"] = tuple(point.rounded() for point in self._trajectories.ball_path)
        return super().progress(skip_steps).model_copy(update=details)

    @property
    def grants_expire_at(self) -> float:
        return self.lease.free_at

    def wait_for_grants(self, until: float) -> None:
        self.lease.wait_until(until)

    def _on_member_message(self, message: FlockMessage) -> None:
        member = self._members[message.src]
        if isinstance(message, Presence):
            if message.task_id == self.task_id and not self.outcome:
                self._trajectories.on_presence(message, self._last_kicker)
            self._on_presence(member, message)
        elif isinstance(message, msg.Bid):
            self._on_bid(member, message)
        elif isinstance(message, msg.Hint):
            self._hint = message.hint
        elif member.node_id is None:
            self._on_quackd_message(member, message)

    def _on_end(self) -> None:
        self._kicker = None
        for member in self._members.values():
            self._order(member, Role.STOP)

    def _on_presence(self, member: MemberState, presence: Presence) -> None:
        if presence.node == member.node_id and presence.stamp < member.newest_stamp:
            return
        if member.node_id not in (None, presence.node):
            self._exclude(member, "restarted")
        member.node_id = presence.node
        member.newest_stamp = presence.stamp
        member.last_contact_at = self.now
        member.has_task = presence.task_id == self.task_id
        member.excluded_for_good = False
        if not member.has_task:
            self._exclude(member, "is in another run" if presence.task_id else None)
            return
        self.lease.release_if_finished(presence, self.now)
        if presence.unfit:
            self._exclude(member, presence.unfit)
            return
        self._readmit(member)
        if member.order and presence.epoch != member.order.seq:
            self._resend_order(member)
        elif presence.done:
            self._on_result(member, presence.done)
        elif member is self._kicker:
            self._on_kicker_presence(presence)

    def _on_kicker_presence(self, presence: Presence) -> None:
        """Renew the kicker's lease, and log each time that its distance to the ball halves."""
        if not self.electorate.is_unopposed(self.run_time):
            return
        self.lease.grant(presence.node, presence.epoch, self.now)
        terms = {"epoch": presence.epoch, "stamp": presence.stamp, "lease_s": timing.LEASE_S}
        self._publish(msg.Grant, node=self.host.node_id, holder=presence.node, **terms)
        if presence.pose and presence.ball:
            distance_m = math.dist(presence.pose[:2], presence.ball)
            if distance_m <= self._logged_distance_m / 2:
                self._logged_distance_m = distance_m
                self._log("approach", f"{presence.src} is {distance_m:.2f} m from the ball")

    def _on_quackd_message(self, member: MemberState, message: FlockMessage) -> None:
        member.last_contact_at = self.now
        member.has_task = True
        self._readmit(member)
        if isinstance(message, msg.Heartbeat) and message.role != member.role:
            self._resend_order(member)
        # quackd's results carry no epoch, so a duplicate can be recognised only by its time.
        elif isinstance(message, msg.Report | msg.Verdict) and message.t > member.newest_stamp:
            member.newest_stamp = message.t
            result = _as_result(message)
            if result.status in _FATAL_STATUSES:
                self._exclude(member, f"{result.status}: {result.detail}")
                member.excluded_for_good = True
                return
            if member is self._kicker and isinstance(message, msg.Report):
                # quackd's members kick a short way, so success is judged on the sum of their kicks.
                self._quackd_kicks_m += message.ball_moved_m or 0.0
                result = result.model_copy(update={"moved_m": self._quackd_kicks_m})
            self._on_result(member, result)

    def _on_bid(self, member: MemberState, bid: msg.Bid) -> None:
        if member.role is not Role.SEARCH or member.excluded or self.now < member.may_bid_at:
            return
        if member.node_id and member.order and bid.t < member.order.t:
            return  # The bid is older than this search, so the ball may have moved since.
        needs = self.task.roles.get(bid.role or "")
        if self.task.roles and (needs is None or not set(needs.requires) <= set(bid.provides)):
            return
        if not self._auction.has_bid(member.name):
            self._log("bid", f"{member.name} sees the ball {bid.ball_dist_m:.2f} m away")
        role = bid.role if needs and bid.role else KICKER
        self._auction.bid(role, member.name, bid.ball_dist_m, self.now)

    def _on_result(self, member: MemberState, result: Done) -> None:
        if member.result_handled or self.outcome:
            return
        match member.role, result.status:
            case Role.SEARCH, "search_empty":
                member.result_handled = True
                self._auction.withdraw(member.name)
            case Role.KICK, "kicked" | "kick_done" if self._spotter:
                member.result_handled = True
                self._deadline = self.now + self.task.judge_timeout_s
                self._log("kick_done", f"{member.name} has kicked: {self._spotter.name} judges")
                self._order(self._spotter, Role.JUDGE, kicker=member.name)
            case (Role.KICK, "kicked") | (Role.JUDGE, "moved"):
                self._on_ball_moved(member, result.moved_m or 0.0)
            case (Role.KICK, "miss" | "kick_done") | (Role.JUDGE, "not_moved" | "lost"):
                self._on_miss(result.detail or result.status.replace("_", " "))

    def _on_ball_moved(self, observer: MemberState, moved_m: float) -> None:
        if moved_m < self.task.success_moved_m:
            self._on_miss(f"the ball moved only {moved_m:.2f} m")
            return
        self._moved_m = moved_m
        who = "" if observer is self._kicker else f"{observer.name} "
        seen = f"{who}saw the ball move {moved_m:.2f} m"
        self.end(Outcome.SUCCESS, f"{self._last_kicker} kicked, and {seen}")

    def _on_miss(self, reason: str) -> None:
        if self._kicker is None:
            return
        self._kicker.may_bid_at = self.now + timing.MISS_COOLDOWN_S
        self._log("miss", f"{self._kicker.name} missed: {reason}")
        self._kicker = None
        for member in self._members.values():
            self._order(member, Role.SPOT if member is self._spotter else Role.SEARCH)

    def _check_members(self) -> None:
        for member in self._members.values():
            if self.now - member.last_contact_at > timing.SILENCE_TIMEOUT_S:
                self._exclude(member, "is silent")
        active = [member for member in self._members.values() if not member.excluded]
        if len(active) >= max(1, len(self.task.roles)):
            self._last_quorum_at = self.now

    def _advance(self) -> None:
        self._check_members()
        is_due = self.now - self._announced_at >= timing.HEARTBEAT_S
        if is_due and not all(member.has_task for member in self._members.values()):
            self._announce_task()
        if self.run_time > self.task.timeout_s:
            self.end(Outcome.FAILURE, f"the ball had not moved after {self.task.timeout_s:g} s")
        elif self.now - self._last_quorum_at > timing.QUORUM_TIMEOUT_S:
            reasons = [f"{m.name} {m.excluded}" for m in self._members.values() if m.excluded]
            self.end(Outcome.FAILURE, f"too few members can act: {'; '.join(reasons[:5])}")
        elif self._kicker is None:
            self._advance_search()
        elif self.now > self._deadline:
            self._on_miss("no verdict came" if self._kicker.result_handled else "out of time")

    def _advance_search(self) -> None:
        roles = (self.task.roles.keys() or {KICKER}) - ({SPOTTER} if self._spotter else set())
        if winners := self._auction.award(roles, self._last_kicker, self.now):
            if self.now >= self.lease.free_at:
                self._assign_roles(winners)
            return
        searchers = [m for m in self._members.values() if m.role is Role.SEARCH and not m.excluded]
        without_bid = [member for member in searchers if not self._auction.has_bid(member.name)]
        too_few_bids = len(searchers) - len(without_bid) < len(roles)
        if without_bid and too_few_bids and all(member.result_handled for member in without_bid):
            self._search_again(without_bid)

    def _search_again(self, members: list[MemberState]) -> None:
        """Shift each member's wedge (its range of headings to search) by half its width.

        If the task allows three or more rounds, the last one searches the full circle instead.
        """
        self._search_rounds += 1
        rounds = self._search_rounds
        if rounds >= self.task.max_search_rounds:
            who = "only one member" if self._auction.bids or self._spotter else "nobody"
            self.end(Outcome.FAILURE, f"{who} found the ball in {rounds} rounds of searching")
            return
        self._log("wedges_rotated", "widening the search")
        full_circle = rounds > 1 and rounds + 1 == self.task.max_search_rounds
        for member in members:
            start, end = member.wedge.start_deg, member.wedge.end_deg
            half = (end - start) / 2
            member.wedge = Wedge(start_deg=start + half, end_deg=end + half)
            self._order(member, Role.SEARCH, wedge=None if full_circle else member.wedge)

    def _assign_roles(self, winners: dict[str, str]) -> None:
        kicker = self._members[winners[KICKER]]
        self._kicker = kicker
        self._last_kicker = kicker.name
        self._deadline = self.now + timing.CLAIM_TIMEOUT_S
        self._logged_distance_m = self._auction.bids[KICKER][kicker.name]
        self._auction = Auction()
        self._search_rounds = 0
        self._log("auction_decision", f"{kicker.name} wins, at {self._logged_distance_m:.2f} m")
        if SPOTTER in winners:
            self._spotter = self._members[winners[SPOTTER]]
            self._order(self._spotter, Role.SPOT)
        roles = {**winners, SPOTTER: self._spotter.name} if self._spotter else {}
        self._publish(
            msg.Claim, kicker=kicker.name, lease_s=timing.CLAIM_TIMEOUT_S, assignments=roles
        )
        for member in self._members.values():
            if member is not kicker and member is not self._spotter:
                self._order(member, Role.YIELD)
        self._order(kicker, Role.KICK, hint=self._hint if self.task.frame_hints else None)

    def _exclude(self, member: MemberState, reason: str | None) -> None:
        """Cancel a member's bids, and its role if it is the kicker or the spotter.

        Given a reason, also exclude the member until `_readmit`.
        """
        if self.outcome or member.excluded_for_good:
            return
        if reason and reason != member.excluded:
            member.excluded = reason
            self._log("member_excluded", f"{member.name} {reason}")
        self._auction.withdraw(member.name)
        if member is self._spotter:
            self._spotter = None
            self._order(member, Role.YIELD if self._kicker else Role.SEARCH)
            self._on_miss("its spotter is out")
        elif member is self._kicker:
            self._on_miss("it is out")

    def _readmit(self, member: MemberState) -> None:
        if member.excluded and not member.excluded_for_good and not self.outcome:
            member.excluded = None
            self._log("member_back", f"{member.name} is back")
            self._order(member, Role.YIELD if self._kicker else Role.SEARCH)

    def _order(self, member: MemberState, role: Role, **details: Any) -> None:
        details["flock_role"] = _AUCTION_ROLES.get(role) if self.task.roles else None
        member.order = self._publish(
            msg.RoleAssignment, duck=member.name, role=role, seq=next(self._epochs), **details
        )
        member.order_sent_at = self.now
        member.result_handled = False

    def _resend_order(self, member: MemberState) -> None:
        if member.order and self.now - member.order_sent_at >= timing.HEARTBEAT_S / 2:
            member.order_sent_at = self.now
            # The copy needs a new time, or its receiver would drop it as a duplicate.
            self.host.send(member.order.model_copy(update={"t": self.run_time}))

    def _announce_task(self) -> None:
        self._announced_at = self.now
        self._publish(msg.TaskAnnouncement, task=self.task, members=self.member_names)


def _as_result(message: msg.Report | msg.Verdict) -> Done:
    if isinstance(message, msg.Verdict):
        return Done(status=message.verdict, moved_m=message.moved_m)
    detail = message.detail[: msg.MAX_TEXT]
    return Done(status=message.status, detail=detail, moved_m=message.ball_moved_m)
