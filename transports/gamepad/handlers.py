"""Reads gamepads, sends their commands to robotd and serves `pad.input`, in padd's one worker."""

import asyncio
import contextlib
import itertools
import logging
import time
from typing import Literal, cast

from actors.runtime.class_loader import resolve
from actors.runtime.dispatch import serves
from actors.runtime.inline_handlers import InlineHandlers
from actors.runtime.rpc_messages import Call
from actors.runtime.service_client import ServiceClient
from ducklib.robotd_toml import read_both_layers
from protocols import pad_input, robot
from protocols.base_models import NoParams, Params
from protocols.errors import RpcError
from protocols.file_parsing import DocumentError
from protocols.method import AnyMethod
from protocols.pad_input import Report
from protocols.pad_settings import PadTables
from protocols.session import Peer
from protocols.settings_layers import parse_layers
from protocols.via_and_priority import Priority
from transports.gamepad.backend import Frame, Framer, Pad, PadScanner
from transports.gamepad.button_actions import ButtonAction
from transports.gamepad.input_mapper import STALL_S, Action, InputMapper
from transports.gamepad.pad_state import Controls
from transports.gamepad.settings import GamepadSettings
from transports.unix.on_demand_actor import OnDemandSocketActor

SCAN_S = 0.5
TICK_S = 0.02
PEER = Peer(rank=Priority.GAMEPAD, name="gamepad")

log = logging.getLogger(__name__)


class GamepadHandlers(InlineHandlers[GamepadSettings]):
    def on_start(self) -> None:
        self._actor = cast(OnDemandSocketActor, self.host)
        self._mapper = InputMapper[Pad](self.settings.tables)
        self._controls: dict[Pad, Controls] = {}
        self._robotd = ServiceClient(self._actor, PEER, self._on_robotd_lost)
        self._connection: Literal["closed", "opening", "open"] = "closed"
        self._unsent_setpoints: dict[AnyMethod, Params] = {}
        self._has_input = asyncio.Event()
        self._has_pad = asyncio.Event()
        self._reported_pad: Pad | None = None
        self._frame_numbers = itertools.count()
        self._last_frame_us: int | None = None
        backend = resolve(self.settings.input.backend)
        self._scanner: PadScanner = backend(self.settings.input, self.launch.layout)
        self._report_use()
        self._actor.spawn(self._scan_for_pads())
        self._actor.spawn(self._tick_while_busy())
        self._actor.spawn(self._follow_bindings())

    def _report_use(self) -> None:
        self._actor.set_busy(bool(self._controls) or not self._scanner.new_pad_starts_padd)

    @serves(pad_input.INPUT)
    def _subscribe_to_input(self, call: Call[NoParams]) -> None:
        pad = self._reported_pad
        reason = None if pad else "no gamepad is connected"
        self.answer(call, pad_input.InputSubscribed(accepted=True, reason=reason))
        if pad:
            self.publish(pad_input.REPORT, self._attached_report(pad), to=call.caller)

    async def _scan_for_pads(self) -> None:
        while True:
            for pad in self._scanner.open_new_pads():
                self._attach(pad)
            await asyncio.sleep(SCAN_S)

    async def _follow_bindings(self) -> None:
        """`pad.bind` changes the file. It is read in a thread, as the disk may stall."""
        layout = self.launch.layout
        seen = None
        while True:
            await self._has_pad.wait()
            layers = await asyncio.to_thread(read_both_layers, layout)
            if layers != seen:
                seen = layers
                with contextlib.suppress(DocumentError):  # robotd's health reports it.
                    self._mapper.skills = dict(parse_layers(PadTables, *layers).settings.pad)
            await asyncio.sleep(SCAN_S)

    def _attach(self, pad: Pad) -> None:
        try:
            device = pad.describe()
        except OSError:
            pad.close()
            return
        log.info("%r is connected, as %s", device.name, device.node)
        self._controls[pad] = Controls(device, self.settings.tables.pad_axes.deadzone)
        self._mapper.attach(pad, self._controls[pad].state)
        self._actor.loop.add_reader(pad.fileno(), self._on_input, pad, Framer(pad))
        self._report_pad_change("")
        self._has_pad.set()
        self._report_use()

    def _detach(self, pad: Pad, reason: str) -> None:
        log.info("%r is gone: %s", self._controls.pop(pad).device.name, reason)
        self._actor.loop.remove_reader(pad.fileno())
        pad.close()
        self._mapper.detach(pad)
        self._report_pad_change(reason)
        if not self._controls:
            self._has_pad.clear()
            self._report_use()

    def _on_input(self, pad: Pad, framer: Framer) -> None:
        try:
            for frame in framer.read():
                self._on_frame(pad, frame)
        except OSError as error:
            self._detach(pad, error.strerror or str(error))
        except Exception as error:  # asyncio would only log this, and the robot would keep walking.
            self._actor.crash(error)
        if self._mapper.busy:
            self._has_input.set()

    def _on_frame(self, pad: Pad, frame: Frame) -> None:
        controls = self._controls[pad]
        controls.update(frame.events)
        if frame.after_drop or time.time() - frame.at_us / 1e6 > STALL_S:
            self._mapper.resync(pad, controls.state)
        else:
            self._start_actions(self._mapper.update(pad, controls.state, self.now()))
        self._report_pad_change("another pad took over")
        if pad is self._reported_pad:
            last_us = self._last_frame_us
            report = Report(
                report="frame",
                seq=next(self._frame_numbers),
                at_us=frame.at_us,
                since_us=None if last_us is None else max(0, frame.at_us - last_us),
                events=frame.events,
                after_drop=frame.after_drop or None,
            )
            self.publish(pad_input.REPORT, report)
            self._last_frame_us = frame.at_us

    def _report_pad_change(self, reason: str) -> None:
        """Tell the subscribers of `pad.input` if a different pad has become the active one."""
        pad = self._mapper.active_pad
        if pad is self._reported_pad:
            return
        if self._reported_pad:
            self.publish(pad_input.REPORT, Report(report="detached", why=reason))
        if pad:
            self.publish(pad_input.REPORT, self._attached_report(pad))
        self._reported_pad = pad
        self._last_frame_us = None

    def _attached_report(self, pad: Pad) -> Report:
        return Report(report="attached", device=self._controls[pad].device)

    async def _tick_while_busy(self) -> None:
        while True:
            if not self._mapper.busy and not self._unsent_setpoints:
                self._has_input.clear()
                await self._has_input.wait()
            setpoints, actions = self._mapper.tick(self.now())
            self._start_actions(actions)
            self._unsent_setpoints.update(setpoints)
            self._send_setpoints()
            await asyncio.sleep(TICK_S)

    def _send_setpoints(self) -> None:
        """Until robotd has answered a first call, keep only the newest setpoint of each kind.

        Otherwise, if robotd were frozen during the connection's handshake, ServiceClient would
        queue every setpoint, and robotd would later mistake the old ones for fresh input.
        """
        if self._connection == "open":
            for method, params in self._unsent_setpoints.items():
                self._robotd.notify(method, params)
            self._unsent_setpoints.clear()
        elif self._connection == "closed" and self._unsent_setpoints:
            self._connection = "opening"
            self._robotd.request(robot.HEALTH, NoParams(), self._on_first_reply)

    def _on_first_reply(self, _: object) -> None:
        if self._connection == "opening":  # If the connection was lost, it is already "closed".
            self._connection = "open"

    def _on_robotd_lost(self, error: RpcError) -> None:
        log.warning("cannot drive: %s", error)
        self._connection = "closed"
        self._unsent_setpoints.clear()
        self._mapper.ignore_held_controls()

    def _start_actions(self, actions: list[Action]) -> None:
        for action in actions:
            ButtonAction(self._robotd).start(action)
