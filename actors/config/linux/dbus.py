"""A client for one service on the D-Bus system bus.

Each operation opens its own connection. A restart of the service therefore leaves no stale state
here, and closing the connection releases any discovery session or pairing agent that it held.
"""

import asyncio
import contextlib
from typing import Any, Self

from dbus_fast import BusType, Message, MessageFlag, MessageType, Variant, unpack_variants
from dbus_fast.aio import MessageBus
from dbus_fast.errors import DBusFastError

from actors.config.backends import BackendError
from protocols.errors import Code

CALL_TIMEOUT_S = 10.0
PROPERTIES = "org.freedesktop.DBus.Properties"

_BUS = "org.freedesktop.DBus"
_BUS_PATH = "/org/freedesktop/DBus"
_NOT_RUNNING = ("ServiceUnknown", "NameHasNoOwner", "NoReply")
_NO_SUCH_OBJECT = ("UnknownObject", "UnknownMethod", "UnknownInterface")
_CONNECTION_ERRORS = (OSError, EOFError, DBusFastError)

Properties = dict[str, Any]


class DbusCallError(BackendError):
    """The service answered with an error."""

    kind = ""
    """The last part of the D-Bus error name, such as `NotAllowed`."""


class DbusClient:
    """Use it with `async with`. `title` is what error messages call the service.

    Without `autostart`, a call does not make the bus start a service that the owner has stopped.
    """

    def __init__(self, name: str, title: str, *, autostart: bool = False) -> None:
        self._name = name
        self._title = title
        self._flags = MessageFlag.NONE if autostart else MessageFlag.NO_AUTOSTART
        self._signals = asyncio.Queue[Message | None]()

    async def __aenter__(self) -> Self:
        try:
            async with asyncio.timeout(CALL_TIMEOUT_S):
                self.bus = await MessageBus(bus_type=BusType.SYSTEM).connect()
        except _CONNECTION_ERRORS as error:
            cause = str(error) or "no answer"
            message = f"cannot reach {self._title}: the system bus is down ({cause})"
            raise BackendError.because(message) from None
        self._disconnect_watcher = asyncio.create_task(self._watch_for_disconnect())
        self.bus.add_message_handler(self._on_message)
        return self

    async def __aexit__(self, *_: object) -> None:
        self.bus.disconnect()

    async def call(
        self,
        path: str,
        member: str,
        signature: str = "",
        *arguments: object,
        timeout_s: float | None = CALL_TIMEOUT_S,
    ) -> list[Any]:
        """Call a method, given as `interface.Method`, and return the body of its reply."""
        interface, _, method = member.rpartition(".")
        message = Message(self._name, path, interface, method, flags=self._flags,
                          signature=signature, body=list(arguments))  # fmt: skip
        return await self._send(message, timeout_s)

    async def properties(self, path: str, interface: str) -> Properties:
        """An object's properties. Empty if the object does not exist."""
        if path == "/":  # D-Bus services use this path to mean "no object".
            return {}
        try:
            (values,) = await self.call(path, f"{PROPERTIES}.GetAll", "s", interface)
        except DbusCallError as error:
            if error.kind in _NO_SUCH_OBJECT:
                return {}
            raise
        return dict(unpack_variants(values))

    async def set_bool(self, path: str, interface: str, name: str, on: bool) -> None:
        await self.call(path, f"{PROPERTIES}.Set", "ssv", interface, name, Variant("b", on))

    async def subscribe(self, rule: str) -> None:
        """Queue the service's signals that match a D-Bus match rule, for `next_signal`."""
        for match in (
            f"type='signal',sender='{self._name}',{rule}",
            f"type='signal',sender='{_BUS}',member='NameOwnerChanged',arg0='{self._name}'",
        ):
            message = Message(_BUS, _BUS_PATH, _BUS, "AddMatch", signature="s", body=[match])
            await self._send(message, CALL_TIMEOUT_S)

    async def next_signal(self) -> Message:
        """Raises BackendError if the service or the bus stops before a signal arrives."""
        signal = await self._signals.get()
        if signal is None or signal.member == "NameOwnerChanged":
            raise BackendError.because(f"{self._title} stopped midway: try again")
        return signal

    def _on_message(self, message: Message) -> None:
        # The bus checks only broadcast signals against the sender in our match rules. A signal
        # that is addressed to this connection could come from any program, so it is ignored.
        if message.message_type is MessageType.SIGNAL and not message.destination:
            self._signals.put_nowait(message)

    async def _watch_for_disconnect(self) -> None:
        with contextlib.suppress(*_CONNECTION_ERRORS):
            await self.bus.wait_for_disconnect()  # type: ignore[no-untyped-call]
        self._signals.put_nowait(None)

    async def _send(self, message: Message, timeout_s: float | None) -> list[Any]:
        try:
            async with asyncio.timeout(timeout_s):
                reply = await self.bus.call(message) if self.bus.connected else None
        except TimeoutError:
            raise BackendError.because(f"{self._title} did not answer {message.member}") from None
        except _CONNECTION_ERRORS:
            reply = None
        if reply is None:
            raise BackendError.because(f"lost the system bus, and {self._title} with it: try again")
        if reply.message_type is not MessageType.ERROR:
            return reply.body
        kind = (reply.error_name or "").rpartition(".")[2]
        if kind in _NOT_RUNNING:
            raise BackendError.because(f"{self._title} is not running")
        detail = reply.body[0] if reply.body else kind
        refusal = DbusCallError(Code.INTERNAL, f"{self._title} refused {message.member}: {detail}")
        refusal.kind = kind
        raise refusal
