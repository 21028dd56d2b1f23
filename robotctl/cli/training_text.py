"""The table of progress that `robotctl policy train` prints."""

import time
from collections.abc import Iterable, Sequence
from statistics import fmean

from ducksim.training.checkpoint import Checkpoint
from ducksim.training.gait_trainer import RoundReport
from robotctl.cli.output import note

HEADING = "      round  minutes left  reward  speed error  turn error  falls/min  shoves, m/s"
FIRST_ROW_AFTER_ROUNDS = 5
ROUNDS_PER_ROW = 50


def print_progress(run: Checkpoint, rounds: Iterable[RoundReport]) -> None:
    """Taking a report from `rounds` trains a round, and updates `run`."""
    action = f"Continuing from round {run.rounds_done}" if run.rounds_done else "Training"
    note(f"{action}, with seed {run.seed}. After Ctrl-C, the same command continues.")
    note(HEADING)
    started = time.monotonic()
    reports = []
    for count, report in enumerate(rounds, 1):
        reports.append(report)
        is_due = run.rounds_done % ROUNDS_PER_ROW == 0 or run.rounds_done == run.rounds
        if is_due or count == FIRST_ROW_AFTER_ROUNDS:
            note(_row(run, reports, (time.monotonic() - started) / count))
            reports.clear()


def _row(run: Checkpoint, reports: Sequence[RoundReport], round_s: float) -> str:
    """`reports` are those since the last row."""
    rounds = f"{run.rounds_done}/{run.rounds}"
    minutes_left = (run.rounds - run.rounds_done) * round_s / 60
    reward = fmean(sum(report.rewards.values()) for report in reports)
    speed_error = fmean(report.twist_error[0] for report in reports)
    turn_error = fmean(report.twist_error[2] for report in reports)
    falls = fmean(report.falls_per_minute for report in reports)
    shoves = f"{run.shove_speeds.min():.2f} to {run.shove_speeds.max():.2f}"
    return (
        f"{rounds:>11}  {minutes_left:12.1f}  {reward:6.2f}  {speed_error:11.3f}  "
        f"{turn_error:10.3f}  {falls:9.1f}  {shoves}"
    )
