"""A replay as a picture: each signal against time, as recorded and as replayed."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from PIL import Image, ImageDraw, ImageFont

from actors.body.joints import JOINTS
from actors.robot.blackbox.entries import Decision, Tick
from actors.robot.blackbox.replay import ReplayStep
from actors.robot.hardware import BusSample

WIDTH, PANEL_HEIGHT = 1400, 140
_LEFT, _RIGHT, _TOP, _GAP, _BAND = 70, 20, 44, 30, 22
_INPUT, _RECORDED, _REPLAYED, _MARK, _RULE = "#8a8a8a", "#0b62a4", "#e8710a", "#c5221f", "#dddddd"
_KNEE = [joint.name for joint in JOINTS].index("left_knee")
_FARTHEST = 1e6

Points = list[tuple[float, float | None]]


@dataclass(frozen=True)
class _Panel:
    title: str
    sensed: Callable[[BusSample], float] | None = None
    asked: Callable[[Decision], float] | None = None
    decided: Callable[[Decision], float | None] | None = None


_PANELS = (
    _Panel("tilt (degrees)", lambda s: math.degrees(math.acos(min(max(-s.gravity[2], -1), 1)))),
    _Panel("vx (m/s)", None, lambda d: d.requested[0], lambda d: d.command.twist[0]),
    _Panel("vyaw (rad/s)", None, lambda d: d.requested[2], lambda d: d.command.twist[2]),
    _Panel(
        "left knee (rad)",
        lambda s: s.positions[_KNEE],
        decided=lambda d: d.drive.targets[_KNEE] if d.drive else None,
    ),
    _Panel("gain", decided=lambda d: d.drive.gain if d.drive else None),
    _Panel("highest current (mA)", lambda s: max(s.currents_ma)),
)
_BANDS: dict[str, Callable[[Decision], str]] = {
    "activity": lambda decision: decision.activity,
    "limits": lambda decision: " ".join(decision.limits),
}


def draw(steps: Sequence[ReplayStep], title: str) -> Image.Image:
    height = _TOP + len(_BANDS) * _BAND + len(_PANELS) * (PANEL_HEIGHT + _GAP) + _GAP
    image = Image.new("RGB", (WIDTH, height), "white")
    sheet = _Sheet(ImageDraw.Draw(image), [step.recorded for step in steps])
    sheet.heading(title)
    top = _TOP
    for name, label in _BANDS.items():
        sheet.band(top, name, label)
        top += _BAND
    for panel in _PANELS:
        sheet.panel(top + _GAP, panel.title, _traces(panel, steps))
        top += _GAP + PANEL_HEIGHT
    sheet.time_axis(top, next((step.recorded for step in steps if step.differences), None))
    return image


def _traces(panel: _Panel, steps: Sequence[ReplayStep]) -> dict[str, Points]:
    """By colour, in the order of drawing, so that a replay shows only where it differs."""
    ticks, traces = [step.recorded for step in steps], dict[str, Points]()
    if sensed := panel.sensed:
        traces[_INPUT] = [(t.at, sensed(t.sample) if t.sample else None) for t in ticks]
    if asked := panel.asked:
        traces[_INPUT] = [(t.at, asked(t.decision) if t.decision else None) for t in ticks]
    if decided := panel.decided:
        traces[_REPLAYED] = [
            (step.recorded.at, decided(step.replayed) if step.replayed else None) for step in steps
        ]
        traces[_RECORDED] = [(t.at, decided(t.decision) if t.decision else None) for t in ticks]
    return traces


class _Sheet:
    def __init__(self, pen: ImageDraw.ImageDraw, ticks: Sequence[Tick]) -> None:
        self._pen, self._ticks = pen, ticks
        self._font = ImageFont.load_default(13)
        self._start = ticks[0].at
        self._span_s = max(ticks[-1].at - self._start, 0.1)

    def heading(self, title: str) -> None:
        self._text(_LEFT, 12, title)
        keys = {"measured or asked": _INPUT, "recorded": _RECORDED, "replayed": _REPLAYED}
        for place, (name, colour) in enumerate(reversed(keys.items())):
            self._text(WIDTH - _RIGHT - 80 * place, 12, name, colour, "ra")

    def band(self, top: int, name: str, label: Callable[[Decision], str]) -> None:
        self._text(_LEFT - 6, top + 2, name, anchor="ra")
        for text, run in itertools.groupby(self._ticks, lambda t: t.decision and label(t.decision)):
            edges = [self._x(tick.at) for tick in run]
            if text:
                box = (min(edges), top, max(edges) + 1, top + _BAND - 4)
                self._pen.rectangle(box, "#e3eef7", _RECORDED)
                if self._pen.textlength(text[:80], self._font) < box[2] - box[0] - 4:
                    self._text(box[0] + 3, top + 2, text[:80])

    def panel(self, top: int, title: str, traces: dict[str, Points]) -> None:
        values = [v for points in traces.values() for _, v in points if v and _is_drawable(v)]
        low, high = min([0, *values]), max([0.1, *values])
        self._pen.rectangle((_LEFT, top, WIDTH - _RIGHT, top + PANEL_HEIGHT), outline=_RULE)
        self._text(_LEFT, top - 17, title)
        self._text(_LEFT - 6, top, f"{high:.4g}", anchor="ra")
        self._text(_LEFT - 6, top + PANEL_HEIGHT, f"{low:.4g}", anchor="rd")
        scale = (PANEL_HEIGHT - 8) / (high - low)
        for colour, points in traces.items():
            for drawable, run in itertools.groupby(points, lambda point: _is_drawable(point[1])):
                if drawable:
                    line = [(self._x(at), top + 4 + (high - (v or 0)) * scale) for at, v in run]
                    self._pen.line(line, colour, 2)

    def time_axis(self, bottom: int, first_differing: Tick | None) -> None:
        span_s = int(min(self._span_s, _FARTHEST))
        for seconds in range(0, span_s + 1, span_s // 20 + 1):
            self._text(self._x(self._start + seconds), bottom + 6, f"{seconds} s", anchor="ma")
        if first_differing:
            x = self._x(first_differing.at)
            self._pen.line((x, _TOP - 2, x, bottom), _MARK)
            self._text(x, _TOP - 2, f"tick {first_differing.number} differs", _MARK, "md")

    def _x(self, at: float) -> float:
        share = min(max((at - self._start) / self._span_s, 0), 1)
        return _LEFT + share * (WIDTH - _LEFT - _RIGHT)

    def _text(
        self, x: float, y: float, text: str, colour: str = "black", anchor: str = "la"
    ) -> None:
        self._pen.text((x, y), text, colour, self._font, anchor)


def _is_drawable(value: float | None) -> bool:
    return value is not None and abs(value) < _FARTHEST
