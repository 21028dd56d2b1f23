"""Seeded runs with loss, delay, repeats, reordering, partitions, freezes and crashes."""

from collections import Counter
from random import Random

import pytest

from actors.flock import kick_lease
from actors.flock.timing import SILENCE_S
from tests.support.virtual_flock import Body, VirtualFlock

TIMEOUT_S = 30
UPSETS = ("cut", "mute", "deafen", "heal", "heal", "heal", "freeze", "crash", "boot", "twin")


def play(seed):
    """How the run ended, and who went for the ball. The flock itself asserts on two kickers."""
    random = Random(seed)
    bodies = {
        f"duck-{n}": Body(
            random.uniform(0.2, 2) if random.random() < 0.9 else None,
            walk_s=random.choice((1, 3, 12)),
            kicks=random.choices((0, 0.8), k=3),
        )
        for n in range(random.randint(2, 4))
    }
    flock = VirtualFlock(
        bodies,
        seed,
        loss=random.choice((0, 0.1, 0.4)),
        repeats=random.choice((0, 0.3)),
        delay_s=random.choice((0, 1, 10)),
        tick_s=0.5,
    )
    node = flock.start("duck-0", spotter=random.random() < 0.25, timeout_s=TIMEOUT_S)
    while any(machine.node and machine.node.busy for machine in flock.machines):
        assert flock.now < 3 * TIMEOUT_S + 4 * SILENCE_S, f"seed {seed} never ends"
        if random.random() < 0.12 and flock.now < TIMEOUT_S:
            upset(flock, random)
        flock.step()
    assert node.coordinator.outcome or flock["duck-0"].node is not node
    return node.coordinator.outcome or "crashed", flock.kickers


def upset(flock, random):
    """Half the time, to the kicker."""
    kickers = [machine for machine in flock.machines if machine.walks_until > flock.now]
    machine = random.choice(kickers if kickers and random.random() < 0.5 else flock.machines)
    match random.choice(UPSETS):
        case "cut":
            machine.side = 1 - machine.side
        case "mute":
            machine.mute = True
        case "deafen":
            machine.deaf = True
        case "heal":
            for each in flock.machines:
                each.side, each.mute, each.deaf = 0, False, False
        case "freeze":
            machine.frozen_until = flock.now + random.uniform(1, 12)
        case "crash" if machine.name != "duck-0" or random.random() < 0.2:
            machine.node = None
        case "boot" if machine.name != "duck-0" or machine.node is None:
            flock.boot(machine)
        case "twin" if random.random() < 0.5:
            machine.side = random.randint(0, 1)
            flock.add(machine.name, Body(0.1))


@pytest.mark.parametrize(
    "seeds", [range(1000), pytest.param(range(1000, 11000), marks=pytest.mark.sweep)]
)
@pytest.mark.timeout(3600)
def test_there_are_never_two_kickers_and_every_run_ends(seeds):
    played = [play(seed) for seed in seeds]
    endings = Counter(str(ending) for ending, _ in played)
    handovers = sum(len(kickers) > 1 for _, kickers in played)
    print(dict(endings), f"{handovers} with a change of kicker")
    assert min(endings["success"], endings["failure"], handovers) > len(seeds) / 20
    assert endings["crashed"] > 0


def test_these_runs_do_make_two_kickers_without_the_fence(monkeypatch):
    monkeypatch.setattr(kick_lease, "FENCE_S", 0)
    with pytest.raises(AssertionError, match="two kickers"):
        list(map(play, range(200)))
