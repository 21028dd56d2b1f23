"""A service's own logic inside its socket actor, for answers that must not depend on a worker."""

from typing import Protocol, cast

from actors.runtime.handlers import Handlers, S
from actors.runtime.system import SOCKET_ROLE, Launch
from protocols.messages import Message
from protocols.session import Peer

INLINE_ROLE = "desk"


class SocketHost(Protocol):
    launch: Launch

    def now(self) -> float: ...
    def send_after(self, delay_s: float, message: Message) -> None: ...
    def tell(self, role: str, message: object) -> None: ...
    def dispatch(self, message: object) -> bool: ...
    def hire(self, role: str) -> None: ...
    def is_due(self, event: str) -> bool: ...
    def peers(self) -> list[Peer]: ...


class InlineHandlers(Handlers[S]):
    """Serves methods from what workers have sent to the socket role, so it answers when they hang.

    It gets every message that the socket actor has no handler for. It must never block.
    """

    def __init__(self, host: SocketHost) -> None:
        super().__init__()
        self.host = host
        self.role, self.launch = INLINE_ROLE, host.launch
        self.settings = cast(S, host.launch.settings)

    def now(self) -> float:
        return self.host.now()

    def send_after(self, delay_s: float, message: Message) -> None:
        self.host.send_after(delay_s, InlineTimer(message))

    def tell(self, role: str, message: object) -> None:
        if role == SOCKET_ROLE:
            self.host.dispatch(message)
        else:
            self.host.tell(role, message)


class InlineTimer(Message):
    """A desk's own timer, which its host must not take for one of its own."""

    message: Message
