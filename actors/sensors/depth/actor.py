"""tofd's worker: it keeps the sensor ranging if there is one, and says why if there is not."""

import asyncio
import contextlib
import itertools
import logging
from typing import NoReturn

from actors.runtime.asyncio_actor import AsyncioActor
from actors.runtime.backends import resolve
from actors.runtime.handlers import serves
from actors.runtime.rpc_messages import Call
from actors.sensors.depth.backend import Sensor, SensorError
from actors.sensors.depth.settings import DepthSettings
from protocols import tof
from protocols.models import NoParams

FIRST_RETRY_S = 1.0
LONGEST_RETRY_S = 60.0
SILENCE_S = 3.0

log = logging.getLogger(__name__)


class DepthActor(AsyncioActor[DepthSettings]):
    def on_start(self) -> None:
        memento = self.restart_info and self.restart_info.saved_state
        self._model = memento if isinstance(memento, str) else None
        """Kept once it is known: a sensor that has failed is not the same as none."""
        self._unavailable: str | None = None
        self._reported: str | None = None
        self._retry_s = FIRST_RETRY_S
        self._numbers = itertools.count()
        self.spawn(self._keep_ranging())

    @serves(tof.STREAM)
    def _stream(self, _: Call[NoParams]) -> tof.Streaming:
        return tof.Streaming(accepted=True, sensor=self._model, unavailable=self._unavailable)

    async def _keep_ranging(self) -> None:
        settings = self.settings.sensor
        backend = resolve(settings.backend)
        while True:
            try:
                with contextlib.closing(backend(settings, self.launch.layout)) as sensor:
                    await self._range(sensor)
            except SensorError as error:
                self._report(str(error))
            except TimeoutError:
                self._report(f"the {self._model} has sent nothing for {SILENCE_S:g} s")
            await asyncio.sleep(self._retry_s)
            self._retry_s = min(2 * self._retry_s, LONGEST_RETRY_S)

    async def _range(self, sensor: Sensor) -> NoReturn:
        self._model = sensor.find()
        self.save_state(self._model)
        self._unavailable = f"the {self._model} is starting"
        await sensor.start()
        while True:
            async with asyncio.timeout(SILENCE_S):
                reading = await sensor.read()
            if self._unavailable:
                log.info("the %s is ranging", self._model)
                self._unavailable = self._reported = None
                self._retry_s = FIRST_RETRY_S
            now = self.now()
            frame = tof.DepthFrame(
                seq=next(self._numbers),
                at_us=round((now - self.launch.started_at) * 1e6),
                t_ns=round(now * 1e9),
                distance_mm=reading.distance_mm,
                status=reading.status,
            )
            self.publish(tof.FRAME, frame)

    def _report(self, trouble: str) -> None:
        if trouble != self._reported:
            log.log(logging.WARNING if self._model else logging.INFO, "%s", trouble)
        self._unavailable = self._reported = trouble
