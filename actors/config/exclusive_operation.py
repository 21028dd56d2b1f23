"""Lets one operation run at a time, and refuses any other with a BUSY error."""

import contextlib
from collections.abc import Iterator

from protocols.errors import Code, RpcError


class ExclusiveOperation:
    """A second operation is not queued, because its caller would time out while it waited."""

    def __init__(self) -> None:
        self.current: str | None = None

    @contextlib.contextmanager
    def running(self, description: str) -> Iterator[None]:
        if self.current:
            raise RpcError(Code.BUSY, f"the robot is {self.current}: try again when that has ended")
        self.current = description
        try:
            yield
        finally:
            self.current = None
