"""What aiortc lacks, and every use of its private parts."""

import re
from collections.abc import Callable
from typing import Any

from aiortc import RTCPeerConnection, RTCRtpSender

_UNHELPFUL = re.compile(r"^a=(candidate:(\S+ ){4}\S+\.local\.? .*|end-of-candidates\s*)$\n?", re.M)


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


def without_mdns(sdp: str) -> str:
    """aiortc would ask the LAN about each `.local` candidate, and wait a second for the answer.

    It learns the browser's address from its first packet anyway, unless it has been told that no
    more candidates will come.
    """
    return _UNHELPFUL.sub("", sdp)


def on_keyframe_request(sender: RTCRtpSender, heard: Callable[[], None]) -> None:
    """aiortc passes these only to an encoder of its own."""
    sender._send_keyframe = heard  # type: ignore[method-assign]


def is_overrun(connection: RTCPeerConnection) -> bool:
    """aiortc keeps the pieces of an unfinished message, however far they pass its window."""
    return connection.sctp is not None and connection.sctp._advertised_rwnd < 0
