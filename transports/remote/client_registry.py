"""Who is connected, and who of them is watching."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from http import HTTPStatus

from protocols.callers import Priority
from protocols.consent import Grants
from protocols.media_settings import WebSettings
from protocols.remote import CloseCode
from protocols.services import Layout
from protocols.session import Peer
from transports.remote.auth import Authenticator, HttpError, Principal

GLANCE_S = 3.0
"""How long one picture counts as watching, so that the indicator is seen."""

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Client:
    """One WebSocket, and the WebRTC session that it may hold."""

    badge: Principal
    address: str
    dismiss: Callable[[CloseCode, str], None]
    """Takes effect before it returns: nothing more is sent or obeyed."""
    looked: bool = False
    """It has asked for pictures or features, and counts as watching until it leaves."""
    streaming: bool = False

    @property
    def watching(self) -> bool:
        return self.looked or self.streaming

    @property
    def peer(self) -> Peer:
        return Peer(rank=Priority.NETWORK, name=f"{self.badge.name} at {self.address}"[:64])


class ClientRegistry:
    """Call `changed` after changing a guest."""

    def __init__(self, layout: Layout, settings: WebSettings, changed: Callable[[], None]) -> None:
        self.layout, self.settings, self.changed = layout, settings, changed
        self.door = Authenticator(settings)
        self.guests: list[Client] = []
        self._glance: asyncio.TimerHandle | None = None

    @property
    def watching(self) -> int:
        return sum(guest.watching for guest in self.guests) + (self._glance is not None)

    def regrant(self, grants: Grants | None) -> None:
        self.door.grants = grants
        for guest in self.guests:
            if objection := self.door.objection(guest.badge, watching=guest.watching):
                guest.dismiss(*objection)

    @contextlib.contextmanager
    def visit(self, guest: Client) -> Iterator[None]:
        self._check_room(guest.badge)
        self.guests.append(guest)
        log.info("%s has connected", guest.peer.name)
        self.changed()
        try:
            yield
        finally:
            self.guests.remove(guest)
            log.info("%s has left", guest.peer.name)
            self.changed()

    def glance(self) -> None:
        """One picture is leaving, for someone who is no guest."""
        if self._glance:
            self._glance.cancel()
        self._glance = asyncio.get_running_loop().call_later(GLANCE_S, self._end_glance)
        self.changed()

    def _end_glance(self) -> None:
        self._glance = None
        self.changed()

    def _check_room(self, badge: Principal) -> None:
        limit = self.settings.max_peers
        anonymous = sum(guest.badge.token is None for guest in self.guests)
        if len(self.guests) >= limit or (badge.token is None and anonymous >= limit // 2):
            reason = f"the robot takes {limit} peers at a time, of which {limit // 2} anonymous"
            raise HttpError(HTTPStatus.TOO_MANY_REQUESTS, reason)
