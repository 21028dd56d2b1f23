"""A process for one run of the engine. It may block, and its memory goes when it does."""

import os
from typing import TYPE_CHECKING

from actors.runtime.actor import Actor
from actors.runtime.backends import resolve
from actors.runtime.handlers import handles
from actors.updates.messages import (
    UPDATES_ROLE,
    Order,
    Progressed,
    Recover,
    Requested,
    Scheduled,
)
from actors.updates.settings import Loaded
from protocols import update
from protocols.errors import RpcError
from protocols.models import Empty
from updater.disk import Disk
from updater.environment import Environment
from updater.robotd_client import RobotSocket

if TYPE_CHECKING:
    from updater.engine import Engine

FALLBACK_VARIABLE = "DUCK_FALLBACK"
"""Set by the guard when it starts an updaterd that is not the live release's."""


class JobActor(Actor[Loaded]):
    late_imports = ("updater.engine", "updater.systemd")

    @handles(Requested)
    @handles(Scheduled)
    @handles(Recover)
    def _on_order(self, order: Order) -> None:
        engine = self._engine(order.component)
        # The kernel derives I/O priority from this too. Hooks and self-tests inherit both.
        os.nice(self.settings.file.job_nice)
        try:
            outcome = _carry_out(order, engine)
        except RpcError as error:
            outcome = RpcError(error.code, error.message)
        self.reply(order, outcome)

    def _engine(self, component: str) -> "Engine":
        from updater.engine import Engine

        settings, layout = self.settings.file, self.launch.layout
        around = Environment(
            robot=RobotSocket(layout.resolve(settings.robot_socket)),
            services=resolve(settings.service_manager)(layout),
            on_progress=lambda progress: self.tell(UPDATES_ROLE, Progressed(progress)),
            token=os.environ.get("GITHUB_TOKEN", "").strip() or None,
        )
        return Engine(component, settings, layout, around, Disk())


def _carry_out(order: Order, engine: "Engine") -> object:
    match order:
        case Recover(starting=starting):
            fell_back = starting and bool(os.environ.get(FALLBACK_VARIABLE))
            engine.recover(starting=starting, fell_back=fell_back)
        case Requested(params=update.Apply(target=target, options=options)):
            return engine.apply(target, options, order.by)
        case Requested(params=update.Select(version=version)):
            return engine.select(version, order.by)
        case Requested(params=update.Pin(version=version)):
            engine.pin(version)
        case Requested(method=update.ROLLBACK.name):
            return engine.rollback(order.by)
        case Requested(method=update.RESET_TO_GOLDEN.name):
            return engine.reset_to_golden(order.by)
        case Requested(method=update.CHECK.name):
            return engine.check()
        case Scheduled():
            engine.on_schedule()
    return Empty()
