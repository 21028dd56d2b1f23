"""An update's progress, on stderr: a bar on a terminal, and a line for each phase elsewhere."""

import sys
from typing import Self

import rich.console
import rich.progress

from protocols.update import Phase, Progress
from robotctl.cli.output import note


class ProgressDisplay:
    def __init__(self) -> None:
        self._step: tuple[str, Phase] | None = None
        self._bar = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}"),
            rich.progress.BarColumn(),
            rich.progress.TaskProgressColumn(),
            rich.progress.TimeElapsedColumn(),
            console=rich.console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("", visible=False)

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def show(self, progress: Progress) -> None:
        if (step := (progress.component, progress.phase)) != self._step or progress.detail:
            self._step, words = step, progress.phase.replace("_", " ")
            note(
                f"{progress.component}: {words}" + (f" ({progress.detail})" * bool(progress.detail))
            )
            self._bar.remove_task(self._task)
            self._task = self._bar.add_task(words, total=None, visible=progress.phase != Phase.IDLE)
        if progress.percent is not None:
            self._bar.update(self._task, total=100, completed=progress.percent)
