"""Workarounds for aiortc's limitations. No other module uses aiortc's private attributes."""

import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

import av
from aiortc import RTCIceCandidate, RTCPeerConnection, RTCRtpSender
from aiortc.codecs import opus


def resample_without_threads() -> None:
    """Make aiortc's Opus encoder resample on one thread.

    By default it starts a thread per core, and they last until the encoder is garbage-collected.
    """
    vars(opus)["AudioResampler"] = partial(av.AudioResampler, threads=1)


def offer_address(connection: RTCPeerConnection, address: str, *, only: bool) -> None:
    """Offer `address` as an ICE candidate. aiortc would skip loopback, which the simulator needs.

    The connection must bundle its tracks on the transport of its data channels.
    """
    assert connection.sctp is not None
    ice: Any = connection.sctp.transport.transport._connection
    gather = ice.get_component_candidates

    def gather_with_address(component: int, addresses: list[str]) -> object:
        others = [] if only else [each for each in addresses if each != address]
        return gather(component=component, addresses=[address, *others])

    ice.get_component_candidates = gather_with_address


def split_candidates(sdp: str) -> tuple[str, list[str]]:
    """Return the SDP without its ICE candidates, and the list of those candidates.

    aiortc would contact every candidate in an SDP, so this lets the caller filter them first. The
    `end-of-candidates` line is removed too, so that aiortc keeps waiting if it has no candidate,
    and learns the peer's address from the peer's first packet.
    """
    lines = sdp.splitlines()
    rest = [line for line in lines if not line.startswith(("a=candidate", "a=end-of-candidates"))]
    candidates = [line.removeprefix("a=") for line in lines if line.startswith("a=candidate")]
    return "".join(f"{line}\r\n" for line in rest), list(dict.fromkeys(candidates))


def is_mdns(candidate: RTCIceCandidate) -> bool:
    """aiortc would look up such a candidate's name on the LAN, and wait a second for the answer."""
    return candidate.ip.endswith(".local")


def use_own_stream(sender: RTCRtpSender) -> None:
    """Put the sender's track in a media stream of its own.

    aiortc puts all tracks in one stream, and a browser then delays the video to match the audio.
    """
    sender._stream_id = str(uuid.uuid4())


def on_keyframe_request(sender: RTCRtpSender, callback: Callable[[], None]) -> None:
    """aiortc passes a viewer's keyframe requests only to its own encoder, which we do not use."""
    sender._send_keyframe = callback  # type: ignore[method-assign]


def is_receive_buffer_overrun(connection: RTCPeerConnection) -> bool:
    """Whether the peer has sent more data channel bytes than the SCTP receive window allows.

    aiortc does not enforce the window: it buffers an unfinished message's fragments without limit.
    """
    return connection.sctp is not None and connection.sctp._advertised_rwnd < 0
