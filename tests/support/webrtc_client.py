"""A WebRTC test client, built on aiortc, that uses only the loopback address."""

import asyncio
import contextlib
import json
import time
from fractions import Fraction
from unittest import mock

import av
import numpy as np
from aiortc import MediaStreamTrack, RTCConfiguration, RTCPeerConnection, RTCSessionDescription
from aiortc.mediastreams import MediaStreamError

from tests.support.remote import TIMEOUT_S, Rpc, background, read_until_closed, until, websocket

RATE = 48_000


class RefusedError(Exception):
    pass


class Tone(MediaStreamTrack):
    kind = "audio"

    def __init__(self, peak):
        super().__init__()
        self._peak = peak
        self._sent = 0

    async def recv(self):
        await asyncio.sleep(0.02)
        wave = self._peak * np.sin(2 * np.pi * 1000 * np.arange(960) / RATE)
        frame = av.AudioFrame.from_ndarray((32767 * wave).astype("<i2")[None], "s16", "mono")
        frame.sample_rate = RATE
        frame.time_base = Fraction(1, RATE)
        frame.pts = self._sent
        self._sent += 960
        return frame


class WebRtcClient:
    def __init__(self, socket):
        self.socket = socket
        self.signals = asyncio.Queue()
        self.connection = RTCPeerConnection(RTCConfiguration(iceServers=[]))
        self.connection.on("track", self._on_track)
        self.connection.on("datachannel", self._on_channel)
        self.control = Rpc(self._send_control)
        self.channels = {}
        self.telemetry = []
        self.sound = []
        self.frames = 0
        self.frame = None
        self.first_frame_at = None
        self._tasks = []
        self._seq = 0

    def next_signal(self):
        return asyncio.wait_for(self.signals.get(), TIMEOUT_S)

    async def signal(self, kind):
        """The next message, which must be of this type."""
        message = await self.next_signal()
        if message["type"] == "error" != kind:
            raise RefusedError(message["details"])
        assert message["type"] == kind
        return message

    async def ask_for_offer(self, **options):
        await self.signal("welcome")
        await self.socket.send_json({"type": "list"})
        (producer,) = (await self.signal("list"))["producers"]
        await self.socket.send_json({"type": "startSession", "peerId": producer["id"], **options})
        self.id = (await self.signal("sessionStarted"))["sessionId"]
        self.offer = (await self.signal("peer"))["sdp"]["sdp"]

    async def answer(self, voice=None, edit=lambda sdp: sdp):
        await self.connection.setRemoteDescription(RTCSessionDescription(self.offer, "offer"))
        if voice:
            self.connection.addTrack(voice)
        with mock.patch("aioice.ice.get_host_addresses", return_value=["127.0.0.1"]):
            await self.connection.setLocalDescription(await self.connection.createAnswer())
        sdp = {"type": "answer", "sdp": edit(self.connection.localDescription.sdp)}
        await self.socket.send_json({"type": "peer", "sessionId": self.id, "sdp": sdp})
        await until(lambda: len(self.channels) == 2 and self.telemetry, "both data channels")

    async def see(self, count=1):
        wanted = self.frames + count
        await until(lambda: self.frames >= wanted, "video")

    async def steer(self, seq=None, ack=None, **parts):
        self._seq = self._seq + 1 if seq is None else seq
        ack = max(each["seq"] for each in self.telemetry) if ack is None else ack
        self.channels["teleop"].send(json.dumps({"seq": self._seq, "ack": ack, **parts}))

    @contextlib.contextmanager
    def losing_packets(self):
        """Drop all UDP packets, in both directions, while the block runs."""
        ice = self.connection.sctp.transport.transport._connection
        with mock.patch.object(ice, "sendto"), mock.patch.object(ice, "data_received"):
            yield

    async def close(self):
        for task in self._tasks:
            task.cancel()
        await self.connection.close()

    async def _send_control(self, text):
        self.channels["control"].send(text)

    def _on_channel(self, channel):
        def note(text):
            self.telemetry.append(json.loads(text))

        self.channels[channel.label] = channel
        channel.on("message", self.control.receive if channel.label == "control" else note)

    def _on_track(self, track):
        self._tasks.append(asyncio.create_task(self._receive(track)))

    async def _receive(self, track):
        with contextlib.suppress(MediaStreamError):
            while frame := await track.recv():
                if track.kind == "audio":
                    self.sound.append(frame.to_ndarray()[0, ::2] / 32768)
                else:
                    self.frames += 1
                    self.frame = frame
                    self.first_frame_at = self.first_frame_at or time.monotonic()


@contextlib.asynccontextmanager
async def signalling(port, token):
    """A WebRtcClient that has sent nothing yet. Its `closed` gives the close code."""
    async with websocket(port, "/", token) as socket:
        client = WebRtcClient(socket)
        reading = read_until_closed(socket, lambda t: client.signals.put_nowait(json.loads(t)))
        async with background(reading) as task:
            client.closed = lambda: asyncio.wait_for(task, TIMEOUT_S)
            try:
                yield client
            finally:
                await client.close()


@contextlib.asynccontextmanager
async def viewer(port, token, voice=None, **options):
    async with signalling(port, token) as client:
        await client.ask_for_offer(**options)
        await client.answer(voice)
        yield client
