"""Publishes the depth sensor's frames, and restarts it if it fails, in tofd's one worker."""

import asyncio
import contextlib
import itertools
import logging
from typing import NoReturn, cast

from actors.runtime.asyncio_actor import AsyncioActor
from actors.runtime.class_loader import resolve
from actors.runtime.dispatch import serves
from actors.runtime.inline_handlers import InlineHandlers
from actors.runtime.rpc_messages import Call
from actors.sensors.depth.backend import Sensor, SensorError
from actors.sensors.depth.settings import DepthSettings
from ducklib.backoff import Backoff, keep_running
from ducklib.fault_log import FaultLog
from ducklib.files import read_record
from ducklib.runtime_file import RuntimeFile
from protocols import tof
from protocols.base_models import NoParams
from protocols.file_parsing import DocumentError

FRAME_TIMEOUT_S = 3.0

log = logging.getLogger(__name__)


class DepthHandlers(InlineHandlers[DepthSettings]):
    def on_start(self) -> None:
        self._record = RuntimeFile(self.launch.layout.found_sensor)
        self._model = self._recorded_model()
        """The sensor's model name, kept after a failure to tell a broken sensor from no sensor."""
        self._unavailable: str | None = None
        self._fault = FaultLog(log)
        self._backoff = Backoff(first_s=1.0, longest_s=60.0)
        self._frame_numbers = itertools.count()
        actor = cast(AsyncioActor[DepthSettings], self.host)
        actor.spawn(keep_running(self._run_sensor, self._backoff))

    @serves(tof.STREAM)
    def _stream(self, _: Call[NoParams]) -> tof.Streaming:
        return tof.Streaming(accepted=True, sensor=self._model, unavailable=self._unavailable)

    def _recorded_model(self) -> str | None:
        try:
            found = read_record(tof.FoundSensor, self._record.path)
        except DocumentError:
            return "depth sensor"  # The file is written only when there is one.
        return found.model if found else None

    async def _run_sensor(self) -> None:
        backend = resolve(self.settings.sensor.backend)
        try:
            with contextlib.closing(backend(self.settings.sensor, self.launch.layout)) as sensor:
                await self._publish_frames(sensor)
        except SensorError as error:
            self._unavailable = str(error)
        except TimeoutError:
            self._unavailable = f"the {self._model} has sent nothing for {FRAME_TIMEOUT_S:g} s"
        # Most robots have no sensor, so finding none is not worth a warning.
        self._fault.level = logging.WARNING if self._model else logging.INFO
        self._fault.set(self._unavailable)

    async def _publish_frames(self, sensor: Sensor) -> NoReturn:
        self._model = sensor.find()
        self._record.write(tof.FoundSensor(model=self._model))
        if self._unavailable:  # At a first start, the caller that started tofd waits for frames.
            self._unavailable = f"the {self._model} is starting"
        await sensor.start()
        while True:
            async with asyncio.timeout(FRAME_TIMEOUT_S):
                reading = await sensor.read()
            if self._unavailable:
                log.info("the %s is ranging again", self._model)
                self._unavailable = None
                self._fault.clear()
                self._backoff.reset()
            now = self.now()
            frame = tof.DepthFrame(
                seq=next(self._frame_numbers),
                at_us=round((now - self.launch.started_at) * 1e6),
                t_ns=round(now * 1e9),
                distance_mm=reading.distance_mm,
                status=reading.status,
            )
            self.publish(tof.FRAME, frame)
