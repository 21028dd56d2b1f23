"""mediad's network worker: it ties the ports to configd's grants and to the camera worker."""

import asyncio
import logging
from functools import partial
from typing import TYPE_CHECKING

from actors.runtime.asyncio_actor import AsyncioActor
from actors.runtime.handlers import handles
from protocols import consent, media_messages
from protocols.errors import RpcError
from protocols.media_settings import MediaSettings
from protocols.messages import Message
from protocols.models import NoParams
from protocols.remote import CloseCode
from protocols.services import SOCKET_ROLE
from transports.remote.camera_client import CameraClient
from transports.remote.client_registry import ClientRegistry
from transports.web.privacy_indicator import PrivacyIndicator

if TYPE_CHECKING:
    from transports.web.listener import Listener

GRANTS_LAST_S = 2.5 * consent.GRANTS_REPEAT_S
_FAREWELL_S = 0.3

log = logging.getLogger(__name__)


class WebActor(AsyncioActor[MediaSettings]):
    late_imports = ("transports.web.routes", "transports.webrtc.peer_connection")

    def on_start(self) -> None:
        from transports.web.routes import Routes

        layout, settings = self.launch.layout, self.settings.web
        self._house = ClientRegistry(layout, settings, self._on_change)
        self._studio = CameraClient(self.role, partial(self.tell, media_messages.CAMERA_ROLE))
        self._indicator = PrivacyIndicator(layout, settings.indicator_led)
        self._site = Routes(self._house, self._studio)
        self._told: dict[str, Message] = {}
        self._expiry: asyncio.TimerHandle | None = None
        self.subscribe(consent.SUBSCRIBE, NoParams(), self._on_grants)
        self.spawn(self._open(self._site.port))
        self.spawn(self._open(self._site.signalling_port))

    def on_worker_up(self, role: str) -> None:
        self._told.pop(role, None)
        self._on_change()

    def on_worker_down(self, role: str) -> None:
        if role == SOCKET_ROLE:  # Revocations come through it.
            self._distrust("mediad's socket has restarted")

    def on_stop(self) -> None:
        self._site.port.close()
        self._site.signalling_port.close()
        for guest in self._house.guests:
            guest.dismiss(CloseCode.STOPPING, "mediad is stopping")
        self.loop.call_later(_FAREWELL_S if self._house.guests else 0, self._leave)

    def _leave(self) -> None:
        self._indicator.show(on=False)
        self.exit()

    async def _open(self, port: "Listener") -> None:
        await port.open()
        self._on_change()

    def _on_grants(self, news: consent.Grants | RpcError) -> None:
        if self._expiry:
            self._expiry.cancel()
        if isinstance(news, RpcError):
            self._distrust(news.message)
        else:
            self._expiry = self.loop.call_later(GRANTS_LAST_S, self._distrust, "configd is silent")
            self._house.regrant(news)

    def _distrust(self, reason: str) -> None:
        if self._house.door.grants is not None:
            log.warning("admitting nobody until configd answers: %s", reason)
        self._house.regrant(None)

    def _on_change(self) -> None:
        house, site = self._house, self._site
        self._indicator.show(on=house.watching > 0)
        news = {
            media_messages.CAMERA_ROLE: self._studio.want(
                stills=any(g.looked for g in house.guests)
            ),
            SOCKET_ROLE: media_messages.Sessions(
                self.role,
                peers=len(house.guests),
                watching=house.watching,
                port=site.port.number,
                signalling_port=site.signalling_port.number,
            ),
        }
        for role, message in news.items():
            if role in self.workers and message != self._told.get(role):
                self._told[role] = message
                self.tell(role, message)

    @handles(media_messages.Still)
    @handles(media_messages.NoStill)
    def _on_still(self, still: media_messages.Still | media_messages.NoStill) -> None:
        self._studio.deliver(still)

    @handles(media_messages.VideoPacket)
    def _on_video(self, packet: media_messages.VideoPacket) -> None:
        if self._studio.screen:
            self._studio.screen.show(packet)

    @handles(media_messages.AudioChunk)
    def _on_sound(self, sound: media_messages.AudioChunk) -> None:
        if self._studio.screen:
            self._studio.screen.play(sound)
