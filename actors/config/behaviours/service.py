"""Answers the `behaviour.*` calls. A stop or a suspension never waits for the disk."""

import asyncio
import contextlib
import logging
import time
from functools import partial
from typing import Any

from actors.config import system_queries
from actors.config.backends import BackendError, HostBackend
from actors.config.behaviours.lifecycle import Lifecycle
from actors.config.behaviours.record_editor import RecordEditor
from actors.config.behaviours.runner import BehaviourRunner
from actors.config.behaviours.store import BehaviourStore
from actors.runtime.asyncio_actor import AsyncioActor
from ducklib.files import read_record
from ducklib.runtime_file import RuntimeFile
from protocols import behaviour as api
from protocols.behaviour import Behaviour, Permission, Refusal, State
from protocols.behaviour_records import StatusesRecord, StatusRecord
from protocols.errors import Code, RpcError
from protocols.file_parsing import DocumentError
from protocols.net import Removed
from protocols.services import CONFIGD
from protocols.session import Peer
from protocols.system import Logs

STOP_TIMEOUT_S = 4.0
_READY_WAIT_S = 5.0
_READY_POLL_S = 0.02

log = logging.getLogger(__name__)


class BehaviourService:
    def __init__(self, actor: AsyncioActor[Any], host: HostBackend) -> None:
        layout = actor.launch.layout
        self._actor = actor
        self._host = host
        self._store = BehaviourStore(layout)
        self._statuses = RuntimeFile(layout.runtime(CONFIGD.name) / "behaviours.json", 0o600)
        self._records = RecordEditor(actor, self._store)
        self._edit_lock = asyncio.Lock()
        self._waiting_denials: list[api.SetPermission] = []
        self._behaviours: dict[str, Lifecycle] = {}
        self._last_run_ids: dict[str, str] = {}
        self._runner = BehaviourRunner(actor, host, self._behaviours, self._on_change)
        self._load()

    def statuses(self) -> api.Behaviours:
        names = sorted(self._behaviours)
        return api.Behaviours(behaviours=tuple(self._behaviours[name].status() for name in names))

    async def add(self, add: api.Add) -> Behaviour:
        async with self._edit_lock:
            if add.name not in self._behaviours and len(self._behaviours) >= api.MAX_BEHAVIOURS:
                message = f"a robot keeps at most {api.MAX_BEHAVIOURS} behaviours: remove one"
                raise RpcError(Code.PREFLIGHT_FAILED, message, Refusal.TOO_MANY)
            behaviour = self._behaviours.get(add.name) or Lifecycle(add.name, None)
            await self._records.install(behaviour, add)
            self._behaviours[add.name] = behaviour
            if behaviour.state is State.FAILED:
                self._runner.end(behaviour, State.STOPPED)
            self._restart_if_active(behaviour)
        return behaviour.status()

    async def remove(self, remove: api.Remove) -> Removed:
        async with self._edit_lock:
            if behaviour := self._behaviours.get(remove.name):
                self._runner.end(behaviour, State.STOPPED)
                await self._records.delete(behaviour)
                del self._behaviours[remove.name]
                await self._end_process(behaviour)
            if remove.with_state:
                await self._host.erase_behaviour_state(remove.name)
        return Removed(removed=behaviour is not None)

    def start(self, name: str) -> Behaviour:
        behaviour = self._find_undamaged(name)
        if not behaviour.state.is_active:
            self._start(behaviour, time.monotonic_ns())
            self._set_suspended(behaviour, None)
        elif behaviour.flock_run is None:
            # This start overrides any earlier stop that robotd has yet to report.
            behaviour.started_ns = time.monotonic_ns()
            self._save_statuses()
        return behaviour.status()

    async def stop(self, name: str) -> Behaviour:
        behaviour = self._find(name)
        if behaviour.state is not State.SUSPENDED:
            await self._end_process(behaviour)
        return behaviour.status()

    async def set_enabled(self, asked: api.SetEnabled) -> Behaviour:
        async with self._edit_lock:
            behaviour = self._find_undamaged(asked.name)
            await self._records.edit(behaviour, enabled=asked.enabled)
        return behaviour.status()

    async def set_permission(self, asked: api.SetPermission) -> Behaviour:
        """Taking a permission away acts at once, even if the disk has stalled or refuses."""
        if asked.granted:
            async with self._edit_lock:
                behaviour = self._find_undamaged(asked.name)
                await self._grant(behaviour, asked.permission)
            return behaviour.status()
        behaviour = self._find_undamaged(asked.name)
        saving = self._deny(behaviour, asked.permission)
        self._waiting_denials.append(asked)
        try:
            async with self._edit_lock:
                if saving:
                    await saving
        finally:
            self._waiting_denials.remove(asked)
        return behaviour.status()

    async def logs(self, query: api.LogQuery) -> Logs:
        self._find(query.name)
        read_last_lines = partial(self._host.behaviour_log, query.name)
        return await system_queries.read_log(query.name, query.lines, read_last_lines)

    def run_in_flock(self, run: api.FlockStart) -> Behaviour:
        behaviour = self._find_undamaged(run.name)
        if behaviour.run_id != run.run_id:
            self._check_flock_may_start(behaviour, run)
            self._start(behaviour, run.began_ns, run)
            self._last_run_ids[run.name] = run.run_id
        elif behaviour.flock_run and behaviour.flock_run.at_ns is None:
            behaviour.flock_run = run
        behaviour.flock_asked_at = self._actor.now()
        return behaviour.status()

    def stop_in_flock(self, run: api.FlockRun) -> Behaviour:
        behaviour = self._find(run.name)
        if behaviour.flock_run and behaviour.run_id == run.run_id:
            self._runner.end(behaviour, State.STOPPED, "the flock's run has ended")
        return behaviour.status()

    async def begin(self, caller: Peer) -> api.Launch:
        """Tell a new process what to run. In a flock's run, first wait for the start time.

        An answer with no program means that there is nothing to run yet.
        """
        behaviour = self._find_caller(caller)
        if behaviour.flock_run:
            behaviour.state = State.READY
        deadline = self._actor.now() + _READY_WAIT_S
        while (run := behaviour.flock_run) and run.at_ns is None and self._actor.now() < deadline:
            await asyncio.sleep(_READY_POLL_S)
        if not (behaviour.record and behaviour.state.is_active) or (run and run.at_ns is None):
            return api.Launch()
        behaviour.state = State.RUNNING
        flock_details = run.model_dump(include={"index", "count", "at_ns"}) if run else {}
        return api.Launch(program=behaviour.record.program, **flock_details)

    def fail(self, caller: Peer, failure: api.Fail) -> None:
        self._find_caller(caller).failure = failure

    def set_result(self, caller: Peer, asked: api.SetResult) -> None:
        self._find_caller(caller).result = asked.result

    async def _grant(self, behaviour: Lifecycle, permission: Permission) -> None:
        if behaviour.has(permission):
            return
        held = {permission, *behaviour.status().permissions}
        await self._records.edit(behaviour, permissions=tuple(sorted(each.value for each in held)))
        # A denial that came while this grant waited for the disk is newer, so it stands.
        denied = [each.permission for each in self._waiting_denials if each.name == behaviour.name]
        saves = [self._deny(behaviour, each) for each in denied]
        self._on_permission_change(behaviour, permission)
        await asyncio.gather(*filter(None, saves))

    def _deny(self, behaviour: Lifecycle, permission: Permission) -> asyncio.Task[None] | None:
        """Returns the task that saves the change, if there is one."""
        if not behaviour.has(permission):
            return None
        kept = tuple(each.value for each in behaviour.status().permissions if each != permission)
        saving = self._records.edit_now(behaviour, permissions=kept)
        self._on_permission_change(behaviour, permission)
        return saving

    def _on_permission_change(self, behaviour: Lifecycle, permission: Permission) -> None:
        if permission is Permission.NETWORK or behaviour.flock_run:
            self._restart_if_active(behaviour)
        self._save_statuses()

    def _load(self) -> None:
        """After a boot, start what is enabled. After a restart, start what was running."""
        try:
            saved = read_record(StatusesRecord, self._statuses.path)
        except DocumentError as error:
            log.error("starting no behaviour: %s", error)
            saved = StatusesRecord()
        statuses = {each.status.name: each for each in saved.behaviours} if saved else {}
        for name, record in self._store.load().items():
            if isinstance(record, DocumentError):
                reason = f"{record}: add it again"
                self._behaviours[name] = Lifecycle(name, None, State.FAILED, reason=reason)
                continue
            behaviour = self._behaviours[name] = Lifecycle(name, record)
            if name in statuses:
                self._restore(behaviour, statuses[name])
            elif record.suspended:
                behaviour.end(State.SUSPENDED, record.suspended)
            elif record.enabled and saved is None and self._has_room():
                behaviour.start(started_ns=0)
        self._save_statuses()
        if self._behaviours:
            self._actor.spawn(self._resume())

    def _restore(self, behaviour: Lifecycle, saved: StatusRecord) -> None:
        """The disk may not have taken a denial or a suspension before the restart."""
        behaviour.restore(saved)
        held = behaviour.status().permissions
        kept = tuple(each.value for each in held if each in saved.status.permissions)
        if kept != held:
            self._records.edit_now(behaviour, permissions=kept)
        if behaviour.state is State.SUSPENDED:
            self._set_suspended(behaviour, behaviour.reason)

    async def _resume(self) -> None:
        wanted = self._runner.active()
        with contextlib.suppress(BackendError):  # Without a permit, a leftover cannot move.
            await self._host.stop_behaviours()
        for behaviour in wanted:
            if behaviour.state.is_active:
                self._runner.launch(behaviour)

    def _has_room(self) -> bool:
        return len(self._runner.active()) < api.MAX_ACTIVE

    def _start(
        self, behaviour: Lifecycle, started_ns: int, run: api.FlockStart | None = None
    ) -> None:
        if not self._has_room():
            message = f"at most {api.MAX_ACTIVE} behaviours run at once: stop one"
            raise RpcError(Code.BUSY, message, Refusal.TOO_MANY)
        behaviour.start(started_ns, run)
        self._runner.launch(behaviour)
        self._save_statuses()

    def _restart_if_active(self, behaviour: Lifecycle) -> None:
        if behaviour.flock_run:
            self._runner.end(behaviour, State.STOPPED, "its owner changed it during the run")
        elif behaviour.state.is_active:
            self._runner.launch(behaviour)

    async def _end_process(self, behaviour: Lifecycle) -> None:
        self._runner.end(behaviour, State.STOPPED)
        if ending := self._runner.terminate(behaviour.name):
            await asyncio.wait([ending], timeout=STOP_TIMEOUT_S)

    def _check_flock_may_start(self, behaviour: Lifecycle, run: api.FlockStart) -> None:
        if not behaviour.has(Permission.FLOCK):
            advice = f'its owner must run "robotctl behaviour allow {run.name} flock"'
            message = f"{run.name} is not open to the flock: {advice}"
            raise RpcError(Code.PERMISSION_DENIED, message, Refusal.NOT_OPEN_TO_FLOCK)
        if self._last_run_ids.get(run.name) == run.run_id:
            raise RpcError(Code.BUSY, f"{run.name} has left this run", Refusal.RUN_ENDED)
        if behaviour.state.is_active:
            raise RpcError(Code.BUSY, f"{run.name} is already running", Refusal.ALREADY_RUNNING)

    def _find(self, name: str) -> Lifecycle:
        if name not in self._behaviours:
            message = f'there is no behaviour {name}: see "robotctl behaviour list"'
            raise RpcError(Code.NOT_INSTALLED, message, Refusal.UNKNOWN_BEHAVIOUR)
        return self._behaviours[name]

    def _find_undamaged(self, name: str) -> Lifecycle:
        behaviour = self._find(name)
        if behaviour.record is None:
            message = f"the record of {name} is damaged: add it again"
            raise RpcError(Code.PREFLIGHT_FAILED, message, Refusal.BAD_PROGRAM)
        return behaviour

    def _find_caller(self, caller: Peer) -> Lifecycle:
        behaviour = self._behaviours.get(caller.behaviour or "")
        if behaviour is None or not behaviour.state.is_active:
            raise RpcError(Code.PERMISSION_DENIED, "only a running behaviour may call this")
        return behaviour

    def _on_change(self, behaviour: Lifecycle) -> None:
        if behaviour.state is State.SUSPENDED:
            self._set_suspended(behaviour, behaviour.reason)
        self._save_statuses()

    def _set_suspended(self, behaviour: Lifecycle, reason: str | None) -> None:
        if behaviour.record and behaviour.record.suspended != reason:
            self._records.edit_now(behaviour, suspended=reason)

    def _save_statuses(self) -> None:
        statuses = (
            StatusRecord(status=each.status(), started_ns=each.started_ns)
            for each in self._behaviours.values()
        )
        self._statuses.write(StatusesRecord(behaviours=tuple(statuses)))
