"""The Microduck's signalling, which is GStreamer's: the robot is the one producer, and offers."""

import asyncio
import importlib
import json
import logging
import uuid
from typing import TYPE_CHECKING

from pydantic import ValidationError

from protocols import media_messages
from protocols.models import explain
from protocols.remote import Candidate, Description, Signal
from transports.remote.auth import NO_CONSENT
from transports.remote.camera_client import CameraClient
from transports.remote.client_registry import Client, ClientRegistry
from transports.remote.round_trip import PING_S
from transports.websocket.connection import WebSocketConnection

if TYPE_CHECKING:
    from transports.webrtc.peer_connection import PeerConnection

PRODUCER = "mediad"
CONNECT_S = 15.0
MAX_SIGNALS = 64
"""An answer and its candidates, for one session."""

log = logging.getLogger(__name__)


class SignalError(Exception):
    """A message that cannot be acted on. The client is told why."""


async def talk(
    house: ClientRegistry, studio: CameraClient, guest: Client, channel: WebSocketConnection
) -> None:
    exchange = _Exchange(house, studio, guest, channel)
    _say(channel, "welcome", peerId=str(uuid.uuid4()))
    await channel.run(exchange.hear, exchange.close, PING_S)
    await exchange.finish()


def _say(channel: WebSocketConnection, kind: str, **members: object) -> None:
    channel.send(json.dumps({"type": kind, **members}).encode())


class _Exchange:
    def __init__(
        self,
        house: ClientRegistry,
        studio: CameraClient,
        guest: Client,
        channel: WebSocketConnection,
    ) -> None:
        self._house, self._studio, self._guest, self._channel = house, studio, guest, channel
        self._call: _Call | None = None
        self._running: asyncio.Task[None] | None = None

    def hear(self, text: bytes) -> None:
        try:
            self._act(Signal.model_validate_json(text))
        except ValidationError as error:
            _say(self._channel, "error", details=explain(error))
        except SignalError as error:
            _say(self._channel, "error", details=str(error))

    def close(self) -> None:
        if self._call:
            self._call.end("")

    async def finish(self) -> None:
        if self._running:
            await self._running

    def _act(self, signal: Signal) -> None:
        call = self._call if self._call and not self._call.ended else None
        match signal.type:
            case "list":
                _say(self._channel, "list", producers=[{"id": PRODUCER, "meta": {}}])
            case "listConsumers":
                _say(self._channel, "listConsumers", consumers=[])
            case "startSession" if call:
                raise SignalError("this socket has a session: end that first")
            case "startSession":
                self._start(signal)
            case "peer" | "endSession" if call is None or signal.session_id != call.id:
                raise SignalError("this socket has no session with that sessionId")
            case "peer" if call:
                call.hear(signal)
            case "endSession" if call:
                call.end("")

    def _start(self, signal: Signal) -> None:
        if refusal := self._refusal(signal):
            _say(self._channel, "error", details=refusal)
            _say(self._channel, "endSession", sessionId=None)
            return
        if signal.media and self._studio.screen:
            self._studio.screen.end("a caller with a token has taken the media session")
        self._call = _Call(self._house, self._studio, self._guest, self._channel, signal.media)
        self._running = asyncio.create_task(self._call.run(after=self._running))

    def _refusal(self, signal: Signal) -> str | None:
        if signal.peer_id != PRODUCER:
            return 'there is no such producer: take its id from "list"'
        if not signal.media:
            return None
        if not self._house.door.consent:
            return NO_CONSENT
        screen = self._studio.screen
        if screen and not (screen.anonymous and self._guest.badge.token):
            return 'another peer has the one media session: wait, or send "media": false'
        return None


class _Call:
    """One session, from `startSession` on. It holds the media while aiortc is still loading."""

    def __init__(
        self,
        house: ClientRegistry,
        studio: CameraClient,
        guest: Client,
        channel: WebSocketConnection,
        media: bool,
    ) -> None:
        self._house, self._studio, self._guest, self._channel = house, studio, guest, channel
        self._media = media
        self.id, self.anonymous, self.ended = str(uuid.uuid4()), guest.badge.token is None, False
        self._session: PeerConnection | None = None
        self._signals = asyncio.Queue[Description | Candidate | None]()
        self._heard = 0
        if media:
            studio.screen, guest.streaming = self, True
            house.changed()
        _say(channel, "sessionStarted", peerId=PRODUCER, sessionId=self.id)

    async def run(self, after: asyncio.Task[None] | None) -> None:
        """Returns once the session's sockets are closed."""
        if after:
            await after
        try:
            await self._negotiate()
        except SignalError as error:
            self.end(str(error))
        except Exception:
            log.exception("a WebRTC session failed")
            self.end("the session failed: see the robot's log")
        if self._session:
            await self._session.release()

    def hear(self, signal: Signal) -> None:
        self._heard += 1
        if self._heard > MAX_SIGNALS:
            raise SignalError(f"a session takes an answer and {MAX_SIGNALS - 1} candidates")
        if content := signal.sdp or signal.ice:
            self._signals.put_nowait(content)

    def show(self, packet: media_messages.VideoPacket) -> None:
        if self._session:
            self._session.show(packet)

    def play(self, sound: media_messages.AudioChunk) -> None:
        if self._session:
            self._session.play(sound)

    def end(self, reason: str) -> None:
        if self.ended:
            return
        self.ended = True
        if self._session:
            self._session.silence()
        self._signals.put_nowait(None)  # Cancelled halfway, aiortc would leave sockets open.
        if self._media:
            self._studio.screen, self._guest.streaming = None, False
            self._house.changed()
        if reason:
            log.info("ending the session of %s: %s", self._guest.peer.name, reason)
            _say(self._channel, "error", details=reason)
        _say(self._channel, "endSession", sessionId=self.id)

    async def _negotiate(self) -> None:
        # aiortc and its codecs are much of mediad's memory. The thread keeps other peers served.
        await asyncio.to_thread(importlib.import_module, "transports.webrtc.peer_connection")
        from transports.webrtc.peer_connection import PeerConnection

        if self.ended:
            return
        studio = self._studio if self._media else None
        session = self._session = PeerConnection(
            self._house, studio, self._guest, self._channel, self.end
        )
        offer = {"type": "offer", "sdp": await session.offer()}
        if not self.ended:
            _say(self._channel, "peer", sessionId=self.id, sdp=offer)
        deadline = asyncio.get_running_loop().call_later(CONNECT_S, self._give_up, session)
        try:
            while (signal := await self._signals.get()) and not self.ended:
                await session.take(signal)
        finally:
            deadline.cancel()

    def _give_up(self, session: "PeerConnection") -> None:
        if not session.connected:
            self.end(f"no connection within {CONNECT_S:g} s: UDP to the robot may be blocked")
