"""WebRTC signalling, in GStreamer's protocol.

That protocol calls a source of media a "producer". The robot is the only one, and makes the offers.
"""

import asyncio
import importlib
import json
import logging
import uuid
from typing import TYPE_CHECKING

from pydantic import ValidationError

from protocols.base_models import explain
from protocols.media_worker_messages import AudioChunk, VideoPacket
from protocols.state import Driver
from protocols.web_wire_formats import MAX_SIGNALS, AccessLevel, IceCandidate, SdpAnswer, Signal
from transports.remote.auth import NO_CONSENT
from transports.remote.client_registry import Client
from transports.remote.round_trip import PING_S
from transports.websocket.connection import WebSocketClient

if TYPE_CHECKING:
    from transports.webrtc.peer_connection import PeerConnection

PRODUCER = "mediad"
CONNECT_S = 15.0
_LEVELS = (AccessLevel.ANONYMOUS, AccessLevel.VIEW, AccessLevel.DRIVE)

log = logging.getLogger(__name__)


async def serve_signalling(client: WebSocketClient) -> None:
    handler = _SignalHandler(client)
    _send(client, "welcome", peerId=str(uuid.uuid4()))
    await client.run(handler.on_message, handler.end_session, PING_S)
    if handler.session:
        await handler.session.task  # Wait for the ended session to close its sockets.


def _send(client: WebSocketClient, kind: str, **members: object) -> None:
    client.write(json.dumps({"type": kind, **members}).encode())


def _claim(client: Client, holder: Driver | None) -> tuple[int, bool]:
    """A peer takes the media from one with a lower claim: by its token, then by who is driving."""
    return _LEVELS.index(client.principal.level), holder == Driver.of(client.peer)


class _SignalHandler:
    """Answers the messages of one WebSocket, which has at most one session at a time."""

    def __init__(self, client: WebSocketClient) -> None:
        self._client = client
        self.session: _Session | None = None

    def on_message(self, text: bytes) -> None:
        try:
            signal = Signal.model_validate_json(text)
        except ValidationError as error:
            _send(self._client, "error", details=explain(error))
            return
        session = self.session if self.session and not self.session.ended else None
        match signal.type:
            case "list":
                _send(self._client, "list", producers=[{"id": PRODUCER, "meta": {}}])
            case "listConsumers":
                _send(self._client, "listConsumers", consumers=[])
            case "startSession" if session:
                _send(self._client, "error", details="this socket has a session: end that first")
            case "startSession" if reason := self._why_not_start(signal):
                _send(self._client, "error", details=reason)
                _send(self._client, "endSession", sessionId=None)
            case "startSession":
                self.session = _Session(self._client, signal.media, self.session)
            case "peer" | "endSession" if session is None or signal.session_id != session.id:
                reason = "this socket has no session with that sessionId"
                _send(self._client, "error", details=reason)
            case "peer" if session:
                session.on_signal(signal)
            case "endSession":
                self.end_session()

    def end_session(self) -> None:
        if self.session:
            self.session.end("")

    def _why_not_start(self, signal: Signal) -> str | None:
        if signal.peer_id != PRODUCER:
            return 'there is no such producer: take its id from "list"'
        if signal.media and not self._client.registry.auth.consent:
            return NO_CONSENT
        other = self._client.registry.media_session if signal.media else None
        if other and _claim(self._client, other.holder) <= _claim(other.client, other.holder):
            return 'another peer has the one media session: wait, or send "media": false'
        return None


class _Session:
    """One WebRTC session.

    Only one session at a time may carry video and audio. With `has_media`, the constructor reserves
    that right at once, so that other peers see it as taken while aiortc is still being imported.
    """

    def __init__(self, client: WebSocketClient, has_media: bool, previous: "_Session | None"):
        self.client = client
        self.id = str(uuid.uuid4())
        self.ended = False
        self._has_media = has_media
        self._connection: PeerConnection | None = None
        self._signals = asyncio.Queue[SdpAnswer | IceCandidate | None]()
        self._signal_count = 0
        if has_media:
            if other := client.registry.media_session:
                other.end("a peer with a higher claim has taken the one media session")
            client.registry.media_session = self
            client.registry.on_change()
        _send(client, "sessionStarted", peerId=PRODUCER, sessionId=self.id)
        self.task: asyncio.Task[None] = asyncio.create_task(self._run(previous))

    @property
    def holder(self) -> Driver | None:
        return self._connection.holder if self._connection else None

    def on_signal(self, signal: Signal) -> None:
        self._signal_count += 1
        if self._signal_count > MAX_SIGNALS:
            reason = f"a session takes an answer and {MAX_SIGNALS - 1} candidates"
            _send(self.client, "error", details=reason)
        elif content := signal.sdp or signal.ice:
            self._signals.put_nowait(content)

    def send_media(self, message: VideoPacket | AudioChunk) -> None:
        if self._connection:
            self._connection.send_media(message)

    def end(self, reason: str) -> None:
        if self.ended:
            return
        self.ended = True
        if self._connection:
            self._connection.stop()
        # None makes `task` finish by itself. Cancelling the task could leak aiortc's sockets.
        self._signals.put_nowait(None)
        if self._has_media:
            self.client.registry.media_session = None
            self.client.registry.on_change()
        if reason:
            log.info("ending the session of %s: %s", self.client.peer.name, reason)
            _send(self.client, "error", details=reason)
        _send(self.client, "endSession", sessionId=self.id)

    async def _run(self, previous: "_Session | None") -> None:
        if previous:
            await previous.task  # Wait for the previous session to close its sockets.
        try:
            await self._negotiate()
        except Exception:
            log.exception("a WebRTC session failed")
            self.end("the session failed: see the robot's log")
        if self._connection:
            await self._connection.rtc.close()

    async def _negotiate(self) -> None:
        # aiortc is large, so import it on first use, in a thread so that other peers are served.
        await asyncio.to_thread(importlib.import_module, "transports.webrtc.peer_connection")
        from transports.webrtc.peer_connection import PeerConnection

        if self.ended:
            return
        self._connection = PeerConnection(self.client, self._has_media, self.end)
        offer = {"type": "offer", "sdp": await self._connection.create_offer()}
        if not self.ended:
            _send(self.client, "peer", sessionId=self.id, sdp=offer)
        timer = asyncio.get_running_loop().call_later(CONNECT_S, self._end_unless_connected)
        while (signal := await self._signals.get()) and not self.ended:
            await self._connection.apply_signal(signal)
        timer.cancel()

    def _end_unless_connected(self) -> None:
        if self._connection and self._connection.rtc.connectionState != "connected":
            self.end(f"no connection within {CONNECT_S:g} s: UDP to the robot may be blocked")
