"""mediad's web worker: runs the HTTP server, with tokens from configd and media from the camera."""

import asyncio
import logging
import sys
from dataclasses import replace

from actors.runtime.asyncio_actor import AsyncioActor
from actors.runtime.dispatch import handles
from protocols import consent
from protocols.actor_messages import Message
from protocols.base_models import NoParams
from protocols.errors import RpcError
from protocols.media_settings import MediaSettings
from protocols.media_worker_messages import (
    IDLE_S,
    AudioChunk,
    BehavioursWatching,
    MediaDemand,
    VideoPacket,
    WebStatus,
)
from protocols.services import SOCKET_ROLE
from protocols.web_wire_formats import CloseCode
from transports.remote.client_registry import ClientRegistry
from transports.web.port_handover import PortHandover
from transports.web.privacy_indicator import PrivacyIndicator

GRANTS_TIMEOUT_S = 2.5 * consent.GRANTS_REPEAT_S
_CLOSE_TIMEOUT_S = 0.3
_MAX_TAKEOVER_S = 2.0

_HANDOVERS = (PortHandover(), PortHandover())
"""One for each port. The supervisor imports this module before it forks."""

log = logging.getLogger(__name__)


class WebActor(AsyncioActor[MediaSettings]):
    late_imports = (
        "transports.web.certificates",
        "transports.web.routes",
        "transports.webrtc.peer_connection",
    )

    def on_start(self) -> None:
        from transports.web.routes import Routes
        from transports.web.tls import Tls

        self._configd_has_answered = False
        self._restart_task: asyncio.Task[None] | None = None
        self._behaviours_watching = False
        self._registry = ClientRegistry(self, self._report_status)
        self._indicator = PrivacyIndicator(self, self.settings.web.indicator_led)
        self._tls = Tls(self, self._report_status)
        self._routes = Routes(self._registry, self._tls)
        self._listeners = (self._routes.main_listener, self._routes.signalling_listener)
        self._last_sent: tuple[Message, ...] = ()
        self._grants_timer: asyncio.TimerHandle | None = None
        self.subscribe(consent.SUBSCRIBE, NoParams(), self._on_grants)
        for listener, handover in zip(self._listeners, _HANDOVERS, strict=True):
            listener.inherit(handover.take())
        # With inherited ports, accept no client and send no status until configd has answered and
        # the socket actor is up. Before that, every client would be refused.
        self._taking_over = any(listener.port for listener in self._listeners)
        if self._taking_over:
            self.loop.call_later(_MAX_TAKEOVER_S, self._finish_taking_over)
        else:
            self._open_ports()

    def _open_ports(self) -> None:
        for listener in self._listeners:
            self.spawn(listener.open(self._report_status))

    def _finish_taking_over(self) -> None:
        if self._taking_over:
            self._taking_over = False
            self._open_ports()

    async def _restart_when_idle(self) -> None:
        """Only ending the process frees the memory of aiortc and its libraries."""
        while True:
            # A connection that is accepted as this sleep ends reaches its listener before this task
            # goes on. Nothing below awaits, so no other is accepted.
            await asyncio.sleep(IDLE_S / 4)
            unused_s = min(listener.unused_s for listener in self._listeners)
            # The privacy indicator must stay on while a behaviour watches.
            if unused_s >= IDLE_S and not self._behaviours_watching:
                break
        log.info("restarting, to free the memory that WebRTC has used")
        self.tell(SOCKET_ROLE, replace(self._status(), restarting=True))
        for listener, handover in zip(self._listeners, _HANDOVERS, strict=True):
            handover.give(listener.descriptors)
            listener.close()
        self.restart()

    def on_worker_up(self, role: str) -> None:
        if role == SOCKET_ROLE:
            self._last_sent = ()
            self._report_status()

    def on_stop(self) -> None:
        for listener in self._listeners:
            listener.close()
        for client in self._registry.clients:
            client.close(CloseCode.STOPPING, "mediad is stopping")
        self.loop.call_later(_CLOSE_TIMEOUT_S if self._registry.clients else 0, self._finish_stop)

    def _finish_stop(self) -> None:
        self._indicator.show(on=False)
        self.exit()

    def _on_grants(self, event: consent.Grants | RpcError) -> None:
        self._configd_has_answered = True
        if self._grants_timer:
            self._grants_timer.cancel()
        if isinstance(event, RpcError):
            self._drop_grants(event.message)
        else:
            self._grants_timer = self.loop.call_later(GRANTS_TIMEOUT_S, self._drop_grants)
            self._registry.set_grants(event)
            self._report_status()

    def _drop_grants(self, reason: str = "configd is silent") -> None:
        if self._registry.auth.grants is not None:
            log.warning("admitting nobody until configd answers: %s", reason)
        self._registry.set_grants(None)
        self._report_status()

    @handles(BehavioursWatching)
    def _on_behaviours_watching(self, message: BehavioursWatching) -> None:
        self._behaviours_watching = message.watching
        self._report_status()

    def _report_status(self) -> None:
        if self._configd_has_answered and self.is_up(SOCKET_ROLE):
            self._finish_taking_over()
        registry = self._registry
        session = registry.media_session
        self._indicator.show(on=registry.viewer_count > 0 or self._behaviours_watching)
        demand = MediaDemand(
            self.role,
            stills=any(client.used_camera for client in registry.clients),
            video=session is not None,
            microphone=session is not None and session.client.principal.token is not None,
        )
        status = self._status()
        is_news = (demand, status) != self._last_sent
        if is_news and self.is_up(SOCKET_ROLE) and not self._taking_over:
            self._last_sent = (demand, status)
            self.tell(SOCKET_ROLE, demand)
            self.tell(SOCKET_ROLE, status)
        if "aiortc" in sys.modules and not self._restart_task:
            self._restart_task = self.spawn(self._restart_when_idle())

    def _status(self) -> WebStatus:
        registry = self._registry
        session = registry.media_session
        return WebStatus(
            self.role,
            peers=len(registry.clients),
            watching=registry.viewer_count,
            port=self._routes.main_listener.port,
            signalling_port=self._routes.signalling_listener.port,
            consent=registry.auth.consent,
            tls_authority=self._tls.authority,
            video_peer=session.client.peer if session else None,
        )

    @handles(VideoPacket)
    @handles(AudioChunk)
    def _on_media(self, message: VideoPacket | AudioChunk) -> None:
        if self._registry.media_session:
            self._registry.media_session.send_media(message)
