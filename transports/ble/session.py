"""One phone's conversation: chunks in, the PIN, chunks out. No I/O."""

import hmac
from collections import deque
from dataclasses import dataclass, field

from protocols import ble, rpc
from protocols.errors import Code, RpcError
from protocols.line_splitter import LineSplitter, TooLong
from protocols.session import HELLO
from transports.ble.pin_lockout import PinLockout

LOGIN_S = 120.0
IDLE_S = 900.0
MAX_HELD_LINES = 32
CONGESTED_BYTES = 8 * 1024
MAX_UNSENT_BYTES = 256 * 1024


@dataclass(frozen=True)
class PinAttempt:
    """Asks for the robot's PIN, to be given to `PhoneSession.judge`."""

    request_id: rpc.Id
    pin: str = field(repr=False)


Action = rpc.Request | PinAttempt
"""A Request is for the gateway."""


class PhoneSession:
    """Once `ending` gives a reason, nothing more goes in; what is unsent may still be taken."""

    def __init__(self, lockout: PinLockout, now: float) -> None:
        self.authenticated = False
        self.ending: str | None = None
        self._lockout = lockout
        self._began_at = self._active_at = now
        self._splitter = LineSplitter(ble.MAX_REQUEST_BYTES)
        self._lines = deque[bytes | TooLong]()
        self._judging = False
        self._unsent = bytearray()

    @property
    def has_output(self) -> bool:
        return bool(self._unsent)

    @property
    def congested(self) -> bool:
        return len(self._unsent) > CONGESTED_BYTES

    def feed(self, chunk: bytes, now: float) -> list[Action]:
        if self.ending:
            return []
        self._active_at = now
        self._lines.extend(self._splitter.feed(chunk))
        actions = self._read_on(now)
        if len(self._lines) > MAX_HELD_LINES:
            self._end(RpcError(Code.BUSY, "too many calls sent before the PIN was answered"))
        return actions

    def judge(self, attempt: PinAttempt, pin: str | RpcError, now: float) -> list[Action]:
        """Settle an attempt with the robot's PIN, or with the failure to fetch it."""
        self._judging = False
        if self.ending:
            return []
        if isinstance(pin, RpcError):
            error = RpcError(Code.INTERNAL, f"configd could not give the PIN: {pin.message}")
            self.send(rpc.error_line(attempt.request_id, error))
            return self._read_on(now)
        self.authenticated = hmac.compare_digest(attempt.pin.encode(), pin.encode())
        if self.authenticated:
            self._lockout.succeed()
        remaining = (
            self._lockout.attempts_remaining if self.authenticated else self._lockout.fail(now)
        )
        verdict = ble.Authentication(authenticated=self.authenticated, attempts_remaining=remaining)
        self.send(rpc.result_line(attempt.request_id, ble.AUTHENTICATE.encode_result(verdict)))
        if not remaining:
            self.ending = "too many wrong PINs"
        return self._read_on(now)

    def expire(self, now: float) -> None:
        """The robot takes one phone at a time, so none may hold it for nothing."""
        if not self.authenticated and now - self._began_at > LOGIN_S:
            self._end(RpcError(Code.PERMISSION_DENIED, f"no PIN within {LOGIN_S:g} s"))
        elif now - self._active_at > IDLE_S:
            self._end(RpcError(Code.BUSY, f"idle for {IDLE_S:g} s: connect again"))

    def send(self, line: bytes) -> None:
        if self.ending:
            return
        if len(line) > ble.MAX_REPLY_BYTES:
            message = f"the answer is over Bluetooth's {ble.MAX_REPLY_BYTES} bytes: ask for less"
            line = rpc.error_line(rpc.parse_reply(line).id, RpcError(Code.INTERNAL, message))
        if len(self._unsent) + len(line) > MAX_UNSENT_BYTES:
            self._end(RpcError(Code.BUSY, "more was asked for than Bluetooth can carry"))
        else:
            self._unsent += line

    def take(self, count: int, mtu: int, now: float) -> list[bytes]:
        """The next notifications, up to `count`. None holds parts of two lines."""
        chunks: list[bytes] = []
        limit = ble.chunk_bytes(mtu)
        while self._unsent and len(chunks) < count:
            size = self._unsent.find(b"\n", 0, limit) + 1 or limit
            chunks.append(bytes(self._unsent[:size]))
            del self._unsent[:size]
            self._active_at = now
        return chunks

    def _read_on(self, now: float) -> list[Action]:
        actions = []
        while self._lines and not self._judging and not self.ending:
            line = self._lines.popleft()
            request = rpc.parse_request(line)
            if isinstance(request, rpc.Request):
                actions += self._admit(request, now)
            elif isinstance(line, TooLong) or not _is_utf8(line):
                self._end(request.error)  # A chunk may be lost, so nothing after it can be trusted.
            else:
                self.send(rpc.error_line(request.id, request.error))
        return actions

    def _admit(self, request: rpc.Request, now: float) -> list[Action]:
        try:
            if request.method == ble.AUTHENTICATE.name and request.id is not None:
                pin = ble.AUTHENTICATE.decode_params(request.params).pin
                self._lockout.check(now)
                self._judging = True
                return [PinAttempt(request.id, pin)]
            if self.authenticated or request.method == HELLO.name:
                return [request]
            raise RpcError(Code.PERMISSION_DENIED, "give the PIN first, with system.authenticate")
        except RpcError as error:
            if request.id is not None:
                self.send(rpc.error_line(request.id, error))
            return []

    def _end(self, error: RpcError) -> None:
        if not self.ending:
            self._unsent += rpc.error_line(None, error)
            self.ending = error.message


def _is_utf8(line: bytes) -> bool:
    try:
        line.decode()
    except UnicodeDecodeError:
        return False
    return True
