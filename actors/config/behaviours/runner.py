"""Keeps behaviours' processes running, renews their permit, and suspends them after a stop."""

import asyncio
import contextlib
import logging
import math
from collections.abc import Callable
from typing import Any

from actors.config.backends import BackendError, HostBackend
from actors.config.behaviours.lifecycle import Lifecycle
from actors.runtime.asyncio_actor import AsyncioActor
from protocols import behaviour_permit
from protocols.behaviour import FLOCK_LEASE_S, MAX_REASON_LENGTH, Ending, Fail, Permission, State
from protocols.behaviour_permit import RENEW_S, Conditions, Permit
from protocols.errors import RpcError
from protocols.state import LastStop

_POLL_S = 0.25

log = logging.getLogger(__name__)


class BehaviourRunner:
    """`on_change` is called after the runner itself has changed a behaviour's state."""

    def __init__(
        self,
        actor: AsyncioActor[Any],
        host: HostBackend,
        behaviours: dict[str, Lifecycle],
        on_change: Callable[[Lifecycle], None],
    ) -> None:
        self._actor = actor
        self._host = host
        self._behaviours = behaviours
        self._on_change = on_change
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._stop_events: dict[str, asyncio.Event] = {}
        self._permit_task: asyncio.Task[None] | None = None
        self._last_stop: LastStop | None = None
        self._free_since = math.inf
        """Since when robotd has said that the robot is free. Infinite while it is not."""

    def active(self) -> list[Lifecycle]:
        return [each for each in self._behaviours.values() if each.state.is_active]

    def launch(self, behaviour: Lifecycle) -> None:
        """Start its process, once any earlier one has ended."""
        earlier = self.terminate(behaviour.name)
        stop = self._stop_events[behaviour.name] = asyncio.Event()
        behaviour.on_launch()
        self._tasks[behaviour.name] = self._actor.spawn(
            self._keep_running(behaviour, stop, earlier)
        )
        if self._permit_task is None or self._permit_task.done():
            self._permit_task = self._actor.spawn(self._keep_renewing_permit())
        self._renew_permit()

    def terminate(self, name: str) -> asyncio.Task[None] | None:
        """Begin to end its process. Returns the task that finishes when it has ended."""
        if name in self._stop_events:
            self._stop_events[name].set()
        return self._tasks.get(name)

    def end(self, behaviour: Lifecycle, state: State, reason: str | None = None) -> None:
        behaviour.end(state, reason)
        self.terminate(behaviour.name)
        self._renew_permit()
        self._on_change(behaviour)

    async def _keep_running(
        self, behaviour: Lifecycle, stop: asyncio.Event, earlier: asyncio.Task[None] | None
    ) -> None:
        if earlier:
            await earlier
        while not stop.is_set():
            behaviour.on_launch()
            launched_at = self._actor.now()
            failure = await self._run_once(behaviour, stop)
            if stop.is_set():
                return
            behaviour.on_exit(failure, self._actor.now() - launched_at)
            self._on_change(behaviour)
            if behaviour.state is State.FAILED:
                log.warning("behaviour %s has failed: %r", behaviour.name, behaviour.reason)
            if behaviour.state is not State.WAITING:
                return
            await self._wait_to_restart(behaviour, stop)

    async def _run_once(self, behaviour: Lifecycle, stop: asyncio.Event) -> Fail | None:
        online = behaviour.has(Permission.NETWORK)
        try:
            return await self._host.run_behaviour(behaviour.name, stop, online=online)
        except BackendError as error:
            return Fail(cause=Ending.CRASHED, reason=error.message[:MAX_REASON_LENGTH])

    async def _wait_to_restart(self, behaviour: Lifecycle, stop: asyncio.Event) -> None:
        ended_at = self._actor.now()
        while not stop.is_set():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), _POLL_S)
            now = self._actor.now()
            if behaviour.may_restart(now - ended_at, now - max(self._free_since, ended_at)):
                return

    async def _keep_renewing_permit(self) -> None:
        while self.active():
            await asyncio.sleep(RENEW_S)
            for each in self.active():
                if each.flock_run and self._actor.now() - each.flock_asked_at > FLOCK_LEASE_S:
                    self.end(each, State.STOPPED, "flockd stopped asking for it")
            self._renew_permit()

    def _renew_permit(self) -> None:
        # Checked at every renewal, as a flock's run can arrive with a start time before the stop.
        stop = self._last_stop
        for each in self.active():
            if stop and stop.t_ns > each.started_ns and each.state.is_active:
                self.end(each, State.SUSPENDED, f"stopped by {stop.by}")
        names = tuple(each.name for each in self.active())
        permit = Permit(names=names, stop_ns=stop.t_ns if stop else None)
        self._actor.request(behaviour_permit.PERMIT, permit, self._on_conditions)

    def _on_conditions(self, answer: Conditions | RpcError) -> None:
        if isinstance(answer, RpcError) or not answer.free:
            self._free_since = math.inf
        else:
            self._free_since = min(self._free_since, self._actor.now())
        if not isinstance(answer, RpcError) and answer.stop != self._last_stop:
            self._last_stop = answer.stop
            self._renew_permit()
