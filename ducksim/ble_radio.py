"""The simulated Bluetooth radio. Each client of `run/btd/phone.sock` is a paired, subscribed phone.

The client writes and reads plain JSON-RPC lines, so a tool such as `nc` works.
`run/btd/advertisement.json` holds what a Bluetooth scan would show.
"""

import asyncio
import contextlib
import itertools
import json
from collections.abc import Sequence
from ipaddress import IPv4Address
from pathlib import Path

from ducklib.files import replace_file
from protocols import ble, rpc
from protocols.errors import Code, RpcError
from protocols.services import BTD, Layout
from transports.ble.backend import Radio, RadioError, WriteRefusedError

MTU = 185
MAX_UNREAD_BYTES = 1024 * 1024


def phone_socket(layout: Layout) -> Path:
    return layout.runtime(BTD.name) / "phone.sock"


def advertisement_file(layout: Layout) -> Path:
    return layout.runtime(BTD.name) / "advertisement.json"


class SimulatedRadio(Radio):
    _server: asyncio.Server | None = None

    async def open(self) -> None:
        self._phones: dict[str, asyncio.StreamWriter] = {}
        self._addresses = itertools.count(0x02_00_00_00_00_01)
        try:
            self._server = await asyncio.start_unix_server(self._serve, phone_socket(self.layout))
        except OSError as error:
            raise RadioError(f"cannot listen on {phone_socket(self.layout)}: {error}") from None

    async def advertise(self, advertisement: ble.Advertisement) -> None:
        address = str(IPv4Address(advertisement.ip4))
        text = json.dumps({"format_version": 1, "name": advertisement.name, "ip4": address})
        replace_file(advertisement_file(self.layout), text.encode() + b"\n")

    async def notify(self, chunks: Sequence[bytes]) -> None:
        for phone in self._phones.values():
            if phone.transport.get_write_buffer_size() > MAX_UNREAD_BYTES:
                phone.transport.abort()
            elif not phone.is_closing():
                phone.write(b"".join(chunks))

    async def disconnect(self, central: str) -> None:
        if phone := self._phones.get(central):
            phone.close()

    async def close(self) -> None:
        if self._server:
            self._server.close()
        for phone in self._phones.values():
            phone.close()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        central = next(self._addresses).to_bytes(6).hex(":").upper()
        self._phones[central] = writer
        self.listener.on_connected(central, trusted=False)
        self.listener.on_subscribed()
        with contextlib.closing(writer), contextlib.suppress(OSError):
            try:
                while chunk := await reader.read(ble.chunk_bytes(MTU)):
                    self.listener.on_write(central, chunk, MTU)
            except WriteRefusedError as refusal:  # A real phone would get an ATT error.
                writer.write(rpc.error_line(None, RpcError(Code.BUSY, str(refusal))))
        del self._phones[central]
        self.listener.on_disconnected(central)
        self.listener.on_removed(central)
