"""The base class of our own fake system services, for what python-dbusmock cannot imitate."""

import asyncio
import inspect

from dbus_fast import DBusError, Message, MessageType, Variant

PROPERTIES = "org.freedesktop.DBus.Properties"


def dbus_method(member, signature="", returns=""):
    """Mark a method as the handler of `interface.Method`. Any other signature is refused."""

    def mark(handler):
        handler.bus_method = (member, signature, returns)
        return handler

    return mark


def variants(**values):
    return {name: Variant(*typed) for name, typed in values.items()}


class DbusStandIn:
    """A subclass's `objects()` returns its objects as {path: {interface: {property: Variant}}}."""

    name = ""

    def __init__(self, bus):
        self.bus = bus
        self.connection = None
        self.frozen = False
        self.calls = []
        self._tasks = set()
        marked = [m for _, m in inspect.getmembers(self) if hasattr(m, "bus_method")]
        self._handlers = {handler.bus_method[0]: handler for handler in marked}

    def start(self):
        self.bus.run(self._start())
        return self

    def stop(self):
        self.bus.run(self._stop())

    def objects(self):
        return {}

    def on_start(self):
        pass

    def spawn(self, work):
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def emit(self, path, member, signature, *body):
        interface, _, name = member.rpartition(".")
        self.connection.send(Message.new_signal(path, interface, name, signature, list(body)))

    @dbus_method(f"{PROPERTIES}.GetAll", "s", "a{sv}")
    def _get_all(self, call, interface):
        try:
            return [self.objects()[call.path][interface]]
        except KeyError:
            raise DBusError("org.freedesktop.DBus.Error.UnknownMethod", "no such object") from None

    async def _start(self):
        self.connection = await self.bus.connect()
        self.connection.add_message_handler(self._receive)
        self.on_start()
        await self.connection.request_name(self.name)

    async def _stop(self):
        for task in list(self._tasks):
            task.cancel()
        self.connection.disconnect()
        await asyncio.gather(self.connection.wait_for_disconnect(), return_exceptions=True)

    def _receive(self, message):
        handler = self._handlers.get(f"{message.interface}.{message.member}")
        if message.message_type is not MessageType.METHOD_CALL or handler is None:
            return None
        self.calls.append(message.member)
        if not self.frozen:
            self.spawn(self._answer(message, handler))
        return True

    async def _answer(self, call, handler):
        _, signature, returns = handler.bus_method
        try:
            if call.signature != signature:
                raise DBusError("org.freedesktop.DBus.Error.InvalidArgs", f"takes {signature}")
            body = handler(call, *call.body)
            body = await body if inspect.isawaitable(body) else body
            reply = Message.new_method_return(call, returns, body or [])
        except DBusError as error:
            reply = Message.new_error(call, error.type, error.text)
        self.connection.send(reply)
