"""Keeps a remote caller from taking the robot from a driver of higher priority, through configd."""

from protocols.errors import Code, RpcError
from protocols.robot import RestartSafety
from protocols.session import Peer
from protocols.via_and_priority import Priority

ROBOTD_TIMEOUT_S = 2.0


def is_exempt(caller: Peer) -> bool:
    """A person at the robot may always act, as they may always relax it or shut it down."""
    return not Priority.LOCAL.outranks(caller.rank)


def refusal(method_name: str, caller: Peer, answer: RestartSafety | RpcError) -> RpcError | None:
    """`answer` is robotd's. Without one nothing is refused, as a reboot may be the only repair."""
    holder = None if isinstance(answer, RpcError) else answer.holder
    if holder and holder.rank.outranks(caller.rank):
        message = f"{holder} is driving, so {method_name} is refused: try again when they stop"
        return RpcError(Code.BUSY, message)
    return None
