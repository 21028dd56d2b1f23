"""Runs the BLE peripheral until the radio fails: it advertises, and serves one phone at a time."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial

from actors.runtime.asyncio_actor import AsyncioActor
from actors.runtime.class_loader import resolve
from actors.runtime.service_client import ServiceClient
from protocols import ble, rpc, system
from protocols.base_models import NoParams
from protocols.errors import Code, RpcError
from protocols.session import API_VERSION, Peer
from protocols.via_and_priority import Priority, Via
from transports.ble.advertisement_refresher import AdvertisementRefresher
from transports.ble.backend import Radio, RadioError, WriteRefusedError
from transports.ble.central_tracker import CentralTracker
from transports.ble.pin_gate import PinGate
from transports.ble.pin_lockout import PinLockout
from transports.ble.session import PhoneSession
from transports.ble.settings import BleSettings
from transports.rpc.gateway import Gateway

BURST_CHUNKS = 16
BURST_PAUSE_S = 0.02
TIMEOUT_CHECK_S = 5.0
REFUSAL_READ_S = 1.0
"""How long a second phone gets to finish its first call and read why it is refused."""
SECOND_PHONE_REASON = (
    "another phone is connected to this robot, so a second one is refused: "
    "try again when the first has disconnected"
)
BONDING_REASON = (
    "the robot is restarting Bluetooth to pair a gamepad: "
    "connect again in a few seconds, and ask for pad.status"
)

log = logging.getLogger(__name__)


class _Job:
    """Runs `work` on request. Any requests that come while it runs cause one more run."""

    def __init__(self, tasks: asyncio.TaskGroup, work: Callable[[], Awaitable[None]]) -> None:
        self._tasks = tasks
        self._work = work
        self._requested = False
        self._task: asyncio.Task[None] | None = None

    def request(self) -> None:
        self._requested = True
        if self._task is None or self._task.done():
            run = self._run()
            try:
                self._task = self._tasks.create_task(run)
            except RuntimeError:  # The radio has failed, so the task group is shutting down.
                run.close()

    async def _run(self) -> None:
        while self._requested:
            self._requested = False
            await self._work()


class Peripheral:
    """Handles the radio's events. `on_started` is called after the first attempt to advertise."""

    def __init__(
        self, actor: AsyncioActor[BleSettings], lockout: PinLockout, on_started: Callable[[], None]
    ) -> None:
        settings = actor.settings.radio
        self._radio: Radio = resolve(settings.backend)(settings, actor.launch.layout, self)
        self._actor = actor
        self._lockout = lockout
        self._on_started: Callable[[], None] | None = on_started
        self._centrals = CentralTracker()
        self._session: PhoneSession | None = None
        self._after_whole_line = False
        """Whether the session's phone has been sent a line, and no part of the next one."""
        self._tasks = asyncio.TaskGroup()
        self._transmit_job = _Job(self._tasks, self._transmit)
        self._advertise_job = _Job(self._tasks, self._advertise)
        self._advertisement = AdvertisementRefresher(actor.services, self._advertise_job.request)
        # The PIN is fetched on its own connection, so it never waits behind a slow `net.status`.
        self._pin_client = ServiceClient(actor, peer=None)

    async def run(self) -> None:
        """Serve until the radio fails, then raise an ExceptionGroup with its RadioError."""
        try:
            async with self._tasks:
                await self._radio.open()
                self._advertisement.refresh()
                self._tasks.create_task(self._check_timeouts())
                await self._radio.wait_for_failure()
        finally:
            await self._radio.close()
            self._end_session("the radio closed")
            self._advertisement.stopped = True
            self._pin_client.close()

    def release_radio(self) -> None:
        """End `run`, once any phone has had time to read why."""
        delay_s = 0.0
        if self._session:
            self._session.disconnect(RpcError(Code.BUSY, BONDING_REASON))
            delay_s = REFUSAL_READ_S
        self._actor.loop.call_later(delay_s, self._radio.fail, "configd is pairing a gamepad")

    def on_connected(self, central: str, *, trusted: bool) -> None:
        self._centrals.connect(central, trusted=trusted)
        # Advertising stops when a device connects. Restart it, so that other phones can still find
        # the robot while that device stays connected.
        self._advertise_job.request()

    def on_disconnected(self, central: str) -> None:
        self._centrals.disconnect(central)
        self._on_centrals_changed("it disconnected")
        # Some Bluetooth controllers do not resume advertising by themselves.
        self._advertise_job.request()

    def on_removed(self, central: str) -> None:
        self._centrals.remove(central)
        self._on_centrals_changed("its bond was removed")

    def on_subscribed(self) -> None:
        self._centrals.subscribe()
        if not self._centrals.eavesdroppers():
            # BlueZ does not say who subscribed, and no other known device could have. So either the
            # session's phone is starting afresh, or an unknown device could now receive the
            # session's answers. In both cases the session must end.
            self._end_session("it subscribed again")

    def on_unsubscribed(self) -> None:
        self._centrals.unsubscribe()
        self._on_centrals_changed("it left")

    def on_read(self, central: str) -> bytes:
        self._centrals.mark_as_phone(central)
        return bytes([API_VERSION])

    def on_write(self, central: str, data: bytes, mtu: int) -> None:
        try:
            self._centrals.activate(central)
        except WriteRefusedError:
            if not self._centrals.active:
                raise
            # The write succeeds, as a failed one carries no text and its client would give up.
            self._refuse(central, "another phone is connected", REFUSAL_READ_S)
            return
        self._session = self._session or self._start_session(central)
        self._session.feed(data, mtu)

    def _start_session(self, central: str) -> PhoneSession:
        def on_pin_attempt(correct: bool) -> None:
            log.info("audit: %s gave the %s PIN", central, "right" if correct else "wrong")
            self._actor.save_state(self._lockout)

        log.info("session with %s began", central)
        self._after_whole_line = False
        peer = Peer(rank=Priority.APP, name=f"phone {central}")
        gateway = Gateway(self._actor.launch.layout, Via.BLE, peer)
        fetch_pin = partial(self._pin_client.request, system.PAIRING_PIN, NoParams())
        gate = PinGate(gateway, self._lockout, fetch_pin, on_pin_attempt, self._actor.now)
        return PhoneSession(central, gate, self._transmit_job.request)

    def _end_session(self, reason: str) -> None:
        if session := self._session:
            log.info("session with %s ended: %s", session.central, reason)
            session.peer.close()
            self._centrals.active = None
            self._session = None

    def _evict(self, central: str, reason: str) -> None:
        if self._centrals.evict(central):
            log.warning("disconnecting %s: %s", central, reason)
            _Job(self._tasks, partial(self._radio.disconnect, central)).request()
            self._on_centrals_changed(reason)

    def _refuse(self, central: str, reason: str, read_s: float = 0.0) -> None:
        """Tell a second phone why it is refused, and then disconnect it."""

        async def explain_and_disconnect() -> None:
            # The first phone gets every notification too. This one must not split one of its lines,
            # nor be its first, which duckctl takes for the answer to its PIN.
            if self._after_whole_line:
                await self._radio.notify(_refusal_chunks())
                await asyncio.sleep(read_s)
            if self._centrals.is_evicted(central):
                await self._radio.disconnect(central)

        if self._centrals.evict(central):
            log.warning("disconnecting %s: %s", central, reason)
            _Job(self._tasks, explain_and_disconnect).request()

    def _on_centrals_changed(self, reason: str) -> None:
        if self._session and self._session.central != self._centrals.active:
            self._end_session(reason)
        # `_transmit` holds output back while another device could receive it. That device may have
        # just left, so try again.
        self._transmit_job.request()

    async def _check_timeouts(self) -> None:
        while True:
            await asyncio.sleep(TIMEOUT_CHECK_S)
            if self._session:
                self._session.check_timeouts()

    async def _transmit(self) -> None:
        while (session := self._session) and session.unsent_bytes():
            if eavesdroppers := self._centrals.eavesdroppers():
                for central in eavesdroppers:
                    self._refuse(central, "it might hear another phone's answers")
                return
            chunks = session.take_chunks(BURST_CHUNKS)
            self._after_whole_line = chunks[-1].endswith(b"\n")
            await self._radio.notify(chunks)
            if len(chunks) == BURST_CHUNKS:
                await asyncio.sleep(BURST_PAUSE_S)
        if session and session.peer.closed:
            self._evict(session.central, session.peer.close_reason)

    async def _advertise(self) -> None:
        if self._advertisement.current is None:
            return
        try:
            await self._radio.advertise(self._advertisement.current)
        except RadioError as error:
            # Some Bluetooth controllers cannot advertise while a device is connected. That is not
            # a failure of the radio, so it must not end the session.
            if not self._centrals.connected:
                raise
            log.info("not advertising until a device disconnects: %s", error)
        if self._on_started:
            self._on_started()
            self._on_started = None


def _refusal_chunks() -> list[bytes]:
    """An event, because a client takes any line with an id for its own answer."""
    params = ble.PHONE_REFUSED.encode(ble.PhoneRefused(reason=SECOND_PHONE_REASON))
    line = rpc.request_line(None, ble.PHONE_REFUSED.name, params)
    size = ble.chunk_bytes(ble.DEFAULT_MTU)
    return [line[start : start + size] for start in range(0, len(line), size)]
