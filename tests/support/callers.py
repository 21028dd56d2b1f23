"""Makes the `Caller` of a new connection, for tests of who may drive."""

import itertools

from actors.runtime.rpc_messages import Caller
from protocols.callers import Priority
from protocols.session import Peer

_connections = itertools.count()


def caller(priority="local", name="someone"):
    return Caller(next(_connections), Peer(rank=Priority(priority), name=name), uid=1000, pid=1)
