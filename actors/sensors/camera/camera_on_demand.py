"""Runs the camera worker only while it is needed, as only ending it frees its libraries' memory.

Every demand and every request for a still passes through here, in mediad's socket actor. So none
is lost to a worker that is about to end.
"""

import logging
from collections import deque
from collections.abc import Callable
from functools import partial

from actors.runtime.inline_handlers import InlineHandlers
from actors.runtime.restart_policy import RestartPolicy
from actors.sensors.camera.messages import RunCamera, StopCamera
from ducklib.backoff import Backoff
from ducklib.fault_log import FaultLog
from protocols.actor_messages import Timer
from protocols.errors import Code, RpcError
from protocols.media_settings import MediaSettings
from protocols.media_worker_messages import (
    CAMERA_ROLE,
    IDLE_S,
    STILL_TIMEOUT_S,
    MediaDemand,
    Still,
    TakeStill,
)

MAX_STILLS_WAITING = 64

log = logging.getLogger(__name__)


class CameraTimerDue(Timer):
    """Pass it to `CameraOnDemand.on_timer`."""


class CameraOnDemand:
    """`on_end` is called whenever the worker has ended: with the error, if it died."""

    def __init__(
        self, handlers: InlineHandlers[MediaSettings], on_end: Callable[[RpcError | None], None]
    ) -> None:
        self._handlers = handlers
        self._host = handlers.host
        self._on_end = on_end
        self._demand = MediaDemand()
        self._stills = deque[TakeStill]()
        self._stills_in_progress = 0
        self._restarts = RestartPolicy(Backoff(0.1, 4.0), steady_s=10.0)
        self._deaths = FaultLog(log, "%s", logging.ERROR)
        self._spawned = False
        self._serving = False
        self._start_at = 0.0
        self._needed_at = 0.0
        self._timer_at = 0.0

    @property
    def _is_needed(self) -> bool:
        return self._demand.any or bool(self._stills or self._stills_in_progress)

    def set_demand(self, demand: MediaDemand) -> None:
        self._note_need()
        self._demand = demand
        if self._serving:
            self._host.tell(CAMERA_ROLE, demand)
        self._update()

    def take_still(self, request: TakeStill) -> None:
        if len(self._stills) + self._stills_in_progress >= MAX_STILLS_WAITING:
            reason = f"{MAX_STILLS_WAITING} pictures are already being taken"
            self._handlers.reply(request, RpcError(Code.INTERNAL, reason))
            return
        self._stills.append(request)
        self._update()

    def on_worker_up(self) -> None:
        self._serving = True
        # A StopCamera sent now would arrive before RunCamera, and the worker would never end.
        self._needed_at = self._host.now()
        self.set_demand(self._demand)

    def on_worker_down(self) -> None:
        """A worker that an earlier socket actor started never reaches `_on_worker_ended`."""
        self._serving = False
        self._update()

    def on_timer(self) -> None:
        self._update()

    def _note_need(self) -> None:
        if self._is_needed:
            self._needed_at = self._host.now()

    def _update(self) -> None:
        self._note_need()
        if self._serving:
            self._pass_stills_on()
            stop_at = self._needed_at + IDLE_S
            if not self._is_needed and self._due_or_set_timer(stop_at):
                self._serving = False
                self._host.tell(CAMERA_ROLE, StopCamera())
        elif self._is_needed and not self._spawned and self._due_or_set_timer(self._start_at):
            self._spawned = True
            self._start_at = self._host.now()
            self._host.spawn_worker(CAMERA_ROLE, RunCamera(), self._on_worker_ended)

    def _due_or_set_timer(self, at: float) -> bool:
        """If the time `at` has not come, a timer will call `_update` by then."""
        now = self._host.now()
        if now < at and not now < self._timer_at <= at:
            self._timer_at = at
            self._host.set_timer(CameraTimerDue(at))
        return now >= at

    def _pass_stills_on(self) -> None:
        while self._stills:
            request = self._stills.popleft()
            self._stills_in_progress += 1
            on_reply = partial(self._on_still, request)
            self._host.request_worker(CAMERA_ROLE, request, on_reply, STILL_TIMEOUT_S)

    def _on_still(self, request: TakeStill, outcome: Still | RpcError) -> None:
        self._note_need()
        self._stills_in_progress -= 1
        self._handlers.reply(request, outcome)
        self._update()

    def _on_worker_ended(self, error: RpcError | None) -> None:
        self._spawned = False
        self._serving = False
        if error:
            self._deaths.set(error.message)
            now = self._host.now()
            self._start_at = now + (self._restarts.delay_after_crash_s(now - self._start_at) or 0)
            while self._stills:
                self._handlers.reply(self._stills.popleft(), error)
        else:
            self._deaths.clear()
        self._on_end(error)
        self._update()
