"""Makes the `Caller` of a new connection, for tests of who may drive."""

import itertools

from actors.runtime.rpc_messages import Caller
from protocols.session import Peer
from protocols.via_and_priority import Priority

_connections = itertools.count()


def caller(priority="local", name="someone"):
    return Caller(next(_connections), Peer(rank=Priority(priority), name=name), uid=1000, pid=1)
