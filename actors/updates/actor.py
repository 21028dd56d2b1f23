"""Answers every `update.*` call: reads by itself, and anything slow through a job."""

import logging
from functools import partial
from typing import Any

from actors.runtime.actor import Actor
from actors.runtime.handlers import handles, serves
from actors.runtime.rpc_messages import Call
from actors.updates.job_queue import Job, JobQueue
from actors.updates.messages import (
    JOB_ROLE,
    Progressed,
    Recover,
    Requested,
    Scheduled,
)
from actors.updates.settings import Loaded
from protocols import robot, update
from protocols.errors import Code, RpcError, UnreachableError
from protocols.health import Health
from protocols.messages import Message
from protocols.models import Empty, NoParams
from protocols.update import Phase, Progress
from updater.component import InstalledComponent
from updater.disk import Disk
from updater.history import History

RETRY_S = 1800.0
"""How soon a scheduled check or update is tried again after a bad network or a busy robot."""
HEALTH_TIMEOUT_S = 1.0

log = logging.getLogger(__name__)


class _CheckDue(Message):
    component: str


class UpdatesActor(Actor[Loaded]):
    def on_start(self) -> None:
        settings, layout = self.settings.file, self.launch.layout
        self._history = History(layout.resolve(settings.state_dir), Disk())
        self._agenda = JobQueue()
        self._last_progress: dict[str, Progress] = {}
        for name, component in settings.component.items():
            self._agenda.add(Recover(name, starting=self.restart_info is None))
            if component.source and settings.check_interval:
                self.send_after(settings.first_check, _CheckDue(name))
        self._proceed()

    @serves(update.APPLY, update.ROLLBACK, update.SELECT, update.RESET_TO_GOLDEN)
    @serves(update.CHECK, update.PIN)
    def _on_job_call(self, call: Call[Any]) -> None:
        ledger = self._ledger(call.params.component)
        fetches = call.method == update.CHECK.name or (
            call.method == update.APPLY.name and call.params.options.from_dir is None
        )
        if fetches and self.settings.error:
            message = f"{self.settings.error}: mend it, and restart updaterd"
            raise RpcError(Code.PREFLIGHT_FAILED, message)
        self._agenda.add(Requested(ledger.name, call.method, call.params, str(call.caller)), call)
        self._proceed()

    @serves(update.STATUS)
    def _on_status(self, call: Call[NoParams]) -> None:
        def answer(health: Health | RpcError) -> None:
            names = self.settings.file.component
            self.answer(call, tuple(self._status(name, health) for name in names))

        self.request(robot.HEALTH, NoParams(), answer, HEALTH_TIMEOUT_S)

    @serves(update.LIST_INSTALLED)
    def _on_list(self, call: Call[update.Component]) -> tuple[update.Installed, ...]:
        return self._ledger(call.params.component).installed()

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

    @handles(_CheckDue)
    def _on_check_due(self, due: _CheckDue) -> None:
        self._agenda.add(Scheduled(due.component))
        self._proceed()

    @handles(Progressed)
    def _on_progressed(self, news: Progressed) -> None:
        if job := self._agenda.running:
            job.phase = news.progress.phase
            self._announce(news.progress, job.call)

    def _on_finished(self, job: Job, outcome: object) -> None:
        self._agenda.running = None
        if isinstance(outcome, UnreachableError):
            self._agenda.recover_from(job.order)
            message = "the update's worker died: whatever it began is being finished or undone"
            log.error("%s", message)
            outcome = RpcError(Code.INTERNAL, f'{message}; see "robotctl update log"')
        self._conclude(job, outcome)
        self._proceed()

    def _conclude(self, job: Job, outcome: object) -> None:
        component = job.order.component
        if job.phase is not Phase.IDLE:
            self._announce(Progress(component=component, phase=Phase.IDLE), None)
        if job.call:
            self.answer(job.call, outcome)
        elif isinstance(outcome, RpcError):
            log.warning("%s: %s", component, outcome.message)
        if isinstance(job.order, Scheduled):
            interval_s = self.settings.file.check_interval
            passing = (Code.NETWORK, Code.PREFLIGHT_FAILED, Code.BUSY)
            soon = isinstance(outcome, RpcError) and outcome.code in passing
            self.send_after(min(interval_s, RETRY_S) if soon else interval_s, _CheckDue(component))

    def _proceed(self) -> None:
        if self._agenda.needs_worker:
            job = self._agenda.start_next()
            self.spawn_worker(JOB_ROLE, job.order, partial(self._on_finished, job))

    def _announce(self, progress: Progress, call: Call[Any] | None) -> None:
        self._last_progress[progress.component] = progress
        self.publish(update.PROGRESS, progress)
        if call:
            self.publish(update.PROGRESS, progress, to=call.caller)

    def _ledger(self, component: str) -> InstalledComponent:
        return InstalledComponent(component, self.settings.file, self.launch.layout, Disk())

    def _status(self, component: str, health: Health | RpcError) -> update.Status:
        ledger = self._ledger(component)
        known: dict[str, object] = {"settings_error": self.settings.error}
        if ledger.config.health.probe == "socket":
            if isinstance(health, Health):
                known |= health.model_dump(include={"healthy", "degraded", "reason"})
            else:
                known["reason"] = health.message
        return ledger.status(self._agenda.phase(component)).model_copy(update=known)
