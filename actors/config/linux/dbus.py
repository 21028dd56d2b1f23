"""A conversation with one service on the system bus.

Each operation has a connection of its own. So nothing is cached that a restart could make stale,
and whatever the operation held, such as a search or a pairing agent, ends when it does.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import Any

from dbus_fast import BusType, Message, MessageFlag, MessageType, Variant, unpack_variants
from dbus_fast.aio import MessageBus
from dbus_fast.errors import DBusFastError

from actors.config.backends import BackendError
from protocols.errors import Code

CALL_TIMEOUT_S = 10.0
PROPERTIES = "org.freedesktop.DBus.Properties"

_BUS, _BUS_PATH = "org.freedesktop.DBus", "/org/freedesktop/DBus"
_ABSENT = ("ServiceUnknown", "NameHasNoOwner", "NoReply")
_NO_SUCH_OBJECT = ("UnknownObject", "UnknownMethod", "UnknownInterface")
_BROKEN = (OSError, EOFError, DBusFastError)

Properties = dict[str, Any]


class DbusCallError(BackendError):
    """The service answered with an error."""

    kind = ""
    """The last word of the error's name."""

    @property
    def vanished(self) -> bool:
        return self.kind in _NO_SUCH_OBJECT


@dataclass(frozen=True)
class DbusService:
    name: str
    title: str
    on_demand: bool = False
    """The bus may start it. Otherwise a question never revives what the owner has stopped."""

    @contextlib.asynccontextmanager
    async def connect(self) -> AsyncIterator["DbusClient"]:
        try:
            async with asyncio.timeout(CALL_TIMEOUT_S):
                bus = await MessageBus(bus_type=BusType.SYSTEM).connect()
        except _BROKEN as error:
            cause = str(error) or "no answer"
            message = f"cannot reach {self.title}: the system bus is down ({cause})"
            raise BackendError.because(message) from None
        conversation = DbusClient(self, bus)
        try:
            yield conversation
        finally:
            bus.disconnect()


class DbusClient:
    def __init__(self, service: DbusService, bus: MessageBus) -> None:
        self._service, self._bus = service, bus
        self._signals = asyncio.Queue[Message | None]()
        self._watcher = asyncio.create_task(self._watch_bus())
        bus.add_message_handler(self._hear)

    async def call(
        self,
        path: str,
        member: str,
        signature: str = "",
        *arguments: object,
        timeout_s: float | None = CALL_TIMEOUT_S,
    ) -> list[Any]:
        """`member` is the interface and the method, joined by a dot."""
        interface, _, method = member.rpartition(".")
        flags = MessageFlag.NONE if self._service.on_demand else MessageFlag.NO_AUTOSTART
        message = Message(self._service.name, path, interface, method, flags=flags,
                          signature=signature, body=list(arguments))  # fmt: skip
        return await self._exchange(message, timeout_s)

    async def properties(self, path: str, interface: str) -> Properties:
        """Empty if there is no such object, or no longer."""
        if path == "/":
            return {}
        try:
            (values,) = await self.call(path, f"{PROPERTIES}.GetAll", "s", interface)
        except DbusCallError as error:
            if error.vanished:
                return {}
            raise
        return dict(unpack_variants(values))

    async def switch(self, path: str, interface: str, name: str, on: bool) -> None:
        await self.call(path, f"{PROPERTIES}.Set", "ssv", interface, name, Variant("b", on))

    async def listen(self, rule: str) -> None:
        """Collect the service's signals that match, for `signal`."""
        name = self._service.name
        for match in (
            f"type='signal',sender='{name}',{rule}",
            f"type='signal',sender='{_BUS}',member='NameOwnerChanged',arg0='{name}'",
        ):
            message = Message(_BUS, _BUS_PATH, _BUS, "AddMatch", signature="s", body=[match])
            await self._exchange(message, CALL_TIMEOUT_S)

    async def signal(self) -> Message:
        """The next signal. Raises if the service or the bus stops first."""
        signal = await self._signals.get()
        if signal is None or signal.member == "NameOwnerChanged":
            raise BackendError.because(f"{self._service.title} stopped midway: try again")
        return signal

    def serve(self, answer: Callable[[Message], Message | None]) -> None:
        """Answer the calls that the service makes to us. None leaves one unanswered."""
        self._bus.add_message_handler(
            lambda message: (
                answer(message) if message.message_type is MessageType.METHOD_CALL else None
            )
        )

    def _hear(self, message: Message) -> None:
        # Anyone can address a signal to us. Only those that our rules matched have no address.
        if message.message_type is MessageType.SIGNAL and not message.destination:
            self._signals.put_nowait(message)

    async def _watch_bus(self) -> None:
        with contextlib.suppress(*_BROKEN):
            await self._bus.wait_for_disconnect()  # type: ignore[no-untyped-call]
        self._signals.put_nowait(None)

    async def _exchange(self, message: Message, timeout_s: float | None) -> list[Any]:
        title = self._service.title
        try:
            async with asyncio.timeout(timeout_s):
                reply = await self._bus.call(message) if self._bus.connected else None
        except TimeoutError:
            raise BackendError.because(f"{title} did not answer {message.member}") from None
        except _BROKEN:
            reply = None
        if reply is None:
            raise BackendError.because(f"lost the system bus, and {title} with it: try again")
        if reply.message_type is not MessageType.ERROR:
            return reply.body
        kind = (reply.error_name or "").rpartition(".")[2]
        if kind in _ABSENT:
            raise BackendError.because(f"{title} is not running")
        said = reply.body[0] if reply.body else kind
        refusal = DbusCallError(Code.INTERNAL, f"{title} refused {message.member}: {said}")
        refusal.kind = kind
        raise refusal
