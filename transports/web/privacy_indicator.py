"""Tells the room that the camera or microphone is being watched."""

import asyncio
import contextlib
import logging
import math
import time

from protocols import robot
from protocols.callers import Priority
from protocols.errors import RpcError
from protocols.services import ROBOTD, Layout
from protocols.session import Peer
from transports.unix.link import Link

CHIME = robot.Sound(tag=robot.SoundTag.INQUIRE)
REPEAT_S = 30.0
QUIET_S = 5.0
"""The least time between two chimes, however often watchers come and go."""
_RETRY_S = 1.0

log = logging.getLogger(__name__)


class PrivacyIndicator:
    def __init__(self, layout: Layout, led: str | None) -> None:
        self._robotd = layout.socket(ROBOTD)
        self._led = layout.resolve("/sys/class/leds") / led if led else None
        self._on = self._owed = False
        self._chimed_at = -math.inf
        self._chiming: asyncio.Task[None] | None = None
        self._trouble: str | None = None
        self._light(on=False)

    def show(self, *, on: bool) -> None:
        if on == self._on:
            return
        self._on = on
        if self._light(on=on) or not on:
            return
        self._owed = True
        if self._chiming is None or self._chiming.done():
            self._chiming = asyncio.create_task(self._keep_chiming())

    def _light(self, *, on: bool) -> bool:
        if self._led is None:
            return False
        try:
            level = (self._led / "max_brightness").read_text() if on else "0\n"
            (self._led / "brightness").write_text(level)
        except OSError as error:
            self._complain(f"cannot switch {self._led}, so chiming instead: {error.strerror}")
            return False
        return True

    async def _keep_chiming(self) -> None:
        """A watcher who has come and gone since the last chime is still owed one."""
        while self._on or self._owed:
            if time.monotonic() - self._chimed_at >= (QUIET_S if self._owed else REPEAT_S):
                self._owed = False
                if await self._chime():
                    self._chimed_at = time.monotonic()
                else:
                    self._chimed_at = -math.inf
            await asyncio.sleep(_RETRY_S)

    async def _chime(self) -> bool:
        # A connection that stayed open would pass for a remote session, and hold up updates.
        link = Link(self._robotd, peer=Peer(rank=Priority.NETWORK, name="streaming indicator"))
        with contextlib.closing(link):
            try:
                reason = (await link.call(robot.SOUND, CHIME)).reason
            except RpcError as error:
                reason = error.message
        if reason:
            self._complain(f"cannot chime to show that the robot is streaming: {reason}")
        return not reason

    def _complain(self, trouble: str) -> None:
        if trouble != self._trouble:
            log.warning("%s", trouble)
        self._trouble = trouble
