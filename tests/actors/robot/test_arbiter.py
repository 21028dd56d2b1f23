import contextlib

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from actors.robot.arbiter import LEASE_S, BodyPart, CommandArbiter, CommandRefusedError
from protocols.callers import Priority
from tests.support.callers import caller

LEGS, HEAD = BodyPart


def push(authority, who, now):
    authority.check_twist(who, now, resting=False)
    authority.grant(LEGS, who, now)


def obeyed(action, *arguments, **options):
    try:
        action(*arguments, **options)
    except CommandRefusedError:
        return False
    return True


class Drivers(RuleBasedStateMachine):
    """Two peers of each class push, rest, stop, halt, resume and reconnect in any order."""

    seats = st.integers(0, 2 * len(Priority) - 1)

    def __init__(self):
        super().__init__()
        self.authority, self.now = CommandArbiter(), 0.0
        self.callers = [caller(rank, f"{rank} {n}") for rank in Priority for n in (1, 2)]
        self.halt_rank = None
        self.last_push = {}
        self.must_let_go = set()
        self.granted = (None, -9.0)

    @rule(seconds=st.sampled_from([0.02, 0.3, 0.7, 1.5]))
    def wait(self, seconds):
        self.now += seconds

    @rule(seat=seats)
    def push(self, seat):
        who, holder = self.callers[seat], self.authority.holder(LEGS, self.now)
        if self.now - self.last_push.get(seat, -9) >= 1:
            self.must_let_go.discard(seat)
        self.last_push[seat] = self.now
        if self.halt_rank:
            self.must_let_go.add(seat)
        free = holder in (None, who) or who.peer.rank.outranks(holder.peer.rank)
        moved = obeyed(push, self.authority, who, self.now)
        assert moved == (free and seat not in self.must_let_go)
        if moved:
            self.granted = (who, self.now)

    @rule(seat=seats)
    def rest(self, seat):
        with contextlib.suppress(CommandRefusedError):
            self.authority.check_twist(self.callers[seat], self.now, resting=True)
        self.last_push.pop(seat, None)

    @rule(seat=seats)
    def stop(self, seat):
        self.rest(seat)
        self.authority.stop(self.callers[seat].peer, sparing=self.callers[seat])
        self.must_let_go |= set(self.last_push)

    @rule(seat=seats)
    def halt(self, seat):
        rank = self.callers[seat].peer.rank
        self.authority.halt(self.callers[seat])
        self.must_let_go |= set(self.last_push)
        self.granted = (None, -9.0)
        if not self.halt_rank or rank.outranks(self.halt_rank):
            self.halt_rank = rank

    @rule(seat=seats)
    def resume(self, seat):
        rank = self.callers[seat].peer.rank
        entitled = not self.halt_rank or rank is Priority.LOCAL or not self.halt_rank.outranks(rank)
        assert obeyed(self.authority.resume, self.callers[seat]) == entitled
        if entitled:
            self.halt_rank = None

    @rule(seat=seats)
    def reconnect(self, seat):
        old = self.callers[seat]
        self.authority.release(old, self.now)
        self.callers[seat] = caller(old.peer.rank, old.peer.name)
        if self.granted[0] == old:
            self.granted = (None, -9.0)

    @invariant()
    def the_one_holder_is_the_last_driver_obeyed(self):
        who, at = self.granted
        assert self.authority.holder(LEGS, self.now) == (who if self.now < at + 1 else None)

    @invariant()
    def a_halt_refuses_everyone(self):
        assert bool(self.authority.halted_by) == bool(self.halt_rank)
        if self.halt_rank:
            assert not any(obeyed(self.authority.check, HEAD, c, self.now) for c in self.callers)


TestDrivers = Drivers.TestCase


def test_an_equal_class_is_told_who_has_the_legs_until_the_lease_lapses():
    authority, first, second = (
        CommandArbiter(),
        caller("network", "alice"),
        caller("network", "bob"),
    )
    push(authority, first, 0)
    with pytest.raises(CommandRefusedError, match=r"alice \[network\] has the legs"):
        push(authority, second, 0.99)
    push(authority, second, 1.0)
    assert authority.holder(LEGS, 1.0) == second


def test_the_head_has_a_lease_of_its_own_that_outlasts_a_second():
    authority, walker, looker = CommandArbiter(), caller("local"), caller("flock")
    push(authority, walker, 0)
    authority.check(HEAD, looker, 0)
    authority.grant(HEAD, looker, 0)
    assert authority.holder(HEAD, LEASE_S[HEAD] - 0.1) == looker


def test_a_resting_stick_takes_nothing_from_a_lower_class():
    authority, agent = CommandArbiter(), caller("network")
    push(authority, agent, 0)
    assert not obeyed(authority.check_twist, caller("gamepad"), 0.1, resting=True)
    assert authority.holder(LEGS, 0.1) == agent


def test_only_someone_with_the_robot_may_power_it_down_over_a_driver_or_a_halt():
    authority = CommandArbiter()
    push(authority, caller("gamepad"), 0)
    assert obeyed(authority.check_power_down, caller("local"), 0)
    assert not obeyed(authority.check_power_down, caller("network"), 0)
    authority.halt(caller("gamepad"))
    assert obeyed(authority.check_power_down, caller("local"), 5)
    assert not obeyed(authority.check_power_down, caller("network"), 5)
