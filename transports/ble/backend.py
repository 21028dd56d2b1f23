"""What btd needs of a Bluetooth stack. A central is named by its address."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NoReturn, Protocol

from protocols.ble import Advertisement
from protocols.services import Layout
from transports.ble.settings import RadioSettings


class RadioError(Exception):
    """The radio cannot be used. btd closes it, and later opens another."""


class WriteRefusedError(Exception):
    """The central is to get an error for its write."""


class Listener(Protocol):
    def on_connected(self, central: str, *, trusted: bool) -> None:
        """Any device, a gamepad included. Said again if the owner's trust in it changes."""

    def on_disconnected(self, central: str) -> None: ...

    def on_removed(self, central: str) -> None:
        """The stack has forgotten the device, and with it any bond and subscription."""

    def on_subscribed(self) -> None:
        """BlueZ does not say who, and says nothing when a bonded phone returns subscribed."""

    def on_unsubscribed(self) -> None:
        """The last subscription has ended."""

    def on_read(self, central: str) -> bytes: ...

    def on_write(self, central: str, data: bytes, mtu: int) -> None:
        """Raises WriteRefusedError."""


class Radio(ABC):
    """Opened once. Every method but `close` may raise RadioError."""

    def __init__(self, settings: RadioSettings, layout: Layout, listener: Listener) -> None:
        self.settings, self.layout, self.listener = settings, layout, listener

    @abstractmethod
    async def open(self) -> None:
        """Offer the characteristic, to be written only over an encrypted link."""

    @abstractmethod
    async def watch(self) -> NoReturn:
        """Wait until the radio fails."""

    @abstractmethod
    async def advertise(self, advertisement: Advertisement) -> None:
        """Start advertising, or start again."""

    @abstractmethod
    async def notify(self, chunks: Sequence[bytes]) -> None:
        """Send to *every* subscriber, and return once the stack has taken the chunks."""

    @abstractmethod
    async def disconnect(self, central: str) -> None:
        """Drop a link. The listener hears when it is gone."""

    @abstractmethod
    async def close(self) -> None:
        """Undo as much of `open` as was done."""
