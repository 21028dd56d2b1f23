"""Blocking devices on threads of their own, and the way back from there to an actor."""

import contextlib
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Protocol

from protocols.media import Device, DeviceState
from protocols.messages import Message

RETRY_S = 1.0
MAX_WAITING = 256


class Inbox:
    """Threads may not send, so they leave messages here. When it is full, the oldest goes."""

    def __init__(self) -> None:
        self.fd = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        self._waiting = deque[Message](maxlen=MAX_WAITING)

    def put(self, message: Message) -> None:
        self._waiting.append(message)
        os.eventfd_write(self.fd, 1)

    def take(self) -> list[Message]:
        with contextlib.suppress(BlockingIOError):
            os.eventfd_read(self.fd)
        return [self._waiting.popleft() for _ in range(len(self._waiting))]


class DeviceLoop(Protocol):
    """An open device at work."""

    def step(self) -> None: ...
    def close(self) -> None: ...


class DeviceThread:
    """Keeps one device at work while it is wanted, and opens it again after any failure.

    `on_change` runs on its thread: when `device` changes, and at each failed attempt.
    """

    def __init__(
        self, name: str, begin: Callable[[], DeviceLoop], on_change: Callable[[], None]
    ) -> None:
        self.device = Device()
        self._begin, self._on_change = begin, on_change
        self._changed = threading.Condition()
        self._wanted = False
        self._busy_since: float | None = None
        threading.Thread(target=self._run, name=name, daemon=True).start()

    def want(self, wanted: bool) -> None:
        with self._changed:
            self._wanted = wanted
            self._changed.notify()

    def blocked_s(self, now: float) -> float:
        """How long the call that it is in has taken."""
        since = self._busy_since
        return 0.0 if since is None else now - since

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._wanted)
            try:
                self._work()
            except Exception as error:  # A driver's failures are of every type.
                self._busy_since = None
                self._become(DeviceState.FAILED, _describe(error))
                with self._changed:
                    self._changed.wait_for(lambda: not self._wanted, RETRY_S)
                    if self._wanted:
                        continue
            self._busy_since = None
            self._become(DeviceState.IDLE, self.device.reason)

    def _work(self) -> None:
        self._busy_since = time.monotonic()
        with contextlib.closing(self._begin()) as duty:
            while self._wanted:
                duty.step()
                self._busy_since = time.monotonic()
                if self.device.state is not DeviceState.OPEN:
                    self._become(DeviceState.OPEN, None)

    def _become(self, state: DeviceState, reason: str | None) -> None:
        self.device = Device(state=state, reason=reason)
        self._on_change()


def _describe(error: Exception) -> str:
    cause, where = getattr(error, "strerror", None), getattr(error, "filename", None)
    return f"{where}: {cause}" if cause and where else cause or str(error) or type(error).__name__
