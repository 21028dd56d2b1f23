"""One life of the radio: it joins the seat, a session and the gateway to the stack."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import partial
from typing import Any

from protocols import ble, system
from protocols.callers import Priority, Via
from protocols.errors import RpcError
from protocols.models import NoParams
from protocols.services import CONFIGD, Layout
from protocols.session import API_VERSION, Peer
from transports.ble.advertisement_refresher import Advertiser
from transports.ble.backend import Listener, Radio, WriteRefusedError
from transports.ble.central_tracker import CentralTracker
from transports.ble.pin_lockout import PinLockout
from transports.ble.session import Action, PhoneSession, PinAttempt
from transports.rpc.gateway import Gateway
from transports.rpc.limits import BLE
from transports.rpc.session import PeerChannel, PeerSession
from transports.unix.link import Link

BURST_CHUNKS = 16
BURST_PAUSE_S = 0.02
EXPIRY_CHECK_S = 5.0

log = logging.getLogger(__name__)


@dataclass
class _Guest:
    central: str
    session: PhoneSession
    gateway: PeerSession
    mtu: int = ble.DEFAULT_MTU


@dataclass
class _Notifications(PeerChannel):
    session: PhoneSession
    wakeup: asyncio.Event

    def write(self, line: bytes) -> None:
        self.session.send(line)
        self.wakeup.set()

    def unsent_bytes(self) -> int:
        return BLE.congested_bytes + 1 if self.session.congested else 0


class Peripheral:
    """`on_judged` is called whenever the lock-out may have changed."""

    def __init__(
        self,
        make_radio: Callable[[Listener], Radio],
        layout: Layout,
        lockout: PinLockout,
        on_judged: Callable[[], None],
    ) -> None:
        self._radio = make_radio(self)
        self._layout, self._lockout, self._on_judged = layout, lockout, on_judged
        self._seat = CentralTracker()
        self._beacon = Advertiser(self._radio, layout, self._seat.has_company)
        self._guest: _Guest | None = None
        self._stirred = asyncio.Event()
        self._chores = asyncio.Queue[Callable[[], Coroutine[Any, Any, None]]]()

    async def run(self, on_air: Callable[[], None]) -> None:
        """Serve until the radio fails, then raise a group that holds its RadioError."""
        try:
            async with asyncio.TaskGroup() as tasks:
                await self._radio.open()
                tasks.create_task(self._radio.watch())
                tasks.create_task(self._transmit())
                tasks.create_task(self._beacon.run(on_air))
                while True:
                    chore = await self._chores.get()
                    tasks.create_task(chore())
        finally:
            await self._radio.close()
            self._part("the radio closed")

    def on_connected(self, central: str, *, trusted: bool) -> None:
        self._seat.arrive(central, trusted=trusted)
        self._beacon.renew()  # A link ends the advert, so one idle stranger would hide the robot.

    def on_disconnected(self, central: str) -> None:
        self._seat.leave(central)
        self._reseat("it disconnected")
        self._beacon.renew()  # Some controllers do not take up advertising again by themselves.

    def on_removed(self, central: str) -> None:
        self._seat.forget(central)
        self._reseat("its bond was removed")

    def on_subscribed(self) -> None:
        self._seat.subscribe()
        if not self._seat.eavesdroppers():
            self._part("it subscribed again")  # Or a device that we cannot see did.

    def on_unsubscribed(self) -> None:
        self._seat.unsubscribe()
        self._reseat("it left")

    def on_read(self, central: str) -> bytes:
        self._seat.notice(central)
        return bytes([API_VERSION])

    def on_write(self, central: str, data: bytes, mtu: int) -> None:
        try:
            self._seat.claim(central)
        except WriteRefusedError:
            if self._seat.holder:
                self._dismiss(central, "another phone is connected")
            raise
        guest = self._guest = self._guest or self._welcome(central)
        guest.mtu = mtu
        self._act(guest, guest.session.feed(data, time.monotonic()))

    def _welcome(self, central: str) -> _Guest:
        log.info("session with %s began", central)
        session = PhoneSession(self._lockout, time.monotonic())

        peer = Peer(rank=Priority.APP, name=f"phone {central}")
        channel = _Notifications(session, self._stirred)
        gateway = PeerSession(BLE, channel, Gateway(self._layout, Via.BLE, peer))
        guest = _Guest(central, session, gateway)
        self._check_expiry(guest)
        return guest

    def _check_expiry(self, guest: _Guest) -> None:
        def check() -> None:
            if guest is self._guest:
                guest.session.expire(time.monotonic())
                self._stirred.set()
                self._check_expiry(guest)

        asyncio.get_running_loop().call_later(EXPIRY_CHECK_S, check)

    def _act(self, guest: _Guest, actions: list[Action]) -> None:
        for action in actions:
            if isinstance(action, PinAttempt):
                self._chores.put_nowait(partial(self._judge, guest, action))
            else:
                guest.gateway.submit(action)
        self._stirred.set()

    async def _judge(self, guest: _Guest, attempt: PinAttempt) -> None:
        configd = Link(self._layout.socket(CONFIGD))
        pin: str | RpcError
        try:
            pin = (await configd.call(system.PAIRING_PIN, NoParams())).pin
        except RpcError as error:
            pin = error
        finally:
            configd.close()
        if guest is not self._guest:
            return
        actions = guest.session.judge(attempt, pin, time.monotonic())
        self._on_judged()
        if isinstance(pin, str):
            verdict = "right" if guest.session.authenticated else "wrong"
            log.info("audit: %s gave the %s PIN", guest.central, verdict)
        self._act(guest, actions)

    async def _transmit(self) -> None:
        while True:
            await self._stirred.wait()
            self._stirred.clear()
            while (guest := self._guest) and guest.session.has_output:
                if eavesdroppers := self._seat.eavesdroppers():
                    for central in eavesdroppers:
                        self._dismiss(central, "it might hear another phone's answers")
                    break
                chunks = guest.session.take(BURST_CHUNKS, guest.mtu, time.monotonic())
                await self._radio.notify(chunks)
                if len(chunks) == BURST_CHUNKS:
                    await asyncio.sleep(BURST_PAUSE_S)
            if guest and guest.session.ending and not guest.session.has_output:
                self._dismiss(guest.central, guest.session.ending)

    def _dismiss(self, central: str, reason: str) -> None:
        if self._seat.dismiss(central):
            log.warning("disconnecting %s: %s", central, reason)
            self._chores.put_nowait(partial(self._radio.disconnect, central))
            self._reseat(reason)

    def _reseat(self, reason: str) -> None:
        if self._guest and self._guest.central != self._seat.holder:
            self._part(reason)
        self._stirred.set()

    def _part(self, reason: str) -> None:
        if guest := self._guest:
            log.info("session with %s ended: %s", guest.central, reason)
            guest.gateway.close()
            self._seat.vacate()
            self._guest = None
