"""Seeded runs with lost, late and duplicated messages, partitions, freezes and crashes."""

from collections import Counter
from random import Random

import pytest

from actors.flock.kick import kick_lease
from actors.flock.timing import SILENCE_TIMEOUT_S
from protocols.flock_messages import CoordinatorHeartbeat
from tests.support.virtual_flock import ScriptedRobot, VirtualFlock

TIMEOUT_S = 60
FAULTS = (
    "partition",
    "block_sending",
    "block_receiving",
    "heal",
    "heal",
    "heal",
    "freeze",
    "crash",
    "boot",
    "duplicate_name",
)


def play(seed):
    """Returns the outcome, the kickers and the last term. VirtualFlock fails on two kickers."""
    random = Random(seed)
    robots = {
        f"duck-{n}": ScriptedRobot(
            random.uniform(0.2, 2) if random.random() < 0.9 else None,
            walk_s=random.choice((1, 3, 12)),
            kicks=random.choices((0, 0.8), k=3),
        )
        for n in range(random.choice((2, 3, 3, 4, 5)))
    }
    flock = VirtualFlock(
        robots,
        seed,
        loss=random.choice((0, 0.1, 0.4)),
        duplicates=random.choice((0, 0.3)),
        delay_s=random.choice((0, 1, 10)),
        tick_s=0.5,
    )
    flock.start("duck-0", spotter=random.random() < 0.25, timeout_s=TIMEOUT_S)
    kill_times = random.sample(range(2, 25), k=random.choice((0, 1, 1, 2)))
    while any(machine.node and machine.node.busy for machine in flock.machines):
        assert flock.now < 3 * TIMEOUT_S + 4 * SILENCE_TIMEOUT_S, f"seed {seed} never ends"
        if random.random() < 0.1 and flock.now < TIMEOUT_S / 2:
            inject_fault(flock, random)
        if flock.now == TIMEOUT_S / 2 and random.random() < 0.5:
            heal(flock)
        if flock.now in kill_times:
            for machine in coordinators(flock):
                machine.node = None
        flock.step()
    beats = [each for each in flock.published if isinstance(each, CoordinatorHeartbeat)]
    endings = [beat.outcome for beat in beats if beat.over]
    ending = "success" if "success" in endings else endings[-1] if endings else "crashed"
    return ending, flock.kickers, max((beat.term for beat in beats), default=0)


def coordinators(flock):
    return [machine for machine in flock.machines if machine.node and machine.node.coordinator]


def heal(flock):
    for machine in flock.machines:
        machine.partition = 0
        machine.cannot_send = False
        machine.cannot_receive = False


def inject_fault(flock, random):
    """If there is a kicker, at least half of the faults hit it."""
    kickers = [machine for machine in flock.machines if machine.walks_until > flock.now]
    leaders = coordinators(flock)
    machine = random.choice(kickers if kickers and random.random() < 0.5 else flock.machines)
    match random.choice(FAULTS):
        case "partition":
            machine.partition = 1 - machine.partition
        case "block_sending":
            machine.cannot_send = True
        case "block_receiving":
            machine.cannot_receive = True
        case "heal":
            heal(flock)
        case "freeze":
            machine.frozen_until = flock.now + random.uniform(1, 12)
        case "crash" if machine not in leaders:
            machine.node = None
        case "boot" if machine not in leaders:
            flock.boot(machine)
        case "duplicate_name" if random.random() < 0.5:
            machine.partition = random.randint(0, 1)
            flock.add(machine.name, ScriptedRobot(0.1))


@pytest.mark.parametrize(
    "seeds",
    [range(300), pytest.param(range(1000), marks=pytest.mark.sweep)],
)
@pytest.mark.timeout(3600)
def test_there_are_never_two_kickers_and_every_run_ends(seeds):
    played = [play(seed) for seed in seeds]
    endings = Counter(str(ending) for ending, _, _ in played)
    handovers = sum(len(kickers) > 1 for _, kickers, _ in played)
    rescued = sum(ending == "success" and term > 0 for ending, _, term in played)
    print(dict(endings), f"{handovers} changed kicker, {rescued} succeeded after a takeover")
    assert min(endings["success"], endings["failure"], handovers) > len(seeds) / 20
    assert rescued > len(seeds) / 100


@pytest.mark.sweep
def test_the_same_runs_produce_two_kickers_without_the_fence(monkeypatch):
    monkeypatch.setattr(kick_lease, "FENCE_S", 0)
    with pytest.raises(AssertionError, match="two kickers"):
        list(map(play, range(1000)))
