"""Seeded runs with lost, late and duplicated messages, partitions, freezes and crashes."""

from collections import Counter
from random import Random

import pytest

from actors.flock.kick import kick_lease
from actors.flock.timing import SILENCE_TIMEOUT_S
from tests.support.virtual_flock import ScriptedRobot, VirtualFlock

TIMEOUT_S = 30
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
    """Returns the outcome and the kickers in order. VirtualFlock fails if two kick at once."""
    random = Random(seed)
    robots = {
        f"duck-{n}": ScriptedRobot(
            random.uniform(0.2, 2) if random.random() < 0.9 else None,
            walk_s=random.choice((1, 3, 12)),
            kicks=random.choices((0, 0.8), k=3),
        )
        for n in range(random.randint(2, 4))
    }
    flock = VirtualFlock(
        robots,
        seed,
        loss=random.choice((0, 0.1, 0.4)),
        duplicates=random.choice((0, 0.3)),
        delay_s=random.choice((0, 1, 10)),
        tick_s=0.5,
    )
    node = flock.start("duck-0", spotter=random.random() < 0.25, timeout_s=TIMEOUT_S)
    while any(machine.node and machine.node.busy for machine in flock.machines):
        assert flock.now < 3 * TIMEOUT_S + 4 * SILENCE_TIMEOUT_S, f"seed {seed} never ends"
        if random.random() < 0.12 and flock.now < TIMEOUT_S:
            inject_fault(flock, random)
        flock.step()
    assert node.coordinator.outcome or flock["duck-0"].node is not node
    return node.coordinator.outcome or "crashed", flock.kickers


def inject_fault(flock, random):
    """If there is a kicker, at least half of the faults hit it."""
    kickers = [machine for machine in flock.machines if machine.walks_until > flock.now]
    machine = random.choice(kickers if kickers and random.random() < 0.5 else flock.machines)
    match random.choice(FAULTS):
        case "partition":
            machine.partition = 1 - machine.partition
        case "block_sending":
            machine.cannot_send = True
        case "block_receiving":
            machine.cannot_receive = True
        case "heal":
            for each in flock.machines:
                each.partition = 0
                each.cannot_send = False
                each.cannot_receive = False
        case "freeze":
            machine.frozen_until = flock.now + random.uniform(1, 12)
        case "crash" if machine.name != "duck-0" or random.random() < 0.2:
            machine.node = None
        case "boot" if machine.name != "duck-0" or machine.node is None:
            flock.boot(machine)
        case "duplicate_name" if random.random() < 0.5:
            machine.partition = random.randint(0, 1)
            flock.add(machine.name, ScriptedRobot(0.1))


@pytest.mark.parametrize(
    "seeds",
    [
        range(300),
        pytest.param(range(300, 1000), marks=pytest.mark.slow),
        pytest.param(range(1000, 11000), marks=pytest.mark.sweep),
    ],
)
@pytest.mark.timeout(3600)
def test_there_are_never_two_kickers_and_every_run_ends(seeds):
    played = [play(seed) for seed in seeds]
    endings = Counter(str(ending) for ending, _ in played)
    handovers = sum(len(kickers) > 1 for _, kickers in played)
    print(dict(endings), f"{handovers} with a change of kicker")
    assert min(endings["success"], endings["failure"], handovers) > len(seeds) / 20
    assert endings["crashed"] > 0


def test_the_same_runs_produce_two_kickers_without_the_fence(monkeypatch):
    monkeypatch.setattr(kick_lease, "FENCE_S", 0)
    with pytest.raises(AssertionError, match="two kickers"):
        list(map(play, range(200)))
