"""Another member takes a run over from a coordinator that has died, in virtual time."""

from random import Random

import pytest

from actors.flock.election import Electorate
from actors.flock.timing import FENCE_S, TAKEOVER_TIMEOUT_S
from protocols.flock import Outcome
from protocols.flock_messages import CoordinatorHeartbeat, Grant
from tests.support.virtual_flock import APPROACHING, ScriptedRobot, VirtualFlock


def flock_of(count, walk_s=3.0, seed=0, **network):
    robots = {f"duck-{n}": ScriptedRobot(0.5 + n / 10, walk_s) for n in range(count)}
    flock = VirtualFlock(robots, seed, **network)
    flock.run(2)
    return flock


def with_a_kicker(count=3, walk_s=40):
    """duck-0 coordinates, and is walking to the ball."""
    flock = flock_of(count, walk_s)
    flock.start("duck-0")
    flock.until(lambda: flock["duck-0"].action is APPROACHING)
    flock.run(1)
    return flock


def result_at(flock, name):
    flock.until(lambda: flock[name].node.progress().outcome)
    return flock[name].node.progress()


def terms(flock):
    return {each.term for each in flock.published if isinstance(each, CoordinatorHeartbeat)}


@pytest.mark.parametrize("seeds", [range(60), pytest.param(range(1000), marks=pytest.mark.sweep)])
@pytest.mark.timeout(1200)
def test_a_run_whose_coordinator_died_succeeds_if_a_majority_survives(seeds):
    for seed in seeds:
        random = Random(seed)
        count = random.randint(3, 5)
        flock = flock_of(count, 8, seed, loss=random.choice((0, 0.1)), duplicates=0.1, delay_s=0.5)
        task = random.choice(({}, {"task": "behaviour", "behaviour": "dance"}))
        flock.start(random.choice(flock.machines).name, timeout_s=120, **task)
        flock.until(lambda: all(has_a_vote(each) for each in flock.machines))  # noqa: B023
        flock.run(random.uniform(3, 7))
        for _ in range((count - 1) // 2):
            for victim in filter(coordinates, flock.machines):
                victim.node = None
            flock.run(random.uniform(0, 12))
        for survivor in filter(lambda machine: machine.node, flock.machines):
            assert result_at(flock, survivor.name).outcome is Outcome.SUCCESS, seed


def has_a_vote(machine):
    return machine.node.member and machine.node.member.voter.ballot.voter


def coordinates(machine):
    return machine.node and machine.node.coordinator


def test_a_cut_off_coordinator_stops_its_own_kicker_before_the_majority_names_another():
    flock = with_a_kicker()
    flock["duck-0"].partition = 1
    flock.until(lambda: flock["duck-1"].action is APPROACHING)
    grants = [each for each in flock.published if isinstance(each, Grant)]
    last_old = max(each.t for each in grants if each.node == flock["duck-0"].node.id)
    assert grants[-1].t - last_old >= FENCE_S
    assert "lost touch" in result_at(flock, "duck-0").reason
    flock["duck-0"].partition = 0
    assert result_at(flock, "duck-2").outcome is Outcome.SUCCESS


def test_without_the_coordinator_s_check_of_its_voters_there_are_two_kickers(monkeypatch):
    monkeypatch.setattr(Electorate, "is_unopposed", lambda *_: True)
    flock = with_a_kicker()
    flock["duck-0"].partition = 1
    with pytest.raises(AssertionError, match="two kickers"):
        flock.run(30)


@pytest.mark.parametrize(("count", "dead"), [(2, 1), (3, 2), (4, 2)])
def test_without_a_majority_the_run_fails(count, dead):
    flock = with_a_kicker(count)
    for machine in flock.machines[:dead]:
        flock.boot(machine)  # A restarted flockd has no vote.
    flock.run(TAKEOVER_TIMEOUT_S + 8)
    assert flock.machines[-1].node.progress().outcome is Outcome.FAILURE
    assert (terms(flock), flock.kickers) == ({0}, ["duck-0"])


def test_a_cancel_that_only_one_member_heard_ends_the_run_for_all():
    flock = with_a_kicker(5)
    flock["duck-0"].partition = flock["duck-4"].partition = 1
    flock["duck-0"].node.cancel("was called off")
    flock.run(0.5)
    flock["duck-0"].node = None
    flock["duck-4"].partition = 0
    assert result_at(flock, "duck-1").outcome is Outcome.CANCELLED
    assert flock.kickers == ["duck-0"]


def test_a_cancel_that_nobody_heard_outlives_a_restart_of_its_coordinator():
    flock = with_a_kicker()
    flock["duck-0"].cannot_send = True
    flock["duck-0"].node.cancel("was called off")
    flock.run(0.5)
    flock.boot(flock["duck-0"])
    flock["duck-0"].cannot_send = False
    assert result_at(flock, "duck-2").reason == "duck-0 was called off"
    assert flock.kickers == ["duck-0"]


def test_the_robot_that_began_a_run_follows_it_and_can_cancel_it_after_a_takeover():
    flock = with_a_kicker()
    flock.boot(flock["duck-0"])
    flock.until(lambda: flock["duck-0"].node.member)
    flock.run(1)
    assert flock["duck-0"].node.progress().coordinator == "duck-1"
    flock["duck-0"].node.cancel("was called off")
    assert result_at(flock, "duck-1").outcome is Outcome.CANCELLED


def test_a_cancel_also_ends_an_earlier_run_that_outlived_this_robot_s_flockd():
    flock = flock_of(3, walk_s=60)
    flock.finish(flock.start("duck-2", task="behaviour", behaviour="first", timeout_s=1))
    flock.run(8)
    first = flock.start("duck-0", task="behaviour", behaviour="dance").coordinator.task_id
    flock.run(4)
    flock.boot(flock["duck-0"])
    flock.start("duck-0", members=("duck-0",), task="behaviour", behaviour="dance")
    flock["duck-0"].node.cancel("was called off")
    flock.run(1)
    seen = flock["duck-2"].node.progress(latest=True)
    assert (seen.task_id, seen.outcome) == (first, Outcome.CANCELLED)
    assert flock["duck-2"].node.progress().outcome is Outcome.FAILURE


def test_one_member_that_is_cut_off_does_not_unseat_the_coordinator():
    flock = with_a_kicker()
    flock["duck-1"].cannot_receive = True
    flock.run(15)
    flock["duck-1"].cannot_receive = False
    assert result_at(flock, "duck-1").outcome is Outcome.SUCCESS
    assert terms(flock) == {0}


def test_a_behaviour_starts_at_one_instant_and_each_result_is_collected():
    flock = flock_of(3, tick_s=0.02)
    run = flock.finish(flock.start("duck-1", task="behaviour", behaviour="dance"))
    assert run.outcome is Outcome.SUCCESS
    assert [each.result for each in run.results] == [[0, 3], [1, 3], [2, 3]]
    starts = [machine.robot.behaviour_starts[run.task_id] for machine in flock.machines]
    assert max(starts) - min(starts) < 0.05


def test_a_behaviour_starts_nowhere_if_one_member_does_not_answer():
    flock = flock_of(3)
    flock["duck-2"].node = None
    run = flock.finish(flock.start("duck-0", task="behaviour", behaviour="dance"))
    assert "not started, as duck-2 does not answer" in run.reason
    assert not any(machine.robot.behaviour_starts for machine in flock.machines)
