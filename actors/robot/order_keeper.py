"""The control actor's side of the standing orders: storing them, and asking for the power-off."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from actors.robot import halt_latch
from actors.robot.order_store import OrderStore
from actors.runtime.actor import Actor
from ducklib.fault_log import FaultLog
from protocols import robot, system
from protocols.base_models import NoParams
from protocols.errors import RpcError
from protocols.standing_orders import StandingOrders

POWER_OFF_RETRY_S = 1.0
POWER_OFF_TAKES_S = 10.0
"""If robotd still runs this long after configd agreed to power off, it asks again."""

log = logging.getLogger(__name__)


class OrderKeeper:
    """`orders` is shared with the controller, which changes it. Call `store` after each change."""

    def __init__(self, control: Actor[Any], from_supervisor: StandingOrders | None) -> None:
        self._control = control
        self._store = OrderStore(control.launch.layout)
        self.first_since_boot = self._store.stored is None and from_supervisor is None
        loaded = self._store.load(from_supervisor)
        self.orders = loaded.orders
        self._previous = replace(self.orders)
        self._all_stored = False
        self._halt_saver = halt_latch.HaltSaver(control)
        if not loaded.halt_latch_is_current:
            self._halt_saver.save(self.orders.halted_by)
        self._power_off_at = -math.inf
        self._power_off_fault = FaultLog(
            log, "torque is off, but the board is still on; trying again (%s)", logging.ERROR
        )

    def store(self) -> bool:
        """Store the orders, and return whether they had changed."""
        orders = self.orders
        changed = orders != self._previous
        if self._all_stored and not changed:
            return False
        if orders.halted_by != self._previous.halted_by:
            self._halt_saver.save(orders.halted_by)
        if changed:
            self._previous = replace(orders)
        self._halt_saver.retry_if_due()
        self._store.save(orders, latch_is_current=self._halt_saver.is_current)
        self._all_stored = self._halt_saver.is_current and not self._store.problem
        return changed

    def when_kept(
        self, method: str, result: robot.CommandResult, answer: Callable[[object], None]
    ) -> None:
        """Pass on an accepted command's result, with a remark if it could not be stored."""

        def after_halt_latch(problem: str | None) -> None:
            loss = "will not survive" if self.orders.halted_by else "will be back after"
            answer(_remark(result, f"the halt {loss} a reboot", problem))

        if method in (robot.HALT.name, robot.RESUME.name):
            self._halt_saver.when_settled(after_halt_latch)
        elif method in (robot.RELAX.name, robot.SHUTDOWN.name):
            answer(_remark(result, "it will not survive a restart of robotd", self._store.problem))
        else:
            answer(result)

    def finish(self, then: Callable[[], None]) -> None:
        """Call this when robotd is stopping, and the control loop has ended."""
        self._halt_saver.finish(then)

    def ask_for_power_off(self) -> None:
        """Call this at every tick once the robot is ready to lose power."""
        if self._control.now() >= self._power_off_at:
            self._power_off_at = math.inf
            self._control.request(system.POWER_OFF, NoParams(), self._on_power_off_reply)

    def _on_power_off_reply(self, outcome: system.Countdown | RpcError) -> None:
        if isinstance(outcome, RpcError):
            self._power_off_fault.set(str(outcome))
        wait_s = POWER_OFF_RETRY_S if isinstance(outcome, RpcError) else POWER_OFF_TAKES_S
        self._power_off_at = self._control.now() + wait_s


def _remark(result: robot.CommandResult, loss: str, problem: str | None) -> robot.CommandResult:
    if problem is None:
        return result
    reasons = filter(None, (result.reason, f"done, but {loss}: {problem}"))
    return robot.CommandResult(
        accepted=True, reason="; ".join(reasons), cause=robot.Remark.NOT_SAVED
    )
