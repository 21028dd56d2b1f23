"""One client's connection: its lines in order, and its subscriptions."""

import asyncio
from collections import deque
from dataclasses import dataclass
from typing import Protocol, cast

from actors.runtime.rpc_messages import Caller
from protocols.access import Account
from protocols.line_splitter import LineSplitter, TooLong
from protocols.session import Peer
from transports.unix.credentials import account_of

MAX_UNSENT_BYTES = 64 * 1024
_READ_BYTES = 4 * 1024
"""Small, as a turn may read from every client before the actor answers its supervisor."""


class Server(Protocol):
    def arrival(self) -> float: ...
    def admit(self, connection: "Connection") -> bool: ...
    def serve(self, connection: "Connection", line: bytes | TooLong, at: float) -> None: ...
    def release(self, connection: "Connection") -> None: ...


@dataclass
class Subscription:
    period_s: float
    due_at: float = 0.0

    def is_due(self, now: float) -> bool:
        # The margin keeps a source with the same rate and a little jitter from being halved.
        return now >= self.due_at - min(self.period_s / 4, 0.005)

    def advance(self, now: float) -> None:
        self.due_at = max(self.due_at + self.period_s, now + self.period_s / 2)


class Connection(asyncio.BufferedProtocol):
    """Hands the server one line at a time, and reads no more while one is unanswered."""

    account: Account
    caller: Caller

    def __init__(self, server: Server, number: int, max_line_bytes: int) -> None:
        self.number = number
        self.subscriptions: dict[str, Subscription] = {}
        self.called_at: dict[str, float] = {}
        self.may_declare = True
        self.declared = self.congested = False
        self._server = server
        self._buffer = bytearray(_READ_BYTES)
        self._splitter = LineSplitter(max_line_bytes)
        self._lines = deque[tuple[bytes | TooLong, float]]()
        self._admitted = self._held = self._serving = self._ended = False

    def speak_for(self, peer: Peer) -> None:
        self.caller = Caller(self.number, peer, self.account.uid, self.account.pid)

    def write(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(data)

    def hold(self) -> None:
        """Serve no further line until `proceed`."""
        self._held = True

    def proceed(self) -> None:
        self._held = False
        self._serve_lines()

    def close(self) -> None:
        self._lines.clear()
        self._ended = True

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(MAX_UNSENT_BYTES)
        self.account = account_of(transport.get_extra_info("socket"))
        self.speak_for(self.account.default_peer())
        self._admitted = self._server.admit(self)
        if not self._admitted:
            transport.close()

    def get_buffer(self, sizehint: int) -> bytearray:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        self._take(bytes(self._buffer[:nbytes]))

    def eof_received(self) -> bool:
        self._ended = True
        self._take(b"\n")
        return True  # A client that has only finished writing still gets its answers.

    def connection_lost(self, exc: Exception | None) -> None:
        # What it sent before it went still takes effect: the last line may be a stop.
        self._ended, self.congested = True, False
        self._serve_lines()

    def pause_writing(self) -> None:
        self.congested = True

    def resume_writing(self) -> None:
        self.congested = False
        self._serve_lines()

    def _take(self, data: bytes) -> None:
        at = self._server.arrival()
        self._lines.extend((line, at) for line in self._splitter.feed(data))
        self._serve_lines()

    def _serve_lines(self) -> None:
        if self._serving or not self._admitted:
            return
        self._serving = True
        try:
            while self._lines and not self._held and not self.congested:
                self._server.serve(self, *self._lines.popleft())
        finally:
            self._serving = False
        if self._lines:
            self._transport.pause_reading()
        elif not self._ended:
            self._transport.resume_reading()
        elif not self._held:
            self._admitted = False
            self._transport.close()
            self._server.release(self)
