"""`robotctl policy`: gets and chooses policies, and trains and measures a gait."""

import contextlib
import os
import shlex
import sys
import time
from collections.abc import Callable, Iterator
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from robotctl.cli import policy_choice_commands, policy_hub_commands
from robotctl.cli.exit_codes import CommandError, Exit
from robotctl.cli.output import Json, note, show
from robotctl.cli.simulator_check import require_simulator
from robotctl.commands import robot

app = typer.Typer(help="Install and choose policies and skills, or train and measure a gait.")
app.command("list")(robot.policies)
app.add_typer(policy_hub_commands.app)
app.add_typer(policy_choice_commands.app)

_DEFAULT_VOLTS = (6.8, 7.4, 7.9)
_PLOT_SUFFIXES = (".png", ".svg", ".pdf")


class EvaluationPart(StrEnum):
    SPEEDS = "speeds"
    DEAD_BAND = "dead-band"
    POSTURES = "postures"
    STILLNESS = "stillness"
    RANDOM = "random"
    SHOVES = "shoves"


@app.command("eval")
def evaluate_gait(
    file: Annotated[Path, typer.Argument(dir_okay=False, help="A gait's ONNX file.")],
    volts: Annotated[
        list[float] | None,
        Option(metavar="V", min=6.7, max=7.9, help="Repeatable. The default is 6.8, 7.4 and 7.9."),
    ] = None,
    seed: Annotated[int, Option(metavar="S", help="Seeds floors, noise and commands.")] = 0,
    minutes: Annotated[
        float, Option(metavar="N", min=0.05, max=6000, help="How long to give random commands.")
    ] = 4,
    shoves: Annotated[
        int, Option(metavar="N", min=1, help="Shoves at each speed, standing and again walking.")
    ] = 24,
    only: Annotated[
        list[EvaluationPart] | None, Option(help="Measure only this. Repeatable.")
    ] = None,
    jobs: Annotated[
        int | None,
        Option(metavar="N", min=1, max=256, help="Processes. The default is one for each core."),
    ] = None,
    plot: Annotated[
        Path | None, Option(dir_okay=False, metavar="FILE", help="Draw it: .png, .svg or .pdf.")
    ] = None,
    write_envelope: Annotated[
        bool, Option("--write-envelope", help="Measure an envelope, and put it in the manifest.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Measure a gait's speeds, dead band, falls and shoves survived, through the real robotd."""
    require_simulator()
    if plot and not (plot.suffix.lower() in _PLOT_SUFFIXES and plot.parent.is_dir()):
        message = "name a .png, .svg or .pdf file, in a folder that exists"
        raise typer.BadParameter(message, param_hint="--plot")
    if write_envelope and only:
        raise CommandError("--write-envelope needs every measurement: leave out --only", Exit.USAGE)

    from ducksim.evaluation import envelope
    from ducksim.evaluation.evaluate import EvaluationPlan, evaluate
    from ducksim.evaluation.gait_file import EvaluationError
    from robotctl.cli.evaluation_text import describe

    voltages = tuple(sorted(set(volts or _DEFAULT_VOLTS)))
    plan = EvaluationPlan(
        only or list(EvaluationPart), voltages, seed, minutes, shoves, write_envelope
    )
    try:
        if write_envelope:
            envelope.check_writable(file)
        with _progress_bar() as on_progress:
            report = evaluate(file, plan, jobs or _cores(), on_progress)
        show(report, as_json, describe(report))
        if plot:
            from ducksim.evaluation.plot import draw

            draw(report).savefig(plot)
            note(f"drew {plot}")
        if write_envelope:
            note(f"wrote the envelope to {envelope.write(file, envelope.checked(report))}")
    except EvaluationError as error:
        raise CommandError(str(error)) from None


@app.command("train")
def train_gait(
    folder: Annotated[
        Path, typer.Argument(file_okay=False, help="A new folder, or one with a run to continue.")
    ],
    seed: Annotated[
        int | None, Option(metavar="S", min=0, max=2**32, help="The default is 0.")
    ] = None,
    rounds: Annotated[
        int | None, Option(metavar="N", min=1, max=10**6, help="More rounds give a better gait.")
    ] = None,
    jobs: Annotated[
        int | None,
        Option(metavar="N", min=1, max=256, help="Threads. The default is one for each core."),
    ] = None,
) -> None:
    """Train a gait from scratch on this computer's CPU, and write its ONNX file and manifest."""
    require_simulator()
    if not (find_spec("onnx") and find_spec("threadpoolctl")):
        raise CommandError("training needs the train extra: pip install 'ducktroupe[train]'")

    from ducksim.policies.policy_set import GAIT_NAME
    from ducksim.training.checkpoint import TrainingError
    from ducksim.training.run import finish, locked, open_run, train
    from robotctl.cli.training_text import print_progress

    started = time.monotonic()
    threads = jobs or _cores()
    try:
        run = open_run(folder, seed, rounds)
        with locked(folder):
            print_progress(run, train(folder, run, threads))
            note("Calibrating the forward speed.")
            finish(folder, run, threads)
    except TrainingError as error:
        raise CommandError(str(error)) from None
    gait = shlex.quote(str(folder / GAIT_NAME))
    note(f"Done in {(time.monotonic() - started) / 60:.1f} min. Next: robotctl policy eval {gait}")


def _cores() -> int:
    return len(os.sched_getaffinity(0))


@contextlib.contextmanager
def _progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Yields a function that takes a title, the work done and the total. A pipe gets no bar."""
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task("starting", total=None)

    def update(title: str, done: int, total: int) -> None:
        (bar.update if done else bar.reset)(task, description=title, completed=done, total=total)

    with bar if sys.stderr.isatty() else contextlib.nullcontext():
        yield update
