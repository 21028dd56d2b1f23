"""Serves `update.*`. Queries are answered here, and slow work runs in on-demand workers.

Checks have a worker of their own. Anyone may ask for one, so they must never delay a job.
"""

import logging
import time
from functools import partial
from typing import Any

from actors.runtime.actor import SpawnError
from actors.runtime.dispatch import handles, serves
from actors.runtime.rpc_messages import Call
from actors.updates.job_queue import (
    MAX_KILLS,
    MAX_SILENCE_S,
    ROLLBACK_METHODS,
    Job,
    JobQueue,
    busy_error,
)
from actors.updates.messages import ClientCall, JobProgress, Recover, ScheduledCheck
from actors.updates.policy_handlers import PolicyHandlers
from protocols import account_and_os, robot, update
from protocols.actor_messages import Message
from protocols.base_models import Empty, NoParams
from protocols.errors import Code, RpcError, UnreachableError
from protocols.health import Health
from protocols.update import Phase, Progress
from updater.component import InstalledComponent
from updater.file_operations import Disk
from updater.history import History
from updater.status import status_of

RETRY_S = 1800.0
"""How soon a scheduled check or update is retried after one of the _TEMPORARY_ERRORS."""
HEALTH_TIMEOUT_S = 1.0
SPAWN_RETRY_S = 10.0
SILENCE_CHECK_S = 0.5
_TEMPORARY_ERRORS = (Code.NETWORK, Code.PREFLIGHT_FAILED, Code.BUSY, Code.SESSION_ACTIVE)
_FIRST_API_WITH_SESSION_ACTIVE = 50

log = logging.getLogger(__name__)


class _SpawnRetryDue(Message):
    pass


class _SilenceCheckDue(Message):
    pass


class UpdatesActor(PolicyHandlers):
    def on_start(self) -> None:
        super().on_start()
        settings = self.settings.file
        self._history = History(self.launch.layout.resolve(settings.state_dir), Disk())
        self._jobs = JobQueue()
        self._check_calls: dict[str, list[Call[Any]]] = {}
        self._silence_check_set = False
        self._last_progress: dict[str, Progress] = {}
        for name, component in settings.component.items():
            self._jobs.add(Recover(name, starting=self.restart_info is None))
            if component.source and settings.check_interval:
                self.send_after(settings.first_check, ScheduledCheck(name))
        self._start_next_job()

    @serves(update.APPLY, update.ROLLBACK, update.SELECT, update.RESET_TO_GOLDEN, update.PIN)
    def _on_job_call(self, call: Call[Any]) -> None:
        component = self._component(call.params.component)
        if call.method == update.APPLY.name and call.params.options.from_dir is None:
            self._require_valid_settings()
        must_wait = call.method in ROLLBACK_METHODS and self._jobs.running is not None
        leaving = component.release_to_leave() if must_wait else None
        request = ClientCall(component.name, call.method, call.params, str(call.caller), leaving)
        self._jobs.add(request, call)
        self._start_next_job()
        if must_wait and not self._silence_check_set:
            self._silence_check_set = True
            self.send_after(SILENCE_CHECK_S, _SilenceCheckDue())

    @serves(update.CHECK)
    def _on_check(self, call: Call[update.Component]) -> None:
        """Calls that arrive during a check share its result."""
        name = self._component(call.params.component).name
        self._require_valid_settings()
        if name not in self._check_calls:
            request = ClientCall(name, call.method, call.params, str(call.caller))
            self.spawn_worker("check", request, partial(self._on_check_finished, name))
        self._check_calls.setdefault(name, []).append(call)

    def _on_check_finished(self, component: str, outcome: object) -> None:
        for call in self._check_calls.pop(component):
            self.answer(call, outcome)

    def _require_valid_settings(self) -> None:
        if self.settings.error:
            message = f"{self.settings.error}: mend it, and restart updaterd"
            raise RpcError(Code.PREFLIGHT_FAILED, message)

    @serves(update.STATUS)
    def _on_status(self, call: Call[NoParams]) -> None:
        def answer(health: Health | RpcError) -> None:
            names = self.settings.file.component
            self.answer(call, tuple(self._status(name, health) for name in names))

        self.request(robot.HEALTH, NoParams(), answer, HEALTH_TIMEOUT_S)

    @serves(update.LIST_INSTALLED)
    def _on_list(self, call: Call[update.Component]) -> tuple[update.Installed, ...]:
        component = self._component(call.params.component)
        return tuple(map(component.describe, component.store.installed()))

    @serves(update.LOG)
    def _on_log(self, call: Call[update.Log]) -> tuple[update.Entry, ...]:
        return tuple(self._history.entries()[: call.params.limit])

    @serves(update.SHOW)
    def _on_show(self, call: Call[update.Show]) -> update.Transcript:
        return self._history.transcript(call.params.run)

    @serves(update.SUBSCRIBE)
    def _on_subscribe(self, call: Call[NoParams]) -> None:
        self.answer(call, Empty())
        for progress in self._last_progress.values():
            self.publish(update.PROGRESS, progress, to=call.caller)

    @serves(account_and_os.ACCOUNT_STATUS)
    def _on_account_status(self, _: Call[NoParams]) -> account_and_os.SignedOut:
        return account_and_os.SignedOut()

    @serves(account_and_os.LOGIN, account_and_os.LOGOUT)
    def _on_login(self, _: Call[NoParams]) -> None:
        message = "this robot's software keeps no Hugging Face account: public policies need none"
        raise RpcError(Code.UNSUPPORTED, message)

    @serves(account_and_os.OS_STATUS, account_and_os.OS_CHECK)
    @serves(account_and_os.OS_APPLY, account_and_os.OS_SWITCH)
    def _on_os_call(self, _: Call[NoParams]) -> None:
        message = "this robot's software updates only itself, and not the operating system"
        raise RpcError(Code.UNSUPPORTED, message)

    @handles(ScheduledCheck)
    def _on_check_due(self, check: ScheduledCheck) -> None:
        self._jobs.add(check)
        self._start_next_job()

    @handles(JobProgress)
    def _on_job_progress(self, message: JobProgress) -> None:
        if job := self._jobs.running:
            job.phase = message.progress.phase
            job.silent_since = self.now()
            self._publish_progress(message.progress, job.call)
            if not isinstance(job.request, Recover) and not job.kills:
                self._refuse_waiting_rollback(busy_error())

    @handles(_SilenceCheckDue)
    def _on_silence_check_due(self, due: _SilenceCheckDue) -> None:
        job = self._jobs.running
        if not (job and self._jobs.waiting_rollback):
            self._silence_check_set = False
            return
        self.send_after(SILENCE_CHECK_S, due)
        if self.now() - job.silent_since < MAX_SILENCE_S:
            return
        if job.kills >= MAX_KILLS:
            message = "updaterd's worker cannot be ended, as when the disk has stalled: reboot"
            self._refuse_waiting_rollback(RpcError(Code.INTERNAL, message))
        job.kills += 1
        job.silent_since = self.now()
        self.kill_worker("job")

    def _refuse_waiting_rollback(self, error: RpcError) -> None:
        if call := self._jobs.take_waiting_rollback():
            self.answer(call, error)

    @handles(_SpawnRetryDue)
    def _on_spawn_retry_due(self, _: _SpawnRetryDue) -> None:
        self._spawn(self._jobs.running)

    def _start_next_job(self) -> None:
        self._spawn(self._jobs.start_next())

    def _spawn(self, job: Job | None) -> None:
        if job:
            job.silent_since = self.now()
            self.spawn_worker("job", job.request, partial(self._on_job_finished, job))

    def _on_job_finished(self, job: Job, outcome: object) -> None:
        if isinstance(outcome, SpawnError) and job.kills:  # It was killed before it began the job.
            job.kills = 0
            self._spawn(job)
            return
        if isinstance(outcome, SpawnError):
            log.error("%s: trying again in %.0f s", outcome.message, SPAWN_RETRY_S)
            self._refuse_waiting_rollback(outcome)
            self.send_after(SPAWN_RETRY_S, _SpawnRetryDue())
            return
        self._jobs.running = None
        component = job.request.component
        if isinstance(outcome, UnreachableError):
            self._jobs.recover_from(job.request)
            fate = "was silent, and was ended for a rollback" if job.kills else "died"
            message = f"the update's worker {fate}: whatever it began is being finished or undone"
            log.error("%s", message)
            outcome = RpcError(Code.INTERNAL, f'{message}; see "robotctl update log"')
        if job.phase is not Phase.IDLE:
            self._publish_progress(Progress(component=component, phase=Phase.IDLE), None)
        if job.call:
            self.answer(job.call, _as_client_expects(outcome, job.call))
        elif isinstance(outcome, RpcError):
            log.warning("%s: %s", component, outcome.message)
        if isinstance(job.request, ScheduledCheck):
            delay_s = self.settings.file.check_interval
            if isinstance(outcome, RpcError) and outcome.code in _TEMPORARY_ERRORS:
                delay_s = min(delay_s, RETRY_S)
            self.send_after(delay_s, job.request)
        self._start_next_job()

    def _publish_progress(self, progress: Progress, call: Call[Any] | None) -> None:
        self._last_progress[progress.component] = progress
        self.publish(update.PROGRESS, progress)
        if call:
            self.publish(update.PROGRESS, progress, to=call.caller)

    def _component(self, name: str) -> InstalledComponent:
        return InstalledComponent(name, self.settings.file, self.launch.layout, Disk())

    def _status(self, name: str, health: Health | RpcError) -> update.Status:
        component = self._component(name)
        extra: dict[str, object] = {"settings_error": self.settings.error}
        if component.config.health.probe == "socket":
            if isinstance(health, Health):
                extra |= health.model_dump(include={"healthy", "degraded", "reason"})
            else:
                extra["reason"] = health.message
        return status_of(component, self._jobs.phase(name), time.time()).model_copy(update=extra)


def _as_client_expects(outcome: object, call: Call[Any]) -> object:
    is_older = (call.client_api or 0) < _FIRST_API_WITH_SESSION_ACTIVE
    if is_older and isinstance(outcome, RpcError) and outcome.code == Code.SESSION_ACTIVE:
        return RpcError(Code.PREFLIGHT_FAILED, outcome.message)
    return outcome
