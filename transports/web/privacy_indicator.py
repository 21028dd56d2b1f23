"""Lights an LED, or else chimes, while a peer or a behaviour has the camera or microphone."""

import logging
import math
from functools import partial
from typing import Any

from actors.runtime.asyncio_actor import AsyncioActor
from actors.runtime.service_client import ServiceClient
from ducklib.fault_log import FaultLog
from protocols import robot
from protocols.base_models import NoParams
from protocols.errors import RpcError
from protocols.session import Peer
from protocols.via_and_priority import Priority

REPEAT_S = 30.0
MIN_GAP_S = 5.0
"""The shortest time between two chimes, however often viewers connect and disconnect."""
_CHECK_S = 1.0

log = logging.getLogger(__name__)


class PrivacyIndicator:
    def __init__(self, actor: AsyncioActor[Any], led: str | None) -> None:
        self._actor = actor
        self._led = actor.launch.layout.resolve("/sys/class/leds") / led if led else None
        self._faults = FaultLog(log)
        self._on = False
        self._chiming = False
        self._new_viewer = False  # If True, one chime is due even if the viewer has already left.
        self._chimed_at = -math.inf
        self._set_led(on=False)

    def show(self, *, on: bool) -> None:
        if on == self._on:
            return
        self._on = on
        if not self._set_led(on=on) and on:
            self._new_viewer = True
            if not self._chiming:
                self._chime_if_due()

    def _set_led(self, *, on: bool) -> bool:
        """Returns False if there is no LED that works."""
        if self._led is None:
            return False
        try:
            # A zero also detaches any trigger, which would go on switching the LED by itself.
            (self._led / "brightness").write_text("0\n")
            if on:
                (self._led / "brightness").write_text((self._led / "max_brightness").read_text())
        except OSError as error:
            self._faults.set(f"cannot switch {self._led}, so chiming instead: {error.strerror}")
            return False
        return True

    def _chime_if_due(self) -> None:
        self._chiming = self._on or self._new_viewer
        if not self._chiming:
            return
        if self._actor.now() - self._chimed_at < (MIN_GAP_S if self._new_viewer else REPEAT_S):
            self._actor.loop.call_later(_CHECK_S, self._chime_if_due)
            return
        self._new_viewer = False
        robotd = ServiceClient(self._actor, Peer(rank=Priority.NETWORK, name="streaming indicator"))
        robotd.request(robot.CHIME, NoParams(), partial(self._on_chimed, robotd))

    def _on_chimed(self, robotd: ServiceClient, outcome: robot.CommandResult | RpcError) -> None:
        robotd.close()  # An open connection would count as a remote session, and delay updates.
        reason = outcome.message if isinstance(outcome, RpcError) else outcome.reason
        if reason:
            self._faults.set(f"cannot chime to show that the robot is streaming: {reason}")
        self._chimed_at = -math.inf if reason else self._actor.now()
        self._actor.loop.call_later(_CHECK_S, self._chime_if_due)
