"""btd's one worker: it keeps a station on the air, whatever becomes of the radio."""

import asyncio
import logging
from functools import partial

from actors.runtime.asyncio_actor import AsyncioActor
from actors.runtime.backends import resolve
from transports.ble.backend import RadioError
from transports.ble.peripheral import Peripheral
from transports.ble.pin_lockout import PinLockout
from transports.ble.settings import BleSettings

FIRST_RETRY_S = 0.5
LONGEST_RETRY_S = 10.0

log = logging.getLogger(__name__)


class BleActor(AsyncioActor[BleSettings]):
    def on_start(self) -> None:
        memento = self.restart_info and self.restart_info.saved_state
        self._lockout = memento if isinstance(memento, PinLockout) else PinLockout()
        self._retry_s = FIRST_RETRY_S
        self._trouble: str | None = None
        self.spawn(self._stay_on_air())

    async def _stay_on_air(self) -> None:
        radio, layout = self.settings.radio, self.launch.layout
        make_radio = partial(resolve(radio.backend), radio, layout)
        keep_lockout = partial(self.save_state, self._lockout)
        while True:
            try:
                await Peripheral(make_radio, layout, self._lockout, keep_lockout).run(self._on_air)
            except* RadioError as failures:
                self._report(str(failures.exceptions[0]))
            await asyncio.sleep(self._retry_s)
            self._retry_s = min(2 * self._retry_s, LONGEST_RETRY_S)

    def _on_air(self) -> None:
        log.info("advertising on %s", self.settings.radio.adapter)
        self._retry_s, self._trouble = FIRST_RETRY_S, None

    def _report(self, trouble: str) -> None:
        if trouble != self._trouble:
            log.warning("Bluetooth is unavailable, and btd will keep trying: %s", trouble)
        self._trouble = trouble
