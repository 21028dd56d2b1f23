"""Plots a replay with matplotlib: each signal against time, as recorded and as replayed."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from actors.body.joints import JOINTS
from actors.robot.blackbox.replay import ReplayStep

_KNEE = [joint.name for joint in JOINTS].index("left_knee")
_LARGEST_PLOTTED = 1e6

Signal = Callable[[Any], float | None]


class _Panel(NamedTuple):
    title: str
    measured: Signal | None = None
    """`measured` is called with a BusSample. `requested` and `decided` get a Decision."""
    requested: Signal | None = None
    decided: Signal | None = None


_PANELS = (
    _Panel("tilt (degrees)", lambda s: math.degrees(math.acos(min(max(-s.gravity[2], -1), 1)))),
    _Panel("vx (m/s)", None, lambda d: d.requested[0], lambda d: d.command.twist[0]),
    _Panel("vyaw (rad/s)", None, lambda d: d.requested[2], lambda d: d.command.twist[2]),
    _Panel(
        "left knee (rad)",
        measured=lambda s: s.positions[_KNEE],
        decided=lambda d: d.drive and d.drive.targets[_KNEE],
    ),
    _Panel("gain", decided=lambda d: d.drive and d.drive.gain),
    _Panel("highest current (mA)", lambda s: max(s.currents_ma)),
)


def draw(steps: Sequence[ReplayStep], title: str) -> Figure:
    """The figure is made without pyplot, so it needs no display."""
    times = [step.recorded.at - steps[0].recorded.at for step in steps]
    samples = [step.recorded.sample for step in steps]
    recorded = [step.recorded.decision for step in steps]
    replayed = [step.replayed for step in steps]
    figure = Figure(figsize=(14, 12), layout="constrained")
    figure.suptitle(title, parse_math=False)
    activity, limits, *rows = figure.subplots(len(_PANELS) + 2, sharex=True)
    _draw_labels(activity, "activity", times, [d.activity if d else "" for d in recorded])
    _draw_labels(limits, "limits", times, [" ".join(d.limits) if d else "" for d in recorded])
    for axes, panel in zip(rows, _PANELS, strict=True):
        # The recorded trace is drawn last, so that the replayed one shows only where it differs.
        for signal, sources, label, colour in (
            (panel.measured, samples, "measured", "grey"),
            (panel.requested, recorded, "requested", "grey"),
            (panel.decided, replayed, "replayed", "tab:orange"),
            (panel.decided, recorded, "recorded", "tab:blue"),
        ):
            if signal:
                values = [_plottable(source and signal(source)) for source in sources]
                axes.plot(times, values, color=colour, label=label)
        axes.set_ylabel(panel.title)
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    rows[-1].set_xlabel("seconds")
    if first := next((step.recorded for step in steps if step.differences), None):
        activity.set_title(f"tick {first.number} is the first to differ", color="tab:red")
        for axes in figure.axes:
            axes.axvline(first.at - steps[0].recorded.at, color="tab:red")
    return figure


def _draw_labels(axes: Any, title: str, times: list[float], labels: list[str]) -> None:
    """One row for each distinct label, with a mark at each tick that has it."""
    axes.set_ylabel(title)
    # matplotlib would parse text between "$" signs as a formula.
    shown = [label[:40].replace("$", "") for label in labels if label]
    axes.plot(list(itertools.compress(times, labels)), shown, "|")
    axes.margins(y=0.1)


def _plottable(value: Any) -> float:
    """NaN, which leaves a gap in the line, for a missing or absurd value."""
    return float(value) if value is not None and abs(value) < _LARGEST_PLOTTED else math.nan
