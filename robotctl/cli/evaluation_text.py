"""Formats the report of `robotctl policy eval` as tables."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from ducksim.evaluation import axes
from ducksim.evaluation.report import AxisResponse, EvaluationReport, ShoveResult, TrialResult
from ducksim.evaluation.trial_duck import FELL, FRICTION
from protocols.policy_manifest import SafeRange
from robotctl.cli.output import columns

_FALLS_SHOWN = 5


def describe(report: EvaluationReport) -> Iterator[str]:
    volts = ", ".join(f"{each:g}" for each in report.volts)
    yield f"{report.file}: seed {report.seed}, {volts} V, friction {FRICTION[0]} to {FRICTION[1]}"
    if report.envelope_share is not None:
        yield "Speeds, dead band, head and pose were measured with no envelope."
    elif report.envelope:
        yield f"The manifest's envelope is in force: {_envelope(report.envelope)}"
    else:
        yield "It has no envelope, so only robotd's own limits apply."
    for title, results, section in (
        ("Speeds, from rest (! misses the tolerance)", report.speeds, _speeds),
        ("Dead band", report.dead_bands, _dead_bands),
        ("Head and pose: asked -> achieved (! is not followed)", report.postures, _postures),
        ("At a zero command", report.stillness, _stillness),
        ("Falls under random commands", report.falls, _falls),
        (f"Shoves survived (walking is vx {report.walking_vx:g} m/s)", report.shoves, _shoves),
    ):
        if results:
            yield from ("", title, *(f"  {line}" for line in section(report)))
    if summary := columns([*_summary(report), *_remarks(report)]):
        yield from ("", "Summary", *(f"  {line}" for line in summary))


def _speeds(report: EvaluationReport) -> list[str]:
    rows = [["", "asked", *(f"at {each:g} V" for each in report.volts), "worst drift", ""]]
    for (axis, asked), group in groupby(report.speeds, lambda each: (each.axis, each.asked)):
        tries = list(group)
        twists = [each.twist for each in tries if each.twist]
        drift = [
            f"{other} {max(values, key=abs):+.3f}"
            for other, values in zip(axes.TWIST, zip(*twists, strict=True), strict=False)
            if other != axis
        ]
        clipped_to = tries[0].clipped_to
        notes = [] if tries[0].in_target else ["beyond the target"]
        notes += [] if clipped_to is None else [f"robotd clipped it to {clipped_to:g}"]
        command = f"{asked:+.2f} {axes.TWIST[axis].unit}"
        rows.append([axis, command, *map(_speed, tries), " ".join(drift), "; ".join(notes)])
    return columns(rows)


def _speed(each: AxisResponse) -> str:
    if each.achieved is None:
        return f"{each.failure} !"
    return f"{each.achieved:+.3f} {each.achieved / each.asked - 1:+5.0%}{_mark(each)}"


def _mark(each: AxisResponse) -> str:
    return "" if each.followed else " !"


def _dead_bands(report: EvaluationReport) -> list[str]:
    rows = []
    for band in report.dead_bands:
        unit = axes.TWIST[band.axis].unit
        if band.starts_at:
            start = f"starts at {band.starts_at:+.2f} {unit}"
        else:
            start = "" if band.failure else f"does not start, up to {band.tried_up_to:+.2f} {unit}"
        stop = f"stops below {band.stops_below:+.2f}" if band.stops_below else band.failure or ""
        if band.starts_at and abs(band.starts_at) == axes.TWIST[band.axis].step:
            stop = "no dead band"
        rows.append((band.axis, start, stop))
    return columns(rows)


def _postures(report: EvaluationReport) -> list[str]:
    def cell(each: AxisResponse) -> str:
        digits = 3 if each.axis == "z" else 2
        achieved = each.failure or f"{each.achieved:+.{digits}f}"
        clipped = "" if each.clipped_to is None else f" (robotd clipped it to {each.clipped_to:g})"
        return f"{each.asked:+g} -> {achieved}{_mark(each)}{clipped}"

    groups = groupby(report.postures, lambda each: each.axis)
    return columns((f"{a} ({axes.AXES[a].unit})", ",  ".join(map(cell, g))) for a, g in groups)


def _stillness(report: EvaluationReport) -> list[str]:
    rows = []
    for each in report.stillness:
        when = f"{each.volts:g} V, {'after walking' if each.after_walking else 'from rest'}"
        figures = (
            f"drifts {each.drift_m_s:.3f} m/s, turns {each.turn_rad_s:.3f} rad/s, "
            f"joints move {each.joints_rad_s:.2f} rad/s"
        )
        rows.append((when, "still" if each.still else "not still", each.failure or figures))
    return columns(rows)


def _falls(report: EvaluationReport) -> Iterator[str]:
    for fall in report.falls[:_FALLS_SHOWN]:
        command = ", ".join(f"{axis} {value:+.2f}" for axis, value in fall.command.items() if value)
        yield f"at {fall.at_s:.0f} s and {fall.volts:g} V, {fall.failure}: {command or 'all zero'}"
    if len(report.falls) > _FALLS_SHOWN:
        yield f"and {len(report.falls) - _FALLS_SHOWN} more, which --json lists"


def _shoves(report: EvaluationReport) -> list[str]:
    rows = [["", "standing", "walking"]]
    for speed in axes.SHOVE_TARGETS:
        own = [each for each in report.shoves if each.speed_m_s == speed]
        cells = (_survived([s for s in own if s.walking == walking]) for walking in (False, True))
        rows.append([f"{speed} m/s", *cells])
    return columns(rows)


def _survived(shoves: Sequence[ShoveResult]) -> str:
    count = sum(not each.failure for each in shoves)
    return f"{count} of {len(shoves)} ({count / len(shoves):.1%})"


def _summary(report: EvaluationReport) -> Iterator[tuple[str, str, str]]:
    """Each row is a topic, whether it meets its target, and the figures."""

    def row(
        topic: str, met: bool, text: str, outcomes: Sequence[TrialResult]
    ) -> tuple[str, str, str]:
        causes = Counter(each.failure for each in outcomes if each.failure not in (None, FELL))
        others = "".join(f"; in {count}, {cause}" for cause, count in causes.items())
        return topic, "ok" if met else "MISSED", text + others

    tolerance = f"{axes.SPEED_TOLERANCE:.0%} or {axes.TWIST['vx'].tolerance} m/s"
    for topic, responses, group, verb in (
        ("speeds", report.speeds, axes.TWIST, f"within {tolerance}"),
        ("head", report.postures, axes.HEAD, "followed"),
        ("pose", report.postures, axes.POSE, "followed"),
    ):
        if own := [each for each in responses if each.axis in group and each.in_target]:
            count = sum(each.followed for each in own)
            ranges = _ranges({name: a.target for name, a in group.items() if any(a.target)})
            yield row(topic, count == len(own), f"{count} of {len(own)} {verb}: {ranges}", own)
    if tries := report.stillness:
        count = sum(each.still for each in tries)
        yield row("zero", count == len(tries), f"stands still in {count} of {len(tries)}", tries)
    if report.minutes:
        text = f"falls in {report.minutes:g} min of random commands: {len(report.falls)}"
        yield row("random", not report.falls, text, report.falls)
    for speed, target in axes.SHOVE_TARGETS.items():
        if shoves := [each for each in report.shoves if each.speed_m_s == speed]:
            met = sum(not each.failure for each in shoves) / len(shoves) >= target
            text = f"survives {_survived(shoves)} at {speed} m/s; the target is {target:.0%}"
            yield row("shoves", met, text, shoves)


def _remarks(report: EvaluationReport) -> Iterator[tuple[str, str, str]]:
    if any(each.clipped_to is not None for each in report.speeds + report.postures):
        yield "clipped", "", "robotd clipped some commands; --write-envelope measures beyond them"
    if report.dead_bands and not any(band.starts_at for band in report.dead_bands):
        yield "walking", "", "no command makes it walk: check that it is a gait, not a skill"
    if report.envelope and report.envelope_share:
        share = f"{report.envelope_share:.0%} of what worked one axis at a time"
        yield "envelope", "", f"{share}: {_envelope(report.envelope)}"


def _envelope(envelope: SafeRange) -> str:
    parts = [_ranges({name: value for name, value in envelope if isinstance(value, tuple)})]
    parts += [f"head_slew {envelope.head_slew:g}"] if envelope.head_slew else []
    parts += [] if envelope.poses else ["no poses"]
    return ", ".join(filter(None, parts))


def _ranges(ranges: dict[str, tuple[float, float]]) -> str:
    return ", ".join(f"{name} {low:g} to {high:g}" for name, (low, high) in ranges.items())
