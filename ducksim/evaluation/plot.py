"""Plots a report with matplotlib: asked against achieved on each axis, and the shoves survived."""

import math
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ducksim.evaluation import axes
from ducksim.evaluation.report import AxisResponse, EvaluationReport


def draw(report: EvaluationReport) -> Figure:
    """The figure is made without pyplot, so it needs no display."""
    figure = Figure(figsize=(14, 9), layout="constrained")
    title = f"{report.file}, seed {report.seed}"
    if report.minutes:
        title += f". Falls in {report.minutes:g} min of random commands: {len(report.falls)}"
    figure.suptitle(title, parse_math=False)
    panels = figure.subplot_mosaic(
        [list(axes.TWIST), ["head", "pose", "shoves"]],
        per_subplot_kw={"shoves": {"projection": "polar"}},
    )
    for name in axes.TWIST:
        _draw_speeds(panels[name], report, name)
    for name, group in (("head", axes.HEAD), ("pose", axes.POSE)):
        panel = panels[name]
        for axis in group:
            scale, label = (10, "z (dm)") if axis == "z" else (1, axis)
            _draw_line(panel, [each for each in report.postures if each.axis == axis], label, scale)
        _finish(panel, name, "rad" if group is axes.HEAD else "rad or dm")
    _draw_shoves(panels["shoves"], report)
    return figure


def _draw_speeds(panel: Any, report: EvaluationReport, name: str) -> None:
    axis = axes.TWIST[name]
    asked = np.linspace(*axis.target, 200)
    allowed = np.maximum(axes.SPEED_TOLERANCE * abs(asked), axis.tolerance)
    panel.fill_between(asked, asked - allowed, asked + allowed, color="#cde8c9", label="target")
    for band in report.dead_bands:
        if band.axis == name and band.starts_at:
            panel.axvspan(0, band.starts_at, color="0.92", zorder=0, label="does not start")
    for volts in report.volts:
        own = [each for each in report.speeds if (each.axis, each.volts) == (name, volts)]
        _draw_line(panel, own, f"{volts:g} V")
    _finish(panel, name, axis.unit)


def _draw_line(panel: Any, responses: list[AxisResponse], label: str, scale: float = 1) -> None:
    asked = [scale * each.asked for each in responses]
    achieved = [math.nan if each.achieved is None else scale * each.achieved for each in responses]
    if responses:
        panel.plot(asked, achieved, ".-", label=label)
    for each, x, y in zip(responses, asked, achieved, strict=True):
        if each.failure:
            panel.plot(x, 0, "x", color="tab:red", markersize=9, label="fell or was stopped")
        elif each.clipped_to is not None:
            panel.plot(x, y, "o", color="0.4", fillstyle="none", label="clipped by robotd")


def _finish(panel: Any, title: str, unit: str) -> None:
    panel.axline((0, 0), slope=1, color="0.5", linestyle=":", linewidth=1)
    panel.set(title=title, xlabel=f"asked ({unit})", ylabel=f"achieved ({unit})")
    panel.grid(alpha=0.3)
    panel.locator_params(axis="x", nbins=6)
    handles, labels = panel.get_legend_handles_labels()
    unique = dict(zip(labels, handles, strict=True))
    panel.legend(unique.values(), unique.keys(), loc="upper left")


def _draw_shoves(panel: Any, report: EvaluationReport) -> None:
    panel.set_theta_zero_location("N")
    panel.set_thetagrids((0, 90, 180, 270), ("forward", "left", "backward", "right"))
    panel.set(title="shoves survived (%), by their direction", ylim=(-10, 105))
    panel.set_yticks((0, 50, 100))
    for number, speed in enumerate(axes.SHOVE_TARGETS):
        for walking in (False, True):
            own = [s for s in report.shoves if (s.speed_m_s, s.walking) == (speed, walking)]
            sides = sorted({each.towards_deg for each in own})
            sides += sides[:1]
            shares = [np.mean([not s.failure for s in own if s.towards_deg == d]) for d in sides]
            label = f"{speed} m/s, {'walking' if walking else 'standing'}"
            style = f"C{number}o{'--' if walking else '-'}"
            panel.plot(np.radians(sides), np.multiply(shares, 100), style, label=label)
    panel.legend(loc="upper center", bbox_to_anchor=(0.5, -0.07), ncols=2)
