"""Shows an update's progress on stderr: a line for each phase, and on a terminal a bar too."""

import contextlib
import sys
from collections.abc import Callable, Iterator

import rich.console
import rich.progress

from protocols.update import Phase, Progress
from robotctl.cli.output import note


@contextlib.contextmanager
def progress_display() -> Iterator[Callable[[Progress], None]]:
    """Yields the function to call with each progress event."""
    bar = rich.progress.Progress(
        rich.progress.TextColumn("{task.description}"),
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(),
        rich.progress.TimeElapsedColumn(),
        console=rich.console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    task = bar.add_task("", visible=False)
    shown_step = None

    def show(progress: Progress) -> None:
        nonlocal task, shown_step
        if (progress.component, progress.phase) != shown_step or progress.detail:
            shown_step = (progress.component, progress.phase)
            phase = progress.phase.replace("_", " ")
            detail = f" ({progress.detail})" if progress.detail else ""
            note(f"{progress.component}: {phase}{detail}")
            bar.remove_task(task)
            task = bar.add_task(phase, total=None, visible=progress.phase != Phase.IDLE)
        if progress.percent is not None:
            bar.update(task, total=100, completed=progress.percent)

    with bar if sys.stderr.isatty() else contextlib.nullcontext():
        yield show
