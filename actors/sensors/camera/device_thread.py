"""Runs each blocking device on its own thread, and passes its output back to the actor."""

import contextlib
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator

from protocols.actor_messages import Message
from protocols.media import Device, DeviceState

MAX_WAITING = 256
RETRY_S = 1.0

DeviceLoop = Generator[None, None, None]
"""Yields after each read or write of a device. Closing the generator closes the device."""


class Inbox:
    """Carries messages from threads to the actor, as the actor library is not thread-safe.

    `fd` becomes readable when a message is waiting. A full inbox drops its oldest message.
    """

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


class DeviceThread:
    """Runs one device's loop while the device is wanted, and starts it again after any failure.

    The thread calls `on_change` whenever `device` changes, and after each failed attempt.
    """

    def __init__(self, name: str, loop: Callable[[], DeviceLoop], on_change: Callable[[], None]):
        self.device = Device()
        self._loop = loop
        self._on_change = on_change
        self._changed = threading.Condition()
        self._wanted = False
        self._busy_since: float | None = None
        threading.Thread(target=self._run, name=name, daemon=True).start()

    def set_wanted(self, wanted: bool) -> None:
        with self._changed:
            self._wanted = wanted
            self._changed.notify()

    def blocked_s(self, now: float) -> float:
        """How long the thread's current call to the device has taken so far."""
        since = self._busy_since
        return 0.0 if since is None else now - since

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._wanted)
            try:
                self._run_loop()
            except Exception as error:  # Backends raise errors of many types.
                self._busy_since = None
                self._set_state(DeviceState.FAILED, _describe(error))
                with self._changed:
                    self._changed.wait_for(lambda: not self._wanted, RETRY_S)
                    if self._wanted:
                        continue
            self._busy_since = None
            self._set_state(DeviceState.IDLE, self.device.reason)

    def _run_loop(self) -> None:
        self._busy_since = time.monotonic()
        with contextlib.closing(self._loop()) as loop:
            for _ in loop:
                self._busy_since = time.monotonic()
                if self.device.state is not DeviceState.OPEN:
                    self._set_state(DeviceState.OPEN, None)
                if not self._wanted:
                    return

    def _set_state(self, state: DeviceState, reason: str | None) -> None:
        self.device = Device(state=state, reason=reason)
        self._on_change()


def _describe(error: Exception) -> str:
    cause = getattr(error, "strerror", None)
    path = getattr(error, "filename", None)
    return f"{path}: {cause}" if cause and path else cause or str(error) or type(error).__name__
