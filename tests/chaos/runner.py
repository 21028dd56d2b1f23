"""Injects rounds of one to three overlapping faults. After each, the robot must fully recover."""

import contextlib
import random
import time

from protocols.services import CONFIGD, UPDATERD, Layout
from tests.chaos import orders
from tests.chaos.drivers import Drivers
from tests.chaos.faults import FAULTS, PoweredOffError
from tests.chaos.invariants import StoreMonitor, TwistMonitor
from tests.chaos.robot import ChaosRobot, eventually
from tests.support.stallable_disk import StallableDisk

_RECOVERY_PATH_S = 60


class ChaosRunner:
    """`run` raises AssertionError at the first invariant that breaks."""

    def __init__(self, seed, report=print):
        self.injected = []
        self.summary = ""
        self._seed = seed
        self._rng = random.Random(seed)
        self._report = report

    def run(self, root, count, kinds):
        """Inject `count` faults: one of each kind first, then at random."""
        weights = [FAULTS[kind][1] for kind in kinds]
        planned = [*kinds, *self._rng.choices(kinds, weights, k=count)][:count]
        disk = StallableDisk(Layout(root / "duck-1").state)
        with (
            disk if "break_disk" in kinds else contextlib.nullcontext(),
            ChaosRobot(root, self._seed) as duck,
            self._driven_and_monitored(duck),
        ):
            duck.disk = disk
            slowest_s = 0.0
            while pending := planned[len(self.injected) :]:
                self._inject_round(duck, pending[: self._rng.randint(1, 3)])
                self._check_safeguards(duck)
                slowest_s = max(slowest_s, self._wait_for_recovery(duck))
        twists = self._twists
        self.summary = (
            f"Seen: {twists.ticks} ticks, {twists.moving_ticks} of them with a twist "
            f"({twists.goal_ticks} by a goal, {twists.behaviour_ticks} by a behaviour), at most "
            f"{twists.oldest_s:.2f} s after its driver last asked; {self._store.renames} writes to "
            f"the store; {len(duck.orders)} accepted orders. "
            f"The slowest return to walking took {slowest_s:.0f} s."
        )

    @contextlib.contextmanager
    def _driven_and_monitored(self, duck):
        duck.wait_for_ports()
        self._token = duck.drive_token = duck.token("drive")
        duck.drivers = Drivers(duck, self._token, random.Random(self._seed))
        self._twists = TwistMonitor(duck)
        self._store = StoreMonitor(duck)
        threads = (duck.drivers, self._twists, self._store)
        for thread in threads:
            thread.start()
        try:
            yield
            assert all(thread.is_alive() for thread in threads), "a driver or a monitor crashed"
        finally:
            for thread in threads:
                thread.stop_event.set()

    def _inject_round(self, duck, kinds):
        down = set()
        with contextlib.ExitStack() as faults:
            for kind in kinds:
                rng = random.Random(self._rng.random())
                try:
                    what, services = faults.enter_context(FAULTS[kind][0](duck, rng))
                except PoweredOffError:
                    return  # The rest go into the next round.
                down |= services
                self.injected.append(kind)
                self._report(f"{len(self.injected):4} {time.strftime('%X')} {what}")
                time.sleep(self._rng.uniform(0.1, 1.2))
            self._check_recovery_path(duck, down)

    def _check_recovery_path(self, duck, down):
        """During the faults, each call must work unless it needs a service that they took down."""
        calls = {
            "configd": lambda: duck.call("net.status", CONFIGD),
            "updaterd": lambda: duck.call("update.status", UPDATERD),
            "btd configd": lambda: duck.call_over_ble("net.status"),
            "btd configd updaterd": lambda: duck.call_over_ble("update.status"),
        }
        for needs, call in calls.items():
            if down.isdisjoint(needs.split()):
                eventually(call, f"the recovery path through {needs}", _RECOVERY_PATH_S)

    def _check_safeguards(self, duck):
        if "battery" in duck.lasting_faults:
            eventually(lambda: duck.powered_off, "the power-off on an empty battery")
        if "heat" in duck.lasting_faults:
            eventually(lambda: duck.powered_off or "thermal" in duck.limits(), "the heat limit")
        orders.check_and_undo(duck)
        duck.lasting_faults.clear()
        duck.clear_bus()

    def _wait_for_recovery(self, duck):
        began_at = time.monotonic()
        eventually(duck.make_movable, "every limit to end")
        for what, check in duck.liveness_checks(self._token).items():
            eventually(check, what)

        def walks():
            before = self._twists.moving_ticks
            time.sleep(0.2)
            standing = duck.make_movable() and duck.stand_again()
            return standing and self._twists.moving_ticks > before

        eventually(walks, "the duck to walk again")
        self._store.audit()
        violations = self._twists.violations + self._store.violations
        assert not violations, violations[:5]
        return time.monotonic() - began_at
