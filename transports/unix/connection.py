"""Moves bytes between one client's unix socket and its session."""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable
from typing import cast

from protocols import rpc
from protocols.access import Access, Account
from protocols.errors import RpcError
from transports.rpc.limits import NOT_READING_S, UNIX_SOCKET
from transports.rpc.session import PeerChannel, PeerSession
from transports.unix.credentials import account_of

_READ_BYTES = 4 * 1024
"""Reads are small, so that busy clients cannot delay the actor's reply to a supervisor's ping."""
_KERNEL_BUFFER_BYTES = 256 * 1024


class UnixConnection(asyncio.BufferedProtocol, PeerChannel):
    """Stops reading while the session's queue is full, which slows a client that sends too fast."""

    _session: PeerSession

    def __init__(
        self, open_session: Callable[[Account, PeerChannel], PeerSession], access: Access
    ) -> None:
        self._open_session = open_session
        self._access = access
        self._buffer = bytearray(_READ_BYTES)
        self._input_ended = False
        self._recheck: asyncio.TimerHandle | None = None
        self._paused_at = 0.0
        self._backlog_bytes = 0
        """At most this much of the next input waited in the kernel while reading was paused."""

    def write(self, line: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(line)

    def unsent_bytes(self) -> int:
        return self._transport.get_write_buffer_size()

    def disconnect(self, error: RpcError) -> None:
        self.write(rpc.error_line(None, error))
        self._transport.abort()

    def on_input_served(self) -> None:
        session = self._session
        if session.closed or (self._input_ended and session.input.idle):
            self._transport.close()
            session.close()
        elif not session.wants_input:
            self._pause_reading()
        elif not self._input_ended:
            self._transport.resume_reading()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(UNIX_SOCKET.congested_bytes)
        account = account_of(transport.get_extra_info("socket"), self._access)
        self._session = self._open_session(account, self)

    def get_buffer(self, sizehint: int) -> bytearray:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        at = self._paused_at if self._backlog_bytes > 0 else None
        self._backlog_bytes = self._backlog_bytes - nbytes if nbytes == _READ_BYTES else 0
        self._session.feed(bytes(self._buffer[:nbytes]), at)

    def eof_received(self) -> bool:
        self._input_ended = True
        self._session.feed(b"\n")
        return True  # A client that has only finished writing still gets its answers.

    def connection_lost(self, exc: Exception | None) -> None:
        # A failed write ends the connection with input still unread, and a stop may be in it.
        descriptor = self._transport.get_extra_info("socket").fileno()
        with contextlib.suppress(OSError):
            while not self._session.closed and (nbytes := os.readv(descriptor, [self._buffer])):
                self.buffer_updated(nbytes)
        self._input_ended = True
        self._session.input.run()

    def resume_writing(self) -> None:
        self._session.input.run()

    def _pause_reading(self) -> None:
        self._transport.pause_reading()
        if self._backlog_bytes <= 0:
            self._paused_at = time.monotonic()
            self._backlog_bytes = _KERNEL_BUFFER_BYTES
        if self._recheck is None:
            self._recheck = asyncio.get_running_loop().call_later(NOT_READING_S, self._on_recheck)

    def _on_recheck(self) -> None:
        self._recheck = None
        self.on_input_served()
