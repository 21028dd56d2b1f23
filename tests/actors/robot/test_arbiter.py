"""The rules for who may drive: leases, stops and the halt."""

import contextlib

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from actors.robot.arbiter import (
    LEASE_S,
    ArbiterState,
    BodyPart,
    CommandArbiter,
    CommandRefusedError,
)
from protocols.standing_orders import StandingOrders
from protocols.via_and_priority import Priority
from tests.support.callers import caller

LEGS, HEAD = BodyPart


def move(arbiter, who, now):
    arbiter.check_twist(who, now, now, neutral=False)
    arbiter.grant(LEGS, who, now)


def obeyed(action, *arguments, **options):
    try:
        action(*arguments, **options)
    except CommandRefusedError:
        return False
    return True


class Drivers(RuleBasedStateMachine):
    """Two peers of each priority move, send zero, stop, halt, resume and reconnect at random."""

    indexes = st.integers(0, 2 * len(Priority) - 1)

    def __init__(self):
        super().__init__()
        self.orders = StandingOrders()
        self.arbiter = CommandArbiter(ArbiterState(), self.orders)
        self.now = 0.0
        self.callers = [caller(each, f"{each} {n}") for each in Priority for n in (1, 2)]
        self.halt_priority = None
        self.last_move_at = {}
        self.stopped = set()
        self.granted = (None, -9.0)

    @rule(seconds=st.sampled_from([0.02, 0.3, 0.7, 1.5]))
    def wait(self, seconds):
        self.now += seconds

    @rule(index=indexes)
    def move(self, index):
        who = self.callers[index]
        holder = self.arbiter.holder(LEGS, self.now)
        if self.now - self.last_move_at.get(index, -9) >= 1:
            self.stopped.discard(index)
        self.last_move_at[index] = self.now
        if self.halt_priority:
            self.stopped.add(index)
        free = holder in (None, who) or who.peer.rank.outranks(holder.peer.rank)
        moved = obeyed(move, self.arbiter, who, self.now)
        assert moved == (free and index not in self.stopped)
        if moved:
            self.granted = (who, self.now)

    @rule(index=indexes)
    def send_zero(self, index):
        with contextlib.suppress(CommandRefusedError):
            self.arbiter.check_twist(self.callers[index], self.now, self.now, neutral=True)
        self.last_move_at.pop(index, None)

    @rule(index=indexes)
    def stop(self, index):
        self.send_zero(index)
        self.arbiter.stop(self.callers[index].peer)
        self.stopped |= set(self.last_move_at)

    @rule(index=indexes)
    def halt(self, index):
        priority = self.callers[index].peer.rank
        self.arbiter.stop(self.callers[index].peer)
        self.arbiter.halt(self.callers[index])
        self.stopped |= set(self.last_move_at)
        self.granted = (None, -9.0)
        if not self.halt_priority or priority.outranks(self.halt_priority):
            self.halt_priority = priority

    @rule(index=indexes)
    def resume(self, index):
        priority = self.callers[index].peer.rank
        entitled = (
            not self.halt_priority
            or priority is Priority.LOCAL
            or not self.halt_priority.outranks(priority)
        )
        assert obeyed(self.arbiter.resume, self.callers[index]) == entitled
        if entitled:
            self.halt_priority = None

    @rule(index=indexes)
    def reconnect(self, index):
        old = self.callers[index]
        self.arbiter.release(old, self.now)
        self.callers[index] = caller(old.peer.rank, old.peer.name)
        if self.granted[0] == old:
            self.granted = (None, -9.0)

    @rule(seconds=st.sampled_from([0.1, 3.0]))
    def restart_the_socket_actor(self, seconds):
        driving = {index for index, at in self.last_move_at.items() if self.now - at < 1}
        self.arbiter.on_restart(self.now)
        self.now += seconds
        self.arbiter.on_restart(self.now)
        self.granted = (None, -9.0)
        for index in range(len(self.callers)):
            self.reconnect(index)
            if index in driving:
                self.stopped.add(index)
                self.last_move_at[index] = self.now
            else:
                self.send_zero(index)

    @invariant()
    def the_one_holder_is_the_last_driver_obeyed(self):
        who, at = self.granted
        assert self.arbiter.holder(LEGS, self.now) == (who if self.now < at + 1 else None)

    @invariant()
    def a_halt_refuses_everyone(self):
        assert bool(self.orders.halted_by) == bool(self.halt_priority)
        if self.halt_priority:
            assert not any(obeyed(self.arbiter.check, HEAD, c, self.now) for c in self.callers)


TestDrivers = Drivers.TestCase


def test_an_equal_priority_is_told_who_has_the_legs_until_the_lease_lapses():
    arbiter = CommandArbiter(ArbiterState(), StandingOrders())
    first = caller("network", "alice")
    second = caller("network", "bob")
    move(arbiter, first, 0)
    with pytest.raises(CommandRefusedError, match=r"alice \[network\] has the legs"):
        move(arbiter, second, 0.99)
    move(arbiter, second, 1.0)
    assert arbiter.holder(LEGS, 1.0) == second


def test_the_head_has_a_lease_of_its_own_that_outlasts_a_second():
    arbiter = CommandArbiter(ArbiterState(), StandingOrders())
    walker = caller("local")
    looker = caller("flock")
    move(arbiter, walker, 0)
    arbiter.check(HEAD, looker, 0)
    arbiter.grant(HEAD, looker, 0)
    assert arbiter.holder(HEAD, LEASE_S[HEAD] - 0.1) == looker


def test_a_centred_stick_takes_no_lease_from_a_lower_priority():
    arbiter = CommandArbiter(ArbiterState(), StandingOrders())
    agent = caller("network")
    move(arbiter, agent, 0)
    assert not obeyed(arbiter.check_twist, caller("gamepad"), 0.1, 0.1, neutral=True)
    assert arbiter.holder(LEGS, 0.1) == agent


def test_only_a_local_caller_may_power_down_over_a_driver_or_a_halt():
    arbiter = CommandArbiter(ArbiterState(), StandingOrders())
    move(arbiter, caller("gamepad"), 0)
    assert obeyed(arbiter.check_power_down, caller("local"), 0)
    assert not obeyed(arbiter.check_power_down, caller("network"), 0)
    arbiter.halt(caller("gamepad"))
    assert obeyed(arbiter.check_power_down, caller("local"), 5)
    assert not obeyed(arbiter.check_power_down, caller("network"), 5)


def test_a_caller_that_may_resume_a_halt_may_also_power_down_during_it():
    arbiter = CommandArbiter(ArbiterState(), StandingOrders())
    arbiter.halt(caller("network"))
    assert obeyed(arbiter.check_power_down, caller("network"), 0)


def test_a_stall_of_robotd_is_not_a_pause_of_the_driver():
    arbiter = CommandArbiter(ArbiterState(), StandingOrders())
    script = caller()
    move(arbiter, script, 0)
    assert not obeyed(arbiter.check_twist, script, 0.1, 1.6, neutral=False)
    assert not obeyed(move, arbiter, script, 1.7)
    assert obeyed(move, arbiter, script, 2.8)
