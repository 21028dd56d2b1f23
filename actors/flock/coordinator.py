"""The referee of one run. It moves nothing itself.

    search ── award ──► claim ── kicked ─────────────────────────► over
      ▲                   │ └─── kick_done ──► judging ── moved ──► over
      └── miss, silence ──┴───────────────────────┘

Every order stands until the next, and is sent again to a member that shows it has not got it.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from actors.flock import timing
from actors.flock.auction import KICKER, SPOTTER, Auction
from actors.flock.kick_lease import KickLease
from actors.flock.member_state import MemberState
from protocols.flock import Outcome, Step
from protocols.flock_messages import (
    COORDINATOR,
    MAX_TEXT,
    Bid,
    Claim,
    CoordinatorHeartbeat,
    Done,
    FlockMessage,
    Grant,
    Heartbeat,
    Hint,
    OrderStatus,
    Presence,
    Report,
    Role,
    RoleAssignment,
    Sighting,
    Task,
    TaskAnnouncement,
    Verdict,
    Wedge,
)

_LAST_WORDS = (OrderStatus.FELL, OrderStatus.BUDGET, OrderStatus.ABORTED)
_FLOCK_ROLES = {Role.KICK: KICKER, Role.SPOT: SPOTTER, Role.JUDGE: SPOTTER}


class Coordinator:
    """`quiet_at` is when the kicker of any earlier run must have stopped."""

    def __init__(
        self,
        task: Task,
        members: Sequence[str],
        *,
        host: str,
        node: str,
        now: float,
        quiet_at: float,
        send: Callable[[FlockMessage], None],
        note: Callable[[Step], None],
    ) -> None:
        self.task, self.members = task, tuple(sorted(set(members)))
        self.outcome: Outcome | None = None
        self.reason: str | None = None
        self.moved_m: float | None = None
        self.last_kicker: str | None = None
        self.closed = False
        """It is over, and has nothing more to send."""
        self.fence = KickLease(quiet_at)
        self._host, self._node, self._send, self._note = host, node, send, note
        self._began_at = self._now = self._manned_at = now
        self._beat_at = self._announced_at = self._deadline = -math.inf
        width = 360 / len(self.members)
        self._seats = {
            name: MemberState(name, Wedge(start_deg=n * width, end_deg=(n + 1) * width), now)
            for n, name in enumerate(self.members)
        }
        self._epochs, self._auction, self._rounds = itertools.count(1), Auction(), 0
        self._kicker: MemberState | None = None
        self._spotter: MemberState | None = None
        self._hint: Sighting | None = None
        self._rally_m = self._gap_m = 0.0
        self._say("flock_start", f"searching with {', '.join(self.members)}")
        self._announce()
        for seat in self._seats.values():
            self._order(seat, Role.SEARCH, wedge=seat.wedge)

    @property
    def t(self) -> float:
        return self._now - self._began_at

    def hear(self, message: FlockMessage, now: float) -> None:
        """A message of this task, or any presence."""
        self._now, seat = now, self._seats.get(message.src)
        if seat is None or self.closed:
            return
        if isinstance(message, Presence):
            self._on_presence(seat, message)
        elif isinstance(message, Bid):
            self._on_bid(seat, message)
        elif isinstance(message, Hint):
            self._hint = message.hint
        elif seat.node is None:
            self._on_unfenced(seat, message)

    def tick(self, now: float) -> None:
        self._now = now
        if self.outcome is None:
            self._watch_seats()
            self._advance()
        if now - self._beat_at >= timing.BEAT_S and not self.closed:
            self._beat()

    def end(self, outcome: Outcome, reason: str) -> None:
        if self.outcome is None:
            self.outcome, self.reason = outcome, reason
            self._kicker, self._deadline = None, self._now + timing.SILENCE_S
            self._say("flock_end", reason)
            for seat in self._seats.values():
                self._order(seat, Role.STOP)
            self._beat()

    def _on_presence(self, seat: MemberState, presence: Presence) -> None:
        if presence.node == seat.node and presence.stamp < seat.latest:
            return
        if seat.node not in (None, presence.node):
            self._drop(seat, "restarted")
        seat.node, seat.latest, seat.heard_at = presence.node, presence.stamp, self._now
        seat.in_run, seat.for_good = presence.task_id == self.task.task_id, False
        if not seat.in_run:
            self._drop(seat, "is in another run" if presence.task_id else None)
            return
        self.fence.hear(presence, self._now)
        if presence.unfit:
            self._drop(seat, presence.unfit)
            return
        self._readmit(seat)
        if presence.epoch != seat.epoch:
            self._repeat(seat)
        elif presence.done:
            self._on_answer(seat, presence.done)
        elif seat is self._kicker:
            self._grant(seat, presence)
            self._note_approach(seat, presence)

    def _on_unfenced(self, seat: MemberState, message: FlockMessage) -> None:
        """quackd's members answer once and name no order, so only `t` tells a repeat."""
        seat.heard_at, seat.in_run = self._now, True
        self._readmit(seat)
        if isinstance(message, Heartbeat) and message.role != seat.duty:
            self._repeat(seat)
        elif isinstance(message, Report | Verdict) and message.t > seat.latest:
            seat.latest, done = message.t, _as_done(message)
            if done.status in _LAST_WORDS:
                self._drop(seat, f"{done.status}: {done.detail}")
                seat.for_good = True
            elif seat is self._kicker and isinstance(message, Report):
                self._rally_m += message.ball_moved_m or 0.0  # Its short kicks add up.
                self._on_answer(seat, done.model_copy(update={"moved_m": self._rally_m}))
            else:
                self._on_answer(seat, done)

    def _on_bid(self, seat: MemberState, bid: Bid) -> None:
        if seat.duty is not Role.SEARCH or seat.out or self._now < seat.bids_from:
            return
        if seat.node and seat.order and bid.t < seat.order.t:
            return  # From before the ball last moved.
        needs = self.task.roles.get(bid.role or "")
        if self.task.roles and (needs is None or not set(needs.requires) <= set(bid.provides)):
            return
        if not self._auction.has_bid(seat.name):
            self._say("bid", f"{seat.name} sees the ball {bid.ball_dist_m:.2f} m away")
        self._auction.bid(
            bid.role if needs and bid.role else KICKER, seat.name, bid.ball_dist_m, self._now
        )

    def _on_answer(self, seat: MemberState, done: Done) -> None:
        if seat.answered or self.outcome:
            return
        match seat.duty, done.status:
            case Role.SEARCH, OrderStatus.SEARCH_EMPTY:
                seat.answered = True
                self._auction.withdraw(seat.name)
            case Role.KICK, OrderStatus.KICKED | OrderStatus.KICK_DONE if self._spotter:
                seat.answered, self._deadline = True, self._now + self.task.judge_timeout_s
                self._say("kick_done", f"{seat.name} has kicked: {self._spotter.name} judges")
                self._order(self._spotter, Role.JUDGE, kicker=seat.name)
            case (Role.KICK, OrderStatus.KICKED) | (Role.JUDGE, "moved"):
                self._on_sighted_move(seat, done.moved_m or 0.0)
            case (Role.KICK, OrderStatus.MISS | OrderStatus.KICK_DONE) | (
                Role.JUDGE,
                "not_moved" | "lost",
            ):
                self._miss(done.detail or done.status.replace("_", " "))

    def _on_sighted_move(self, witness: MemberState, moved_m: float) -> None:
        if moved_m < self.task.success_moved_m:
            self._miss(f"the ball moved only {moved_m:.2f} m")
            return
        self.moved_m = moved_m
        who = "" if witness is self._kicker else f"{witness.name} "
        seen = f"{who}saw the ball move {moved_m:.2f} m"
        self.end(Outcome.SUCCESS, f"{self.last_kicker} kicked, and {seen}")

    def _watch_seats(self) -> None:
        for seat in self._seats.values():
            if self._now - seat.heard_at > timing.SILENCE_S:
                self._drop(seat, "is silent")
        able = sum(not seat.out for seat in self._seats.values())
        if able >= max(1, len(self.task.roles)):
            self._manned_at = self._now

    def _advance(self) -> None:
        if self.t > self.task.timeout_s:
            self.end(Outcome.FAILURE, f"the ball had not moved after {self.task.timeout_s:g} s")
        elif self._now - self._manned_at > timing.NOBODY_S:
            out = [f"{seat.name} {seat.out}" for seat in self._seats.values() if seat.out]
            self.end(Outcome.FAILURE, f"too few members can act: {'; '.join(out[:5])}")
        elif self._kicker:
            if self._now > self._deadline:
                self._miss("no verdict came" if self._kicker.answered else "out of time")
        else:
            self._settle_search()

    def _settle_search(self) -> None:
        roles = (self.task.roles.keys() or {KICKER}) - ({SPOTTER} if self._spotter else set())
        winners = self._auction.award(roles, self.last_kicker, self._now)
        if winners and self._now >= self.fence.open_at:
            self._award(winners)
        elif not winners:
            able = [s for s in self._seats.values() if s.duty is Role.SEARCH and not s.out]
            bidders = [seat for seat in able if self._auction.has_bid(seat.name)]
            empty = [seat for seat in able if seat.answered and seat not in bidders]
            if empty and len(empty) + len(bidders) == len(able) and len(bidders) < len(roles):
                self._search_again(empty)

    def _search_again(self, seats: list[MemberState]) -> None:
        self._rounds += 1
        if self._rounds >= self.task.max_search_rounds:
            who = "only one member" if self._auction.bids or self._spotter else "nobody"
            self.end(Outcome.FAILURE, f"{who} found the ball in {self._rounds} rounds of searching")
            return
        self._say("wedges_rotated", "widening the search")
        for seat in seats:
            start, end = seat.wedge.start_deg, seat.wedge.end_deg
            half = (end - start) / 2
            seat.wedge = Wedge(start_deg=start + half, end_deg=end + half)
            last = self._rounds + 1 == self.task.max_search_rounds
            self._order(seat, Role.SEARCH, wedge=None if last and self._rounds > 1 else seat.wedge)

    def _award(self, winners: dict[str, str]) -> None:
        kicker = self._kicker = self._seats[winners[KICKER]]
        self.last_kicker, self._deadline = kicker.name, self._now + timing.CLAIM_S
        self._gap_m = self._auction.bids[KICKER][kicker.name]
        self._auction, self._rounds = Auction(), 0
        self._say("auction_decision", f"{kicker.name} wins, at {self._gap_m:.2f} m")
        if SPOTTER in winners:
            self._spotter = self._seats[winners[SPOTTER]]
            self._order(self._spotter, Role.SPOT)
        assignments = {**winners, SPOTTER: self._spotter.name} if self._spotter else {}
        self._post(Claim, kicker=kicker.name, lease_s=timing.CLAIM_S, assignments=assignments)
        for seat in self._seats.values():
            if seat is not kicker and seat is not self._spotter:
                self._order(seat, Role.YIELD)
        self._order(kicker, Role.KICK, hint=self._hint if self.task.frame_hints else None)

    def _grant(self, seat: MemberState, presence: Presence) -> None:
        self.fence.granted(presence.node, seat.epoch, self._now)
        terms = {"epoch": seat.epoch, "stamp": presence.stamp, "lease_s": timing.LEASE_S}
        self._post(Grant, node=self._node, holder=presence.node, **terms)

    def _note_approach(self, seat: MemberState, presence: Presence) -> None:
        if presence.pose and presence.ball:
            gap_m = math.dist(presence.pose[:2], presence.ball)
            if gap_m <= self._gap_m / 2:
                self._gap_m = gap_m
                self._say("approach", f"{seat.name} is {gap_m:.2f} m from the ball")

    def _miss(self, why: str) -> None:
        kicker, self._kicker = self._kicker, None
        if kicker is None:
            return
        kicker.bids_from = self._now + timing.COOLDOWN_S
        self._say("miss", f"{kicker.name} missed: {why}")
        for seat in self._seats.values():
            self._order(seat, Role.SPOT if seat is self._spotter else Role.SEARCH)

    def _drop(self, seat: MemberState, why: str | None) -> None:
        """Take away its bids and its role. With a reason, it is out until it shows otherwise."""
        if self.outcome or seat.for_good:
            return
        if why and why != seat.out:
            seat.out = why
            self._say("member_excluded", f"{seat.name} {why}")
        self._auction.withdraw(seat.name)
        if seat is self._spotter:
            self._spotter = None
            self._order(seat, Role.YIELD if self._kicker else Role.SEARCH)
            self._miss("its spotter is out")
        elif seat is self._kicker:
            self._miss("it is out")

    def _readmit(self, seat: MemberState) -> None:
        if seat.out and not seat.for_good and not self.outcome:
            seat.out = None
            self._say("member_back", f"{seat.name} is back")
            self._order(seat, Role.YIELD if self._kicker else Role.SEARCH)

    def _order(self, seat: MemberState, duty: Role, **details: Any) -> None:
        seat.order = RoleAssignment(
            t=self.t,
            src=COORDINATOR,
            task_id=self.task.task_id,
            duck=seat.name,
            role=duty,
            flock_role=_FLOCK_ROLES.get(duty) if self.task.roles else None,
            seq=next(self._epochs),
            **details,
        )
        seat.answered, seat.sent_at = False, self._now
        self._send(seat.order)

    def _repeat(self, seat: MemberState) -> None:
        if seat.order and self._now - seat.sent_at >= timing.BEAT_S / 2:
            seat.sent_at = self._now
            # With a new time, or the bus would drop it as a duplicate.
            self._send(seat.order.model_copy(update={"t": self.t}))

    def _announce(self) -> None:
        self._announced_at = self._now
        self._post(TaskAnnouncement, task=self.task, members=self.members)

    def _beat(self) -> None:
        self._beat_at, over = self._now, self.outcome is not None
        self._post(CoordinatorHeartbeat, node=self._node, host=self._host, over=over)
        if over:
            self.closed = self._now >= self._deadline
        elif self._now > self._announced_at and not all(s.in_run for s in self._seats.values()):
            self._announce()

    def _post(self, kind: Callable[..., FlockMessage], **fields: Any) -> None:
        self._send(kind(t=self.t, src=COORDINATOR, task_id=self.task.task_id, **fields))

    def _say(self, kind: str, text: str) -> None:
        self._note(Step(t=round(self.t, 2), kind=kind, text=text))


def _as_done(message: Report | Verdict) -> Done:
    if isinstance(message, Verdict):
        return Done(status=message.verdict, moved_m=message.moved_m)
    detail = message.detail[:MAX_TEXT]
    return Done(status=message.status, detail=detail, moved_m=message.ball_moved_m)
