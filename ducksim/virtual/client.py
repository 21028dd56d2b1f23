"""A JSON-RPC connection to a socket actor, with no socket between them."""

import itertools
import json
from collections.abc import Callable, Mapping
from typing import Any

from protocols import rpc
from protocols.access import Account
from protocols.session import Peer
from transports.rpc.session import PeerChannel
from transports.unix.call_router import SocketServer

OnReply = Callable[[Any], None]
"""Receives a call's result as parsed JSON, or its RpcError."""


class VirtualClient(PeerChannel):
    def __init__(
        self,
        socket: SocketServer,
        peer: Peer | None = None,
        on_event: Callable[[rpc.Request], None] = lambda _: None,
    ) -> None:
        self._on_event = on_event
        self._on_reply: dict[rpc.Id | None, OnReply] = {}
        self._ids = itertools.count()
        account = Account(1, 1000, "client", frozenset(), frozenset(), privileged=True)
        self.session = socket.open_session(account, self)
        if peer:
            self.send("peer.declare", peer.model_dump(), lambda _: None)

    def send(
        self, method: str, params: Mapping[str, object], on_reply: OnReply | None = None
    ) -> None:
        """Send a call, or with no `on_reply` a notification."""
        request_id = next(self._ids) if on_reply else None
        if on_reply:
            self._on_reply[request_id] = on_reply
        self.session.feed(rpc.request_line(request_id, method, json.dumps(params).encode()))

    def write(self, line: bytes) -> None:
        message = rpc.parse_reply(line)
        if isinstance(message, rpc.Request):
            self._on_event(message)
        else:
            self._on_reply.pop(message.id)(message.error or message.result)
