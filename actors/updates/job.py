"""The worker that runs one job of the update engine. It may block, and it exits afterwards."""

import os
from functools import partial

from actors.runtime.actor import Actor
from actors.runtime.class_loader import resolve
from actors.runtime.dispatch import handles
from actors.updates.messages import ClientCall, JobProgress, JobRequest, Recover, ScheduledCheck
from actors.updates.settings import LoadedSettings
from protocols import update
from protocols.base_models import Empty
from protocols.errors import RpcError
from updater.component import InstalledComponent
from updater.file_operations import Disk
from updater.injected_dependencies import Environment
from updater.robotd_client import RobotSocket

FALLBACK_VARIABLE = "DUCK_FALLBACK"
"""Set by the `robot-guard` launcher if it had to start updaterd from a fallback release."""


class JobActor(Actor[LoadedSettings]):
    late_imports = ("filelock", "semver", "updater.engine", "updater.systemd")

    @handles(ClientCall)
    @handles(ScheduledCheck)
    @handles(Recover)
    def _on_request(self, request: JobRequest) -> None:
        try:
            outcome = self._run(request)
        except RpcError as error:
            # Send a plain RpcError: unpickling a subclass would import its module in the receiver.
            outcome = RpcError(error.code, error.message)
        self.reply(request, outcome)

    def _report(self, request: JobRequest, progress: update.Progress) -> None:
        self.heartbeat()
        self.tell(request.reply_role, JobProgress(progress))

    def _run(self, request: JobRequest) -> object:
        from updater.engine import Engine

        settings = self.settings.file
        layout = self.launch.layout
        env = Environment(
            robotd=RobotSocket(layout.resolve(settings.robot_socket)),
            services=resolve(settings.service_manager)(layout),
            on_progress=partial(self._report, request),
            github_token=os.environ.get("GITHUB_TOKEN", "").strip() or None,
        )
        engine = Engine(InstalledComponent(request.component, settings, layout, Disk()), env)
        # `nice` lowers both CPU and I/O priority. The release's hooks and self-tests inherit both.
        os.nice(settings.job_nice)
        match request:
            case Recover(starting=starting):
                fell_back = starting and bool(os.environ.get(FALLBACK_VARIABLE))
                engine.recover(starting=starting, fell_back=fell_back)
            case ClientCall(params=update.Apply(target=target, options=options)):
                return engine.apply(target, options, request.requested_by)
            case ClientCall(params=update.Select(version=version)):
                return engine.switch(version, request.requested_by)
            case ClientCall(params=update.Pin(version=version)):
                engine.pin(version)
            case ClientCall(method=update.ROLLBACK.name):
                return engine.switch("rollback", request.requested_by, request.leaving)
            case ClientCall(method=update.RESET_TO_GOLDEN.name):
                return engine.switch("golden", request.requested_by)
            case ClientCall(method=update.CHECK.name):
                return engine.check()
            case ScheduledCheck():
                engine.on_schedule()
        return Empty()
