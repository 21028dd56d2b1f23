"""padd's worker: it carries pads' events to the pilot and the tap, and the pilot's to robotd."""

import asyncio
import itertools
import logging
import time

from actors.runtime.asyncio_actor import AsyncioActor
from actors.runtime.backends import resolve
from actors.runtime.handlers import serves
from actors.runtime.rpc_messages import Call
from protocols import pad_input
from protocols.callers import Priority
from protocols.errors import RpcError
from protocols.models import NoParams
from protocols.pad_input import Report
from protocols.services import ROBOTD
from protocols.session import Peer
from transports.gamepad import button_actions
from transports.gamepad.backend import Devices, Frame, Framer, Pad
from transports.gamepad.bindings import Gesture
from transports.gamepad.input_mapper import STALL_S, Errand, InputMapper
from transports.gamepad.pad_state import Controls
from transports.gamepad.settings import GamepadSettings
from transports.unix.link import Link

SCAN_S = 0.5
TICK_S = 0.02
PEER = Peer(rank=Priority.GAMEPAD, name="gamepad")

log = logging.getLogger(__name__)


class GamepadActor(AsyncioActor[GamepadSettings]):
    def on_start(self) -> None:
        self._pilot = InputMapper[Pad](self.settings.tables)
        self._controls: dict[Pad, Controls] = {}
        self._robotd = Link(self.launch.socket(ROBOTD), peer=PEER, on_lost=self._on_robotd_lost)
        self._stirred = asyncio.Event()
        self._resting: asyncio.Task[None] | None = None
        self._tapped: Pad | None = None
        self._frame_numbers = itertools.count()
        self._last_frame_us: int | None = None
        backend = resolve(self.settings.input.backend)
        self.spawn(self._watch_for_pads(backend(self.settings.input, self.launch.layout)))
        self.spawn(self._repeat_intents())

    @serves(pad_input.INPUT)
    def _tap(self, call: Call[NoParams]) -> None:
        pad = self._tapped
        reason = None if pad else "no gamepad is connected"
        self.answer(call, pad_input.InputSubscribed(accepted=True, reason=reason))
        if pad:
            self.publish(pad_input.REPORT, self._introduction(pad), to=call.caller)

    async def _watch_for_pads(self, devices: Devices) -> None:
        while True:
            for pad in devices.arrivals():
                self._attach(pad)
            await asyncio.sleep(SCAN_S)

    def _attach(self, pad: Pad) -> None:
        try:
            device = pad.describe()
        except OSError:
            pad.close()
            return
        log.info("%r is connected, as %s", device.name, device.node)
        controls = self._controls[pad] = Controls(device, self.settings.tables.pad_axes.deadzone)
        self._pilot.attach(pad, controls.grip)
        self.loop.add_reader(pad.fileno(), self._on_input, pad, Framer(pad))
        self._move_tap("")

    def _detach(self, pad: Pad, why: str) -> None:
        log.info("%r is gone: %s", self._controls.pop(pad).device.name, why)
        self.loop.remove_reader(pad.fileno())
        pad.close()
        self._pilot.detach(pad)
        self._move_tap(why)

    def _on_input(self, pad: Pad, framer: Framer) -> None:
        try:
            for frame in framer.read():
                self._on_frame(pad, frame)
        except OSError as error:
            self._detach(pad, error.strerror or str(error))
        except Exception as error:  # asyncio would log it, and leave the last twist repeating.
            self.crash(error)
        if self._pilot.busy:
            self._stirred.set()

    def _on_frame(self, pad: Pad, frame: Frame) -> None:
        controls = self._controls[pad]
        controls.update(frame.events)
        if frame.after_drop or time.time() - frame.at_us / 1e6 > STALL_S:
            self._pilot.resync(pad, controls.grip)
        else:
            self._start(self._pilot.feel(pad, controls.grip, self.now()))
        self._move_tap("another pad took over")
        if pad is self._tapped:
            last_us, self._last_frame_us = self._last_frame_us, frame.at_us
            report = Report(
                report="frame",
                seq=next(self._frame_numbers),
                at_us=frame.at_us,
                since_us=None if last_us is None else max(0, frame.at_us - last_us),
                events=frame.events,
                after_drop=frame.after_drop or None,
            )
            self.publish(pad_input.REPORT, report)

    def _move_tap(self, why: str) -> None:
        pad = self._pilot.in_charge
        if pad is self._tapped:
            return
        if self._tapped:
            self.publish(pad_input.REPORT, Report(report="detached", why=why))
        if pad:
            self.publish(pad_input.REPORT, self._introduction(pad))
        self._tapped, self._last_frame_us = pad, None

    def _introduction(self, pad: Pad) -> Report:
        return Report(report="attached", device=self._controls[pad].device)

    async def _repeat_intents(self) -> None:
        while True:
            if not self._pilot.busy:
                self._stirred.clear()
                await self._stirred.wait()
            intents, due = self._pilot.tick(self.now())
            self._start(due)
            try:
                for method, params in intents:
                    await self._robotd.notify(method, params)
            except RpcError as error:
                self._on_robotd_lost(error)
            await asyncio.sleep(TICK_S)

    def _start(self, due: list[Errand]) -> None:
        for errand in due:
            if self._resting:  # Torque must not go seconds after a change of mind.
                self._resting.cancel()
            task = self.spawn(self._run(errand))
            self._resting = task if errand is Gesture.REST else None

    async def _run(self, errand: Errand) -> None:
        try:
            await button_actions.run(errand, self._robotd)
        except RpcError as error:
            log.warning("a button did nothing: %s", error)

    def _on_robotd_lost(self, error: RpcError) -> None:
        log.warning("cannot drive: %s", error)
        self._pilot.distrust()
