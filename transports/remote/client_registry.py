"""Tracks the connected network peers, and which of them receive the camera or microphone."""

import contextlib
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from http import HTTPStatus
from typing import Protocol

from actors.runtime.asyncio_actor import AsyncioActor
from protocols.consent import Grants
from protocols.media_settings import MediaSettings
from protocols.media_worker_messages import AudioChunk, VideoPacket
from protocols.session import Peer
from protocols.state import Driver
from protocols.via_and_priority import Priority
from protocols.web_wire_formats import CloseCode
from transports.remote.auth import Authenticator, HttpError, Principal

SNAPSHOT_S = 3.0
"""A `/frame` request counts as a viewer for this long, so people can see the privacy LED lit."""
MAX_ORDERS_ONLY = 4
_MAX_NAME = 64

log = logging.getLogger(__name__)


class Client(ABC):
    """One connected peer. `page` is the id that a console gives to all its connections, or ""."""

    def __init__(
        self, registry: "ClientRegistry", principal: Principal, address: str, page: str
    ) -> None:
        self.registry = registry
        self.principal = principal
        suffix = f" #{page}" if page else ""
        name = f"{principal.name} at {address}"[: _MAX_NAME - len(suffix)] + suffix
        self.peer = Peer(rank=Priority.NETWORK, name=name)
        self.used_camera = False
        """True once the peer has asked for camera data. It is then a viewer until it leaves."""
        self.orders_only = False
        """The peer has asked to make only urgent calls, so `max_peers` does not apply to it."""

    @property
    def watching(self) -> bool:
        session = self.registry.media_session
        return self.used_camera or (session is not None and session.client is self)

    @abstractmethod
    def close(self, code: CloseCode, reason: str) -> None:
        """Disconnect. Once this returns, nothing more is sent to the peer or accepted from it."""


class MediaSession(Protocol):
    """The one WebRTC session that receives video and audio."""

    @property
    def client(self) -> Client: ...
    @property
    def holder(self) -> Driver | None:
        """Who holds the lease on the legs, by the last `robot.state` that this session got."""

    def send_media(self, message: VideoPacket | AudioChunk) -> None: ...
    def end(self, reason: str) -> None: ...


class ClientRegistry:
    """Whoever sets `media_session` or a client's `used_camera` must then call `on_change`."""

    def __init__(self, actor: AsyncioActor[MediaSettings], on_change: Callable[[], None]) -> None:
        self.actor = actor
        self.settings = actor.settings.web
        self.on_change = on_change
        self.auth = Authenticator(self.settings)
        self.clients: list[Client] = []
        self.media_session: MediaSession | None = None
        self._recent_snapshots = 0

    @property
    def viewer_count(self) -> int:
        viewers = [client for client in self.clients if client.watching]
        return len(viewers) + (1 if self._recent_snapshots else 0)

    def set_grants(self, grants: Grants | None) -> None:
        self.auth.grants = grants
        for client in self.clients:
            if reason := self.auth.close_reason(client.principal, watching=client.watching):
                client.close(*reason)

    @contextlib.contextmanager
    def registered(self, client: Client) -> Iterator[None]:
        if client.orders_only:
            self._make_room_for_orders()
        else:
            self._make_room_for_peer(client.principal)
        self.clients.append(client)
        log.info("%s has connected", client.peer.name)
        self.on_change()
        try:
            yield
        finally:
            if client in self.clients:
                self.clients.remove(client)
            log.info("%s has left", client.peer.name)
            self.on_change()

    def _make_room_for_orders(self) -> None:
        others = [each for each in self.clients if each.orders_only]
        if len(others) >= MAX_ORDERS_ONLY:
            self._displace(others[0], "a newer connection for orders has taken this one's place")

    def _make_room_for_peer(self, principal: Principal) -> None:
        """Viewers must not lock out a driver, who may be bringing a halt."""
        limit = self.settings.max_peers
        peers = [each for each in self.clients if not each.orders_only]
        viewers = [each for each in peers if not each.principal.may_drive]
        anonymous = [each for each in viewers if not each.principal.token]
        is_full = len(peers) >= limit
        if is_full and principal.may_drive and viewers:
            self._displace((anonymous or viewers)[0], "a driver has taken this viewer's place")
        elif is_full or (not principal.token and len(anonymous) >= limit // 2):
            reason = f"the robot takes {limit} peers at a time, of which {limit // 2} anonymous"
            advice = "a token can still stop it on /agent?orders_only=1"
            raise HttpError(HTTPStatus.TOO_MANY_REQUESTS, f"{reason}; {advice}")

    def _displace(self, client: Client, reason: str) -> None:
        self.clients.remove(client)
        client.close(CloseCode.TRY_LATER, reason)

    def record_snapshot(self) -> None:
        self._add_snapshots(1)
        self.actor.loop.call_later(SNAPSHOT_S, self._add_snapshots, -1)

    def _add_snapshots(self, count: int) -> None:
        self._recent_snapshots += count
        self.on_change()
