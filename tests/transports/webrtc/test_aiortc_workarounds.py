"""Most tests show aiortc's limitation too, so they fail once a workaround is no longer needed."""

import asyncio
import os
from unittest import mock

import av
import numpy as np
import psutil
from aioice.ice import get_host_addresses
from aiortc import RTCBundlePolicy, RTCConfiguration, RTCPeerConnection, RTCSessionDescription
from aiortc.codecs import opus
from aiortc.rtcsctptransport import SCTP_DATA_FIRST_FRAG, DataChunk
from aiortc.rtp import RTCP_PSFB_PLI, RtcpPsfbPacket
from aiortc.sdp import SessionDescription, candidate_from_sdp

from tests.support.remote import in_a_loop
from transports.webrtc import aiortc_workarounds

MDNS = "a=candidate:1 1 udp 2113937151 6ba7b810-9dad-11d1-80b4-00c04fd430c8.local 5000 typ host\r\n"


def connection():
    rtc = RTCPeerConnection(RTCConfiguration([], bundlePolicy=RTCBundlePolicy.MAX_BUNDLE))
    rtc.createDataChannel("control")
    return rtc


async def offer(prepare=lambda _: None):
    """An SDP offer from a machine whose one other address is 127.0.0.2."""
    rtc = connection()
    prepare(rtc)
    with mock.patch("aioice.ice.get_host_addresses", return_value=["127.0.0.2"]):
        await rtc.setLocalDescription(await rtc.createOffer())
    await rtc.close()
    return rtc.localDescription.sdp


def test_the_opus_encoder_starts_no_threads(monkeypatch):
    def starts_threads():
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 960), "<i2"), "s16", "mono")
        frame.sample_rate = 48_000
        frame.pts = 0
        before = {thread.id for thread in psutil.Process().threads()}
        encoder = opus.OpusEncoder()
        encoder.encode(frame)
        return bool({thread.id for thread in psutil.Process().threads()} - before)

    monkeypatch.setattr(opus, "AudioResampler", av.AudioResampler)
    assert starts_threads() or len(os.sched_getaffinity(0)) == 1
    aiortc_workarounds.resample_without_threads()
    assert not starts_threads()


@in_a_loop
async def test_loopback_is_offered_and_if_asked_nothing_else():
    assert "127.0.0.1" not in get_host_addresses(use_ipv4=True, use_ipv6=True)
    for only, expected in ((True, {"127.0.0.1"}), (False, {"127.0.0.1", "127.0.0.2"})):
        sdp = await offer(
            lambda c, only=only: aiortc_workarounds.offer_address(c, "127.0.0.1", only=only)
        )
        assert {c.ip for c in SessionDescription.parse(sdp).media[0].ice_candidates} == expected


@in_a_loop
async def test_a_browser_s_mdns_address_is_never_looked_up():
    sdp = (await offer()).replace("a=end-of-candidates", MDNS + "a=end-of-candidates")
    bare, candidates = aiortc_workarounds.split_candidates(sdp)
    for text, lookups in ((sdp, 1), (bare, 0)):
        resolver = mock.AsyncMock(**{"resolve.return_value": None})
        rtc = connection()
        with mock.patch("aioice.ice.get_or_create_mdns_protocol", return_value=resolver):
            await rtc.setRemoteDescription(RTCSessionDescription(text, "offer"))
            await asyncio.sleep(0.05)
            await rtc.close()
        assert resolver.resolve.await_count == lookups
    kept = SessionDescription.parse(bare).media[0]
    assert (kept.ice_candidates, kept.ice_candidates_complete) == ([], False)
    assert [aiortc_workarounds.is_mdns(candidate_from_sdp(each)) for each in candidates] == [
        False,
        True,
    ]


@in_a_loop
async def test_the_video_can_have_a_stream_of_its_own():
    for prepare, streams in ((lambda _: None, 1), (aiortc_workarounds.use_own_stream, 2)):
        rtc = connection()
        prepare(rtc.addTransceiver("video", "sendonly").sender)
        rtc.addTransceiver("audio", "sendonly")
        media = SessionDescription.parse((await rtc.createOffer()).sdp).media
        await rtc.close()
        assert len({each.msid.split()[0] for each in media if each.msid}) == streams


@in_a_loop
async def test_a_viewer_s_request_for_a_keyframe_reaches_the_callback():
    rtc = connection()
    callback = mock.Mock()
    sender = rtc.addTransceiver("video", "sendonly").sender
    aiortc_workarounds.on_keyframe_request(sender, callback)
    await sender._handle_rtcp_packet(RtcpPsfbPacket(RTCP_PSFB_PLI, ssrc=1, media_ssrc=2))
    await rtc.close()
    callback.assert_called_once_with()


@in_a_loop
async def test_a_message_that_never_ends_is_noticed():
    rtc = connection()
    overrun = []
    rtc.sctp._last_received_tsn = 0
    for tsn in range(1, 21):
        chunk = DataChunk(flags=SCTP_DATA_FIRST_FRAG if tsn == 1 else 0)
        chunk.tsn, chunk.user_data = tsn, bytes(60_000)
        await rtc.sctp._receive_data_chunk(chunk)
        overrun.append(aiortc_workarounds.is_receive_buffer_overrun(rtc))
    await rtc.close()
    assert (overrun[5], overrun[-1]) == (False, True)
