"""The table of progress that `robotctl policy train` prints."""

from collections.abc import Sequence
from statistics import fmean

from ducksim.training.checkpoint import Checkpoint
from ducksim.training.gait_trainer import RoundReport

HEADING = "      round  minutes left  reward  speed error  turn error  falls/min  shoves, m/s"


def progress_row(run: Checkpoint, reports: Sequence[RoundReport], round_s: float) -> str:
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
