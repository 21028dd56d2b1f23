"""One peer connection: its tracks, `control` and `teleop`."""

import asyncio
import contextlib
import ipaddress
import time
from collections.abc import Callable, Coroutine
from typing import Any

from aiortc import (
    MediaStreamTrack,
    RTCBundlePolicy,
    RTCConfiguration,
    RTCDataChannel,
    RTCIceServer,
    RTCPeerConnection,
    RTCRtpSender,
    RTCRtpTransceiver,
    RTCSessionDescription,
)
from aiortc.sdp import candidate_from_sdp

from protocols import media, media_messages, rpc
from protocols.errors import RpcError
from protocols.models import NoParams
from protocols.remote import Candidate, CloseCode, Description
from protocols.services import MEDIAD
from transports.remote.camera_client import CameraClient
from transports.remote.client_registry import Client, ClientRegistry
from transports.remote.round_trip import PING_S
from transports.remote.rpc_session import RemoteSession
from transports.rpc.limits import WEBRTC
from transports.rpc.session import PeerChannel
from transports.unix.link import Link
from transports.webrtc import aiortc_workarounds, tracks
from transports.webrtc.signalling import MAX_SIGNALS, SignalError
from transports.webrtc.teleop import Teleop
from transports.websocket.connection import WebSocketConnection


class PeerConnection(PeerChannel):
    """With no `studio` it has only the data channels. `end` is called when it cannot go on."""

    def __init__(
        self,
        house: ClientRegistry,
        studio: CameraClient | None,
        guest: Client,
        channel: WebSocketConnection,
        end: Callable[[str], None],
    ) -> None:
        self._house, self._channel, self._end = house, channel, end
        settings = house.settings
        servers = [RTCIceServer(s.url, s.username, s.credential) for s in settings.ice_servers]
        self._connection = RTCPeerConnection(
            RTCConfiguration(iceServers=servers, bundlePolicy=RTCBundlePolicy.MAX_BUNDLE)
        )
        self._live = True
        self._tasks: list[asyncio.Task[None]] = []
        self._camera: tracks.CameraTrack | None = None
        self._microphone: tracks.MicrophoneTrack | None = None
        if studio:
            self._add_tracks(studio, guest)
        self._control = self._connection.createDataChannel("control")
        self._stick = self._connection.createDataChannel("teleop", ordered=False, maxRetransmits=0)
        self._teleop = Teleop(settings.max_round_trip_ms / 1000, time.monotonic())
        self._conversation = RemoteSession(house, guest, WEBRTC, self, self._on_state)
        self._connection.on("connectionstatechange", self._on_state_change)
        self._control.on("open", lambda: self._spawn(self._describe_video()))
        self._control.on("message", self._on_control)
        self._control.on("close", lambda: end(""))
        self._stick.on("message", self._on_teleop)
        self._spawn(self._report())

    @property
    def connected(self) -> bool:
        return self._connection.connectionState == "connected"

    async def offer(self) -> str:
        only = not _is_wildcard(self._house.settings.bind)
        aiortc_workarounds.offer_address(self._connection, self._channel.local_address, only=only)
        await self._connection.setLocalDescription(await self._connection.createOffer())
        return self._connection.localDescription.sdp

    async def take(self, signal: Description | Candidate) -> None:
        try:
            if isinstance(signal, Description):
                sdp, candidates = aiortc_workarounds.split_candidates(signal.sdp)
                await self._connection.setRemoteDescription(RTCSessionDescription(sdp, signal.type))
                for candidate in candidates[:MAX_SIGNALS]:
                    await self._try_candidate(candidate)
            elif signal.candidate:
                await self._try_candidate(signal.candidate)
        except Exception as error:  # aiortc's parsers raise whatever the text happens to cause.
            what = "answer" if isinstance(signal, Description) else "candidate"
            raise SignalError(f"the {what} is unusable: {error!r:.200}") from None

    def show(self, packet: media_messages.VideoPacket) -> None:
        if self._camera and self._keeping_up():
            self._camera.put(packet)

    def play(self, sound: media_messages.AudioChunk) -> None:
        if self._microphone and self._keeping_up():
            self._microphone.put(sound)

    def silence(self) -> None:
        """From now on nothing is sent or obeyed."""
        self._live = False
        self._conversation.close()
        for track in (self._camera, self._microphone):
            if track:
                track.stop()
        while self._tasks:  # A cancelled task keeps its locals, and a resampler has threads.
            self._tasks.pop().cancel()

    async def release(self) -> None:
        await self._connection.close()

    async def _try_candidate(self, text: str) -> None:
        """Without STUN or TURN the robot sends only to those who have reached it."""
        candidate = candidate_from_sdp(text.removeprefix("candidate:"))
        if self._house.settings.ice_servers and not aiortc_workarounds.is_hidden(candidate):
            candidate.sdpMLineIndex = 0  # Everything is bundled on the first.
            await self._connection.addIceCandidate(candidate)

    def _add_tracks(self, studio: CameraClient, guest: Client) -> None:
        self._camera = tracks.CameraTrack(studio.tell)
        video = self._connection.addTransceiver(self._camera, "sendonly")
        _prefer(video, "video/H264", "video/rtx")
        aiortc_workarounds.on_keyframe_request(video.sender, self._camera.reel.want_keyframe)
        aiortc_workarounds.keep_apart(video.sender)
        if guest.badge.token:
            self._microphone = tracks.MicrophoneTrack()
            direction = "sendrecv" if guest.badge.drives else "sendonly"
            _prefer(self._connection.addTransceiver(self._microphone, direction), "audio/opus")

        # aiortc believes an answer that claims to send, and would decode and keep all that came.
        @self._connection.on("track")
        def on_track(track: MediaStreamTrack) -> None:
            if guest.badge.drives and track.kind == "audio":
                self._spawn(tracks.play(track, studio.tell))
            else:
                self._end(f"the offer did not ask for the peer's {track.kind}")

    def _keeping_up(self) -> bool:
        """Pings queue behind the media, so a late one means that the link is too slow for it."""
        return self._channel.heartbeat.timely(time.monotonic())

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.append(asyncio.create_task(work))
        if not self._live:
            self._tasks[-1].cancel()

    def _on_state_change(self) -> None:
        if (state := self._connection.connectionState) in ("failed", "closed"):
            self._end("the connection failed" if state == "failed" else "")

    def _on_control(self, message: object) -> None:
        if self._live and (text := self._channel.admit(message)) is not None:
            self._conversation.hear(text, self._channel.heartbeat.settled)

    def _on_teleop(self, message: object) -> None:
        if self._live and (text := self._channel.admit(message)) is not None:
            try:
                for request in self._teleop.hear(text, time.monotonic()):
                    self._conversation.submit(request, self._teleop.heartbeat.timely)
            except RpcError as error:
                self._conversation.session.reply(None, error)

    def _on_state(self, event: rpc.Request) -> None:
        self._teleop.note(event.params, time.monotonic())

    def unsent_bytes(self) -> int:
        return self._control.bufferedAmount

    def disconnect(self, error: RpcError) -> None:
        self._channel.disconnect(error)

    def write(self, line: bytes) -> None:
        if _is_open(self._control):
            self._control.send(line.decode().removesuffix("\n"))

    async def _describe_video(self) -> None:
        if self._camera is None:
            return
        link = Link(self._house.layout.socket(MEDIAD))
        # A client that misses this asks, and then hears what is wrong.
        with contextlib.closing(link), contextlib.suppress(RpcError):
            video = media.VIDEO.encode_result(await link.call(media.VIDEO, NoParams()))
            self._conversation.session.send_event(media.VIDEO.name, video)

    async def _report(self) -> None:
        while not aiortc_workarounds.is_overrun(self._connection):
            if _is_open(self._stick) and not self._stick.bufferedAmount:
                round_trip_s = self._channel.heartbeat.round_trip_s
                telemetry = self._teleop.telemetry(round_trip_s, time.monotonic())
                self._stick.send(telemetry.model_dump_json())
            await asyncio.sleep(PING_S)
        limit = self._house.settings.max_message_bytes
        self._channel.close(CloseCode.TOO_LONG, f"a message may have {limit} bytes")


def _prefer(transceiver: RTCRtpTransceiver, *types: str) -> None:
    codecs = RTCRtpSender.getCapabilities(transceiver.kind).codecs
    transceiver.setCodecPreferences([codec for codec in codecs if codec.mimeType in types])


def _is_open(channel: RTCDataChannel) -> bool:
    return channel.readyState == "open"


def _is_wildcard(bind: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(bind).is_unspecified
    return False
