"""What aiortc lacks, and every use of its private parts."""

import uuid
from collections.abc import Callable
from typing import Any

from aiortc import RTCIceCandidate, RTCPeerConnection, RTCRtpSender


def offer_address(connection: RTCPeerConnection, address: str, *, only: bool) -> None:
    """aiortc listens on every address but loopback, which is the opposite of a simulator's need.

    The connection must bundle everything on its data channels' transport.
    """
    assert connection.sctp is not None
    ice: Any = connection.sctp.transport.transport._connection
    gather = ice.get_component_candidates

    def gather_ours(component: int, addresses: list[str]) -> object:
        others = [] if only else [each for each in addresses if each != address]
        return gather(component=component, addresses=[address, *others])

    ice.get_component_candidates = gather_ours


def split_candidates(sdp: str) -> tuple[str, list[str]]:
    """The description without its candidates, and those. aiortc would try every one.

    It learns a peer's address from its first packet anyway, unless it has been told that no more
    candidates will come.
    """
    lines = sdp.splitlines()
    rest = [line for line in lines if not line.startswith(("a=candidate", "a=end-of-candidates"))]
    candidates = [line.removeprefix("a=") for line in lines if line.startswith("a=candidate")]
    return "".join(f"{line}\r\n" for line in rest), list(dict.fromkeys(candidates))


def is_hidden(candidate: RTCIceCandidate) -> bool:
    """aiortc would ask the LAN about a `.local` name, and wait a second for the answer."""
    return candidate.ip.endswith(".local")


def keep_apart(sender: RTCRtpSender) -> None:
    """aiortc puts all tracks in one stream, so a browser would hold the video for the sound."""
    sender._stream_id = str(uuid.uuid4())


def on_keyframe_request(sender: RTCRtpSender, heard: Callable[[], None]) -> None:
    """aiortc passes these only to an encoder of its own."""
    sender._send_keyframe = heard  # type: ignore[method-assign]


def is_overrun(connection: RTCPeerConnection) -> bool:
    """aiortc keeps the pieces of an unfinished message, however far they pass its window."""
    return connection.sctp is not None and connection.sctp._advertised_rwnd < 0
