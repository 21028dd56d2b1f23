"""mediad's web worker: runs the HTTP server, with tokens from configd and media from the camera."""

import asyncio
import logging

from actors.runtime.asyncio_actor import AsyncioActor
from actors.runtime.dispatch import handles
from protocols import consent
from protocols.actor_messages import Message
from protocols.base_models import NoParams
from protocols.errors import RpcError
from protocols.media_settings import MediaSettings
from protocols.media_worker_messages import (
    CAMERA_ROLE,
    AudioChunk,
    BehavioursWatching,
    MediaDemand,
    VideoPacket,
    WebStatus,
)
from protocols.services import SOCKET_ROLE
from protocols.web_wire_formats import CloseCode
from transports.remote.client_registry import ClientRegistry
from transports.web.privacy_indicator import PrivacyIndicator

GRANTS_TIMEOUT_S = 2.5 * consent.GRANTS_REPEAT_S
_CLOSE_TIMEOUT_S = 0.3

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

        self._behaviours_watching = False
        self._registry = ClientRegistry(self, self._report_status)
        self._indicator = PrivacyIndicator(self, self.settings.web.indicator_led)
        self._tls = Tls(self, self._report_status)
        self._routes = Routes(self._registry, self._tls)
        self._last_sent: dict[str, Message] = {}
        self._grants_timer: asyncio.TimerHandle | None = None
        self.subscribe(consent.SUBSCRIBE, NoParams(), self._on_grants)
        self.spawn(self._routes.main_listener.open(self._report_status))
        self.spawn(self._routes.signalling_listener.open(self._report_status))

    def on_worker_up(self, role: str) -> None:
        self._last_sent.pop(role, None)
        self._report_status()

    def on_stop(self) -> None:
        self._routes.main_listener.close()
        self._routes.signalling_listener.close()
        for client in self._registry.clients:
            client.close(CloseCode.STOPPING, "mediad is stopping")
        self.loop.call_later(_CLOSE_TIMEOUT_S if self._registry.clients else 0, self._finish_stop)

    def _finish_stop(self) -> None:
        self._indicator.show(on=False)
        self.exit()

    def _on_grants(self, event: consent.Grants | RpcError) -> None:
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
        registry = self._registry
        session = registry.media_session
        self._indicator.show(on=registry.viewer_count > 0 or self._behaviours_watching)
        demand = MediaDemand(
            self.role,
            stills=any(client.used_camera for client in registry.clients),
            video=session is not None,
            microphone=session is not None and session.client.principal.token is not None,
        )
        status = WebStatus(
            self.role,
            peers=len(registry.clients),
            watching=registry.viewer_count,
            port=self._routes.main_listener.port,
            signalling_port=self._routes.signalling_listener.port,
            consent=registry.auth.consent,
            tls_authority=self._tls.authority,
        )
        for role, message in ((CAMERA_ROLE, demand), (SOCKET_ROLE, status)):
            if self.is_up(role) and message != self._last_sent.get(role):
                self._last_sent[role] = message
                self.tell(role, message)

    @handles(VideoPacket)
    @handles(AudioChunk)
    def _on_media(self, message: VideoPacket | AudioChunk) -> None:
        if self._registry.media_session:
            self._registry.media_session.send_media(message)
