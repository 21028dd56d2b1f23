import itertools

from actors.runtime.rpc_messages import Caller
from protocols.callers import Priority
from protocols.session import Peer

_connections = itertools.count()


def caller(rank="local", name="someone"):
    """A new connection."""
    return Caller(next(_connections), Peer(rank=Priority(rank), name=name), uid=1000, pid=1)
