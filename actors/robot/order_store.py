"""Keeps the standing orders in `/run`, where they outlive every process but not a reboot."""

import contextlib
import logging
from dataclasses import replace

from actors.robot import halt_latch
from ducklib.files import read_record
from ducklib.runtime_file import RuntimeFile
from protocols.base_models import Model
from protocols.file_parsing import DocumentError, M
from protocols.services import ROBOTD, Layout
from protocols.standing_orders import OrdersFile, StandingOrders

log = logging.getLogger(__name__)


class OrderFile(RuntimeFile):
    """A file of orders. One that is damaged or out of date counts as no file."""

    def __init__(self, layout: Layout, name: str) -> None:
        super().__init__(layout.runtime(ROBOTD.name) / name)

    def read(self, model: type[M]) -> M | None:
        try:
            return read_record(model, self.path)
        except DocumentError as error:
            log.error("ignoring %s", error)
            return None

    def write(self, record: Model | None) -> None:
        super().write(record)
        if self.problem:
            with contextlib.suppress(OSError):
                self.path.unlink()  # The old contents may hold an order that has ended.


class OrderStore:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._file = OrderFile(layout, "orders.json")
        self.stored = self._file.read(OrdersFile)
        """None until robotd has run since the robot booted."""

    @property
    def problem(self) -> str | None:
        """Why the orders could not be stored, or None."""
        return self._file.problem

    def load(self, from_supervisor: StandingOrders | None) -> OrdersFile:
        """The orders to start with. `from_supervisor` is a crashed control actor's last copy."""
        if self.stored is None and from_supervisor:
            return OrdersFile(orders=from_supervisor, halt_latch_is_current=False)
        if self.stored and (from_supervisor or not self.stored.halt_latch_is_current):
            return self.stored.model_copy(deep=True)  # The disk may be stalled, or out of date.
        orders = self.stored.orders if self.stored else StandingOrders()
        orders = replace(orders, halted_by=halt_latch.load(self._layout))
        return OrdersFile(orders=orders, halt_latch_is_current=True)

    def save(self, orders: StandingOrders, *, latch_is_current: bool) -> None:
        """Write the file if anything has changed, or the last write failed."""
        old = None if self.problem else self.stored
        if not old or old.orders != orders or old.halt_latch_is_current != latch_is_current:
            self.stored = OrdersFile(orders=replace(orders), halt_latch_is_current=latch_is_current)
            self._file.write(self.stored)
