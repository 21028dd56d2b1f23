"""Rounds of one to three overlapping faults. After each round, everything must come back."""

import contextlib
import random
import time

from protocols.services import CONFIGD, UPDATERD
from tests.chaos.drivers import Drivers
from tests.chaos.faults import FAULTS
from tests.chaos.invariants import StoreMonitor, TwistMonitor
from tests.chaos.robot import ChaosRobot, eventually

_RECOVERY_PATH_S = 60


class ChaosRunner:
    """`run` raises AssertionError at the first invariant that breaks."""

    def __init__(self, seed, say=print):
        self.dealt, self.summary = [], ""
        self._seed, self._rng, self._say = seed, random.Random(seed), say

    def run(self, root, count, kinds):
        """Deal `count` faults: one of each kind first, then at random."""
        weights = [FAULTS[kind][1] for kind in kinds]
        deck = [*kinds, *self._rng.choices(kinds, weights, k=count)][:count]
        with ChaosRobot(root, self._seed) as duck, self._attended(duck):
            slowest_s = 0.0
            while deck:
                size = self._rng.randint(1, 3)
                self._deal(duck, deck[:size])
                del deck[:size]
                slowest_s = max(slowest_s, self._come_back(duck))
        twists = self._twists
        self.summary = (
            f"Seen: {twists.ticks} ticks, {twists.moving_ticks} of them with a twist, at most "
            f"{twists.oldest_s:.2f} s after its driver last asked; {self._store.renames} writes to "
            f"the store. The slowest return to walking took {slowest_s:.0f} s."
        )

    @contextlib.contextmanager
    def _attended(self, duck):
        duck.wait_for_ports()
        self._token = duck.token("drive")
        duck.drivers = Drivers(duck, self._token, random.Random(self._seed))
        self._twists, self._store = TwistMonitor(duck), StoreMonitor(duck)
        threads = (duck.drivers, self._twists, self._store)
        for thread in threads:
            thread.start()
        try:
            yield
            assert all(thread.is_alive() for thread in threads), "a driver or a witness crashed"
        finally:
            for thread in threads:
                thread.over.set()

    def _deal(self, duck, kinds):
        silenced = set()
        with contextlib.ExitStack() as faults:
            for kind in kinds:
                rng = random.Random(self._rng.random())
                what, services = faults.enter_context(FAULTS[kind][0](duck, rng))
                silenced |= services
                self.dealt.append(kind)
                self._say(f"{len(self.dealt):4} {time.strftime('%X')} {what}")
                time.sleep(self._rng.uniform(0.1, 1.2))
            self._try_the_recovery_path(duck, silenced)

    def _try_the_recovery_path(self, duck, silenced):
        """While the faults last, each part of it answers unless it is the one that was hit."""
        ways_in = {
            "configd": lambda: duck.call("net.status", CONFIGD),
            "updaterd": lambda: duck.call("update.status", UPDATERD),
            "btd configd": lambda: duck.phone_gets_through("net.status"),
            "btd configd updaterd": lambda: duck.phone_gets_through("update.status"),
        }
        for needs, way_in in ways_in.items():
            if silenced.isdisjoint(needs.split()):
                eventually(way_in, f"the recovery path through {needs}", _RECOVERY_PATH_S)

    def _come_back(self, duck):
        began_at = time.monotonic()
        for what, sign in duck.signs_of_life(self._token).items():
            eventually(sign, what)

        def walks():
            before = self._twists.moving_ticks
            time.sleep(0.2)
            return duck.stand_again() and self._twists.moving_ticks > before

        eventually(walks, "the duck to walk again")
        self._store.audit()
        broken = self._twists.broken + self._store.broken
        assert not broken, broken[:5]
        return time.monotonic() - began_at
