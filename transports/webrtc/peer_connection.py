"""Wraps aiortc's peer connection, with its tracks and its `control` and `teleop` data channels."""

import asyncio
import contextlib
import ipaddress
import time
from collections.abc import Callable, Coroutine
from typing import Any

import aiortc
from aiortc.sdp import candidate_from_sdp

from protocols import media
from protocols.actor_messages import Message
from protocols.base_models import NoParams
from protocols.errors import RpcError
from protocols.media_worker_messages import CAMERA_ROLE, STALE_S, AudioChunk, VideoPacket
from protocols.state import Driver, State
from protocols.web_wire_formats import MAX_SIGNALS, IceCandidate, SdpAnswer
from transports.remote.round_trip import PING_S
from transports.remote.rpc_session import RemoteSession
from transports.rpc.limits import WEBRTC
from transports.rpc.session import PeerChannel
from transports.webrtc import aiortc_workarounds as workarounds
from transports.webrtc import tracks
from transports.webrtc.teleop import Teleop
from transports.websocket.connection import WebSocketClient

workarounds.resample_without_threads()


class PeerConnection(PeerChannel):
    """Calls `end` with the reason if the connection fails, or with "" if the peer closes it."""

    def __init__(self, client: WebSocketClient, has_media: bool, end: Callable[[str], None]):
        self._client = client
        self._settings = settings = client.registry.settings
        self._end = end
        self.holder: Driver | None = None
        ice = [aiortc.RTCIceServer(s.url, s.username, s.credential) for s in settings.ice_servers]
        configuration = aiortc.RTCConfiguration(ice, bundlePolicy=aiortc.RTCBundlePolicy.MAX_BUNDLE)
        self.rtc = aiortc.RTCPeerConnection(configuration)
        self._tasks: list[asyncio.Task[None]] = []
        self._camera = tracks.CameraTrack(self._tell_camera)
        camera = client.registry.actor.settings.camera
        self._video_size = (camera.width, camera.height)
        self._microphone = tracks.MicrophoneTrack()
        self._teleop = Teleop(settings.max_round_trip_ms / 1000, time.monotonic())
        self._rpc = RemoteSession(client, WEBRTC, self, self._on_robot_state)
        if has_media:
            self._add_tracks()
        self._control = self.rtc.createDataChannel("control")
        self._teleop_channel = self.rtc.createDataChannel("teleop", ordered=False, maxRetransmits=0)
        self.rtc.on("connectionstatechange", self._on_connection_state)
        if has_media:
            self._control.on("open", self._send_video_info)
        self._control.on("message", self._on_control_message)
        self._control.on("close", lambda: end(""))
        self._teleop_channel.on("message", self._on_teleop_message)
        self._spawn(self._send_telemetry())

    async def create_offer(self) -> str:
        only = not _is_wildcard(self._settings.bind)
        workarounds.offer_address(self.rtc, self._client.local_address, only=only)
        await self.rtc.setLocalDescription(await self.rtc.createOffer())
        return self.rtc.localDescription.sdp

    async def apply_signal(self, signal: SdpAnswer | IceCandidate) -> None:
        try:
            if isinstance(signal, SdpAnswer):
                sdp, candidates = workarounds.split_candidates(signal.sdp)
                await self.rtc.setRemoteDescription(aiortc.RTCSessionDescription(sdp, signal.type))
                for candidate in candidates[:MAX_SIGNALS]:
                    await self._add_candidate(candidate)
            elif signal.candidate:
                await self._add_candidate(signal.candidate)
        except Exception as error:  # On bad input, aiortc's parsers raise errors of many types.
            what = "answer" if isinstance(signal, SdpAnswer) else "candidate"
            self._end(f"the {what} is unusable: {error!r:.200}")

    def send_media(self, message: VideoPacket | AudioChunk) -> None:
        now = time.monotonic()
        # Pings share the link with the media, so a late pong means that the link is congested.
        link_is_free = self._client.rtt.is_timely(now)
        if isinstance(message, AudioChunk):
            if link_is_free:
                self._microphone.put(message)
            return
        if message.size != self._video_size:
            self._video_size = message.size
            self._send_video_info()
        # If the packet is late too, the robot is slow and not the link. The gate then thins them.
        if link_is_free or now - message.captured_at > STALE_S:
            self._camera.put(message)

    def stop(self) -> None:
        """Stop all traffic now. The caller must still await `rtc.close`, to free the sockets."""
        self._rpc.close()
        self._camera.stop()
        self._microphone.stop()
        while self._tasks:
            self._tasks.pop().cancel()

    def write(self, line: bytes) -> None:
        if self._control.readyState == "open":
            self._control.send(line.decode().removesuffix("\n"))

    def unsent_bytes(self) -> int:
        return self._control.bufferedAmount

    def disconnect(self, error: RpcError) -> None:
        self._client.disconnect(error)

    async def _add_candidate(self, text: str) -> None:
        """Validate the peer's ICE candidate, and give it to aiortc unless it is an mDNS name.

        With no STUN or TURN server configured, every candidate is dropped. The robot then learns
        the peer's address from the first packet that the peer sends.
        """
        candidate = candidate_from_sdp(text.removeprefix("candidate:"))
        if self._settings.ice_servers and not workarounds.is_mdns(candidate):
            candidate.sdpMLineIndex = 0  # Everything is bundled on the first media section.
            await self.rtc.addIceCandidate(candidate)

    def _add_tracks(self) -> None:
        video = self.rtc.addTransceiver(self._camera, "sendonly")
        _limit_codecs(video, "video/H264", "video/rtx")
        workarounds.on_keyframe_request(video.sender, self._camera.gate.on_keyframe_request)
        workarounds.use_own_stream(video.sender)
        if self._client.principal.token:
            direction = "sendrecv" if self._client.principal.may_drive else "sendonly"
            _limit_codecs(self.rtc.addTransceiver(self._microphone, direction), "audio/opus")
        self.rtc.on("track", self._on_track)

    def _on_track(self, track: aiortc.MediaStreamTrack) -> None:
        if self._client.principal.may_drive and track.kind == "audio":
            self._spawn(tracks.play_on_speaker(track, self._tell_camera))
        else:  # aiortc would decode and buffer even a track that our offer did not ask for.
            self._end(f"the offer did not ask for the peer's {track.kind}")

    def _tell_camera(self, message: Message) -> None:
        """The camera worker starts with the session, so it may not be up yet."""
        actor = self._client.registry.actor
        if actor.is_up(CAMERA_ROLE):
            actor.tell(CAMERA_ROLE, message)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.append(asyncio.create_task(work))
        if self._rpc.session.closed:
            self._tasks.pop().cancel()

    def _on_connection_state(self) -> None:
        if (state := self.rtc.connectionState) in ("failed", "closed"):
            self._end("the connection failed" if state == "failed" else "")

    def _check_message(self, message: object) -> bytes | None:
        return None if self._rpc.session.closed else self._client.check_message(message)

    def _on_control_message(self, message: object) -> None:
        if (text := self._check_message(message)) is not None:
            self._rpc.receive(text, self._client.rtt.is_caught_up)

    def _on_teleop_message(self, message: object) -> None:
        if (text := self._check_message(message)) is not None:
            try:
                for request in self._teleop.receive(text, time.monotonic()):
                    if self._teleop.follows_a_loss:
                        self._rpc.late_driver.on_commands_lost(time.monotonic())
                    self._rpc.submit(request, self._teleop.rtt.is_timely)
            except RpcError as error:
                self._rpc.session.reply(None, error)

    def _on_robot_state(self, event: object) -> None:
        self.holder = event.holder if isinstance(event, State) else None
        self._teleop.on_state(event, time.monotonic())

    def _send_video_info(self) -> None:
        self._client.registry.actor.request(media.VIDEO, NoParams(), self._on_video_info)

    def _on_video_info(self, video: media.Video | RpcError) -> None:
        # An error is not sent. The peer gets it only if it calls `media.video` itself.
        if isinstance(video, media.Video):
            result = media.VIDEO.encode_result(video.scaled_to(*self._video_size))
            self._rpc.session.send_event(media.VIDEO.name, result)

    async def _send_telemetry(self) -> None:
        channel = self._teleop_channel
        while not workarounds.is_receive_buffer_overrun(self.rtc):
            if channel.readyState == "open" and not channel.bufferedAmount:
                telemetry = self._teleop.telemetry(self._client.rtt.round_trip_s, time.monotonic())
                channel.send(telemetry.model_dump_json())
            await asyncio.sleep(PING_S)
        self._client.close_for_long_message()


def _limit_codecs(transceiver: aiortc.RTCRtpTransceiver, *mime_types: str) -> None:
    codecs = aiortc.RTCRtpSender.getCapabilities(transceiver.kind).codecs
    transceiver.setCodecPreferences([codec for codec in codecs if codec.mimeType in mime_types])


def _is_wildcard(bind: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(bind).is_unspecified
    return False
