"""robotd's workers, less their devices, sockets and threads, which cannot run in virtual time."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from actors.config import owner_settings
from actors.robot.actor import ControlActor
from actors.robot.blackbox.writer import WriterActor
from actors.robot.bus.driver import ServoBus
from actors.robot.control_reports import TickReport
from actors.robot.io_worker import IoActor
from actors.robot.policy.registry import PolicyRegistry
from actors.runtime.base_actor import BaseActor
from actors.runtime.dispatch import handles
from actors.runtime.rpc_messages import ServiceRequest
from ducksim.virtual.client import OnReply, VirtualClient
from ducksim.virtual.serial_port import InMemoryPort
from protocols.actor_messages import WorkerRequest
from protocols.errors import Code, RpcError, UnreachableError
from protocols.method import AnyMethod
from protocols.services import ROBOTD
from transports.unix.call_router import SocketServer


class VirtualControl(ControlActor):
    line: InMemoryPort
    """Its VirtualRobot sets this before it starts."""

    def open_bus(self) -> ServoBus:
        return ServoBus(self.settings.bus, self.line, self.settings.board.row)

    def start_loading(self, load: Callable[[], PolicyRegistry]) -> Future[PolicyRegistry]:
        loaded = Future[PolicyRegistry]()
        loaded.set_result(load())
        return loaded


class InlineIo(IoActor):
    """The I/O worker without its event loop and thread."""

    _receive = BaseActor._receive

    def on_start(self) -> None:
        self.loop.close()
        super().on_start()

    def in_thread(self, work: Callable[[], Any], then: Callable[[Any], None]) -> None:
        then(work())

    def save_settings(self, values: dict[str, Any], then: Callable[[object], None]) -> None:
        """Does configd's part too."""
        try:
            outcome: object = owner_settings.change(self.launch.layout, values)
        except RpcError as error:
            outcome = error
        then(outcome)

    def write_and_reply(self, request: WorkerRequest, write: Callable[[], str | None]) -> None:
        self.reply(request, write())


class InlineWriter(WriterActor):
    def on_start(self) -> None:
        """It shares its process, so it must not lower that process's priority."""


class VirtualSocket(SocketServer):
    """The real socket server, on a board where no other service runs."""

    last_tick: TickReport
    """With no subscriber to `robot.state`, the control actor reports only some ticks."""
    _own_client: VirtualClient | None = None

    def dispatch(self, message: object) -> bool:
        if isinstance(message, TickReport):
            self.last_tick = message
        return super().dispatch(message)

    def request(
        self, method: AnyMethod, params: Any, on_reply: OnReply, timeout_s: float | None = None
    ) -> None:
        if method.service == ROBOTD:
            self._own_client = self._own_client or VirtualClient(self)
            self._own_client.send(method.name, {}, on_reply)

    def subscribe(
        self, method: AnyMethod, params: Any, on_event: Callable[[Any], None], peer: object = None
    ) -> None:
        """No stream ever has an event."""

    def unsubscribe(self, method: AnyMethod) -> None:
        pass

    @handles(ServiceRequest)
    def on_service_request(self, request: ServiceRequest) -> None:
        self.reply(request, UnreachableError(Code.INTERNAL, "no other service is running"))
