"""One change at a time to a thing that two would confuse."""

import contextlib
from collections.abc import Iterator

from protocols.errors import Code, RpcError


class ExclusiveOperation:
    """Refuses a second taker rather than queueing it: its caller would have given up by then."""

    def __init__(self) -> None:
        self.doing: str | None = None

    @contextlib.contextmanager
    def take(self, doing: str) -> Iterator[None]:
        if self.doing:
            raise RpcError(Code.BUSY, f"the robot is {self.doing}: try again when that has ended")
        self.doing = doing
        try:
            yield
        finally:
            self.doing = None
