"""The interface between btd (the Bluetooth daemon) and a Bluetooth stack.

A *central* is a remote device, such as a phone or a gamepad. It is identified by its address.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NoReturn, Protocol

from protocols.ble import Advertisement
from protocols.services import Layout
from transports.ble.settings import RadioSettings


class RadioError(Exception):
    """The radio cannot be used. btd closes it, and later opens a new one."""


class WriteRefusedError(Exception):
    """Raised by `on_write`, to make the radio answer the central's write with an error."""


class RadioListener(Protocol):
    def on_connected(self, central: str, *, trusted: bool) -> None:
        """Any device has connected, or BlueZ's Trusted flag has changed on a connected one."""

    def on_disconnected(self, central: str) -> None: ...

    def on_removed(self, central: str) -> None:
        """The stack has deleted the device, with any bond and subscription that it had."""

    def on_subscribed(self) -> None:
        """A central has subscribed to notifications. The stack does not say which central.

        This is not called when a bonded central reconnects and its old subscription resumes.
        """

    def on_unsubscribed(self) -> None:
        """The last subscription has ended."""

    def on_read(self, central: str) -> bytes: ...

    def on_write(self, central: str, data: bytes, mtu: int) -> None:
        """Raises WriteRefusedError if this central may not write now."""


class Radio(ABC):
    """An instance is opened only once. Every coroutine except `close` may raise RadioError."""

    def __init__(self, settings: RadioSettings, layout: Layout, listener: RadioListener) -> None:
        self.settings = settings
        self.layout = layout
        self.listener = listener
        self._failures = asyncio.Queue[str]()

    def fail(self, reason: str) -> None:
        self._failures.put_nowait(reason)

    async def wait_for_failure(self) -> NoReturn:
        raise RadioError(await self._failures.get())

    @abstractmethod
    async def open(self) -> None:
        """Publish the GATT characteristic, which may be written only over an encrypted link."""

    @abstractmethod
    async def advertise(self, advertisement: Advertisement) -> None:
        """Start advertising, replacing any earlier advertisement."""

    @abstractmethod
    async def notify(self, chunks: Sequence[bytes]) -> None:
        """Send to *every* subscriber, and return once the stack has accepted the chunks."""

    @abstractmethod
    async def disconnect(self, central: str) -> None:
        """Disconnect a central. The listener's `on_disconnected` is called when that is done."""

    @abstractmethod
    async def close(self) -> None:
        """Release everything, even if `open` failed part-way."""
