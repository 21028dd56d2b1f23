"""The Bluetooth daemon's worker: runs the BLE peripheral, and restarts it when the radio fails."""

import logging

from actors.runtime.asyncio_actor import AsyncioActor
from ducklib.backoff import Backoff, keep_running
from ducklib.fault_log import FaultLog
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
        self.spawn(keep_running(self._run_peripheral, self._backoff))

    async def _run_peripheral(self) -> None:
        try:
            await Peripheral(self, self._lockout, self._on_started).run()
        except* RadioError as errors:
            self._fault.set(str(errors.exceptions[0]))

    def _on_started(self) -> None:
        log.info("advertising on %s", self.settings.radio.adapter)
        self._backoff.reset()
        self._fault.clear()
