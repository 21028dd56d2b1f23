"""One guest's use of the API, whether over `/agent` or WebRTC's data channels."""

import asyncio
import contextlib
import time
from collections.abc import Callable

from protocols import robot, rpc, session, state, table
from protocols.callers import Via
from protocols.errors import Code, RpcError
from protocols.method import AnyMethod
from protocols.services import ROBOTD
from transports.remote.client_registry import Client, ClientRegistry
from transports.remote.round_trip import PING_S
from transports.rpc.gateway import Gateway
from transports.rpc.limits import Limits
from transports.rpc.session import PeerChannel, PeerSession
from transports.unix.link import Link

_RECONNECT_S = 0.5
_DRIVING_S = 1.0

Timely = Callable[[float], bool]
"""Whether the channel that a request came by is delivering on time."""


class RemoteSession:
    """`on_state` gets `robot.state` ten times a second."""

    def __init__(
        self,
        house: ClientRegistry,
        guest: Client,
        limits: Limits,
        channel: PeerChannel,
        on_state: Callable[[rpc.Request], None] | None = None,
    ) -> None:
        self._house, self._guest = house, guest
        gateway = Gateway(house.layout, Via.NETWORK, guest.peer, self._check)
        self.session = PeerSession(limits, channel, gateway)
        self._moved_at = 0.0
        self._guarding: asyncio.Task[None] | None = None
        self._attending = asyncio.create_task(self._attend(on_state))

    def hear(self, message: bytes, timely: Timely) -> None:
        self.submit(rpc.parse_request(message), timely)

    def submit(self, request: rpc.Request | rpc.Malformed, timely: Timely) -> None:
        now = time.monotonic()
        if isinstance(request, rpc.Malformed):
            self.session.send_error(request.id, request.error)
            return
        if self._acts(request):
            if not timely(now):
                self.session.reply(request.id, self._too_late(request))
                return
            if request.method == robot.MOVE.name:
                self._moved_at = now
                if self._guarding is None:
                    self._guarding = asyncio.create_task(self._guard(timely))
        self.session.submit(request)

    def close(self) -> None:
        """robotd stops the robot as soon as its driver's connection closes."""
        self.session.close()
        self._attending.cancel()
        if self._guarding:
            self._guarding.cancel()

    def _check(self, method: AnyMethod) -> None:
        self._house.door.check_call(self._guest.badge, method)
        if method.needs_consent and not self._guest.looked:
            self._guest.looked = True
            self._house.changed()

    def _acts(self, request: rpc.Request) -> bool:
        """Whether it would be carried out, and would do harm if it were old."""
        method = table.METHODS.get(request.method)
        if method is None or not method.via & Via.NETWORK or not self._guest.badge.drives:
            return False
        return not method.effect.open_to_all and method is not robot.HALT

    def _too_late(self, request: rpc.Request) -> RpcError:
        return RpcError(
            Code.NETWORK,
            f"{request.method} was not done, as it may be old: the round trip has passed "
            f"{self._house.settings.max_round_trip_ms} ms, or the client is not answering pings",
        )

    async def _guard(self, timely: Timely) -> None:
        """A zero twist stops only this guest, where `robot.stop` would stop whoever drives."""
        while (now := time.monotonic()) < self._moved_at + _DRIVING_S:
            if not timely(now):
                self.session.submit(rpc.Request(None, robot.MOVE.name, {}))
                break
            await asyncio.sleep(PING_S / 2)
        self._guarding = None

    async def _attend(self, on_state: Callable[[rpc.Request], None] | None) -> None:
        """Stay connected to robotd, which is how an update knows to wait for this guest."""
        lost = asyncio.Event()
        link = Link(
            self._house.layout.socket(ROBOTD),
            peer=self._guest.peer,
            on_event=on_state or (lambda _: None),
            on_lost=lambda _: lost.set(),
        )
        with contextlib.closing(link):
            while True:
                lost.clear()
                with contextlib.suppress(RpcError):
                    await link.call(session.HELLO, session.Hello(api_version=session.API_VERSION))
                    if on_state:
                        await link.call(state.SUBSCRIBE, state.Subscribe(hz=round(1 / PING_S)))
                    await lost.wait()
                await asyncio.sleep(_RECONNECT_S)
