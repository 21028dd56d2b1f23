"""The Bluetooth daemon's worker: runs the BLE peripheral, and restarts it when the radio fails."""

import logging

from actors.runtime.asyncio_actor import AsyncioActor
from ducklib.backoff import Backoff, keep_running
from ducklib.fault_log import FaultLog
from protocols import pad
from protocols.base_models import NoParams
from protocols.errors import RpcError
from transports.ble.backend import RadioError
from transports.ble.peripheral import Peripheral
from transports.ble.pin_lockout import PinLockout
from transports.ble.settings import BleSettings

log = logging.getLogger(__name__)


class BleActor(AsyncioActor[BleSettings]):
    def on_start(self) -> None:
        saved = self.restart_info and self.restart_info.saved_state
        self._lockout = saved if isinstance(saved, PinLockout) else PinLockout()
        self._backoff = Backoff(first_s=0.5, longest_s=10.0)
        self._fault = FaultLog(log, "Bluetooth is unavailable, and btd will keep trying: %s")
        self._peripheral: Peripheral | None = None
        self._reserved_until = 0.0
        self.subscribe(pad.WATCH_RADIO, NoParams(), self._on_reservation)
        self.spawn(keep_running(self._run_peripheral, self._backoff))

    def _on_reservation(self, radio: pad.RadioReservation | RpcError) -> None:
        if isinstance(radio, RpcError) or not radio.reserved:
            self._reserved_until = 0.0
            return
        self._reserved_until = self.now() + pad.MAX_RESERVATION_S
        if self._peripheral:
            self._peripheral.release_radio()

    async def _run_peripheral(self) -> None:
        if self.now() < self._reserved_until:
            self._backoff.reset()
            return
        self._peripheral = Peripheral(self, self._lockout, self._on_started)
        try:
            await self._peripheral.run()
        except* RadioError as errors:
            self._fault.set(str(errors.exceptions[0]))
        self._peripheral = None

    def _on_started(self) -> None:
        log.info("advertising on %s", self.settings.radio.adapter)
        self._backoff.reset()
        self._fault.clear()
