"""Moves bytes between one client's unix socket and its session."""

import asyncio
from collections.abc import Callable
from typing import cast

from protocols import rpc
from protocols.access import Access, Account
from protocols.errors import RpcError
from transports.rpc.limits import UNIX_SOCKET
from transports.rpc.session import PeerChannel, PeerSession
from transports.unix.credentials import account_of

_READ_BYTES = 4 * 1024
"""Reads are small, so that busy clients cannot delay the actor's reply to a supervisor's ping."""


class UnixConnection(asyncio.BufferedProtocol, PeerChannel):
    """Stops reading while requests are queued, which slows down a client that sends too fast."""

    def __init__(
        self, open_session: Callable[[Account, PeerChannel], PeerSession], access: Access
    ) -> None:
        self._open_session = open_session
        self._access = access
        self._buffer = bytearray(_READ_BYTES)
        self._session: PeerSession | None = None
        self._input_ended = False

    def write(self, line: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(line)

    def unsent_bytes(self) -> int:
        return self._transport.get_write_buffer_size()

    def on_input_served(self) -> None:
        session = self._session
        if session is None:
            return
        if session.closed or (self._input_ended and session.input.idle):
            self._transport.close()
            session.close()
        elif session.input.waiting:
            self._transport.pause_reading()
        elif not self._input_ended:
            self._transport.resume_reading()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(UNIX_SOCKET.congested_bytes)
        account = account_of(transport.get_extra_info("socket"), self._access)
        try:
            self._session = self._open_session(account, self)
        except RpcError as error:
            self.write(rpc.error_line(None, error))
            transport.close()

    def get_buffer(self, sizehint: int) -> bytearray:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        if self._session:
            self._session.feed(bytes(self._buffer[:nbytes]))

    def eof_received(self) -> bool:
        self._input_ended = True
        if self._session:
            self._session.feed(b"\n")
        return True  # A client that has only finished writing still gets its answers.

    def connection_lost(self, exc: Exception | None) -> None:
        # Serve the requests that the client sent before it left: the last one may be a stop.
        self._input_ended = True
        self.resume_writing()

    def resume_writing(self) -> None:
        if self._session:
            self._session.input.run()
