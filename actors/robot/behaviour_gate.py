"""Lets a behaviour move the robot only under a fresh permit that no person's stop has voided.

configd ends a behaviour when a person stops the robot. This gate holds until it has, and also if
configd is frozen or dead.
"""

import logging
import math
from typing import Any

from actors.runtime.rpc_messages import Call
from ducklib.files import read_record
from ducklib.runtime_file import RuntimeFile
from protocols import robot
from protocols.behaviour_permit import LASTS_S, Permit, StopRecord
from protocols.errors import Code, RpcError
from protocols.file_parsing import DocumentError
from protocols.robot import Refusal
from protocols.services import ROBOTD, Layout
from protocols.state import Driver, LastStop
from protocols.via_and_priority import Priority

_SAVE_INTERVAL_S = 0.1

log = logging.getLogger(__name__)


class BehaviourGate:
    def __init__(self, layout: Layout) -> None:
        self._file = RuntimeFile(layout.runtime(ROBOTD.name) / "stopped_by_person.json")
        self._permit = Permit(names=())
        self._permit_until = -math.inf
        self._saved_at = -math.inf
        self.stop: LastStop | None = None
        try:
            record = read_record(StopRecord, self._file.path)
            self.stop = record.stop if record else None
        except DocumentError as error:
            log.error("a stop may not suspend the behaviours: %s", error)

    def on_order(self, call: Call[Any], now: float) -> None:
        """A shutdown does not count, or no behaviour would start at the next boot."""
        peer = call.caller.peer
        if peer.rank is Priority.FLOCK or call.method == robot.SHUTDOWN.name:
            return
        self.stop = LastStop(by=Driver(rank=peer.rank, name=peer.name), t_ns=round(now * 1e9))
        if now - self._saved_at > _SAVE_INTERVAL_S:  # A flood of stops must stay cheap.
            self._saved_at = now
            self._file.write(StopRecord(stop=self.stop))

    def renew(self, permit: Permit, now: float) -> None:
        self._permit = permit
        self._permit_until = now + LASTS_S

    def check(self, name: str, now: float) -> None:
        if self.stop and self.stop.t_ns != self._permit.stop_ns:
            reason = f"stopped by {self.stop.by}, which suspends every behaviour"
            raise RpcError(Code.BUSY, reason, Refusal.STOPPED)
        if name not in self._permit.names or now > self._permit_until:
            raise RpcError(Code.BUSY, "configd has not permitted it to move", Refusal.STOPPED)
