"""One phone's JSON-RPC session over BLE: its timeouts, and its output cut into chunks. No I/O."""

from collections.abc import Callable

from protocols import ble, rpc
from protocols.errors import Code, RpcError
from transports.ble.pin_gate import PinGate
from transports.rpc.limits import BLE
from transports.rpc.session import PeerChannel, PeerSession

LOGIN_S = 120.0
IDLE_S = 900.0
MAX_HELD_LINES = 32


class PhoneSession(PeerChannel):
    """Buffers the output for one phone, and calls `on_output` each time it adds to the buffer.

    `take_chunks` still works after `peer` has closed, so that a final error can be sent.
    """

    def __init__(self, central: str, gate: PinGate, on_output: Callable[[], None]) -> None:
        self.central = central
        self.peer = PeerSession(BLE, self, gate, gate.clock, gate.ignores)
        self._gate = gate
        self._on_output = on_output
        self._started_at = gate.clock()
        self._active_at = self._started_at
        self._mtu = ble.DEFAULT_MTU
        self._unsent = bytearray()

    def feed(self, chunk: bytes, mtu: int) -> None:
        self._mtu = mtu
        self._active_at = self._gate.clock()
        self.peer.feed(chunk)
        if len(self.peer.input.waiting) > MAX_HELD_LINES:
            self.disconnect(RpcError(Code.BUSY, "too many calls sent before the PIN was answered"))

    def take_chunks(self, count: int) -> list[bytes]:
        """Remove and return up to `count` GATT notifications. No chunk spans two lines."""
        chunks: list[bytes] = []
        limit = ble.chunk_bytes(self._mtu)
        while self._unsent and len(chunks) < count:
            size = self._unsent.find(b"\n", 0, limit) + 1 or limit
            chunks.append(bytes(self._unsent[:size]))
            del self._unsent[:size]
            self._active_at = self._gate.clock()
        return chunks

    def check_timeouts(self) -> None:
        """End a session that is idle or gave no PIN in time, as it blocks every other phone."""
        now = self._gate.clock()
        if not self._gate.authenticated and now - self._started_at > LOGIN_S:
            self.disconnect(RpcError(Code.PERMISSION_DENIED, f"no PIN within {LOGIN_S:g} s"))
        elif now - self._active_at > IDLE_S:
            self.disconnect(RpcError(Code.BUSY, f"idle for {IDLE_S:g} s: connect again"))

    def write(self, line: bytes) -> None:
        self._unsent += line
        self._on_output()

    def unsent_bytes(self) -> int:
        return len(self._unsent)

    def disconnect(self, error: RpcError) -> None:
        if not self.peer.closed:
            self.write(rpc.error_line(None, error))
            self.peer.close(error.message)
