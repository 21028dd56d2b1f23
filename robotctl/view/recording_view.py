"""Plays a black box recording, with a time slider and the reasons for each fall or stop."""

from bisect import bisect_right
from typing import NoReturn

from actors.robot.blackbox.entries import Tick
from actors.robot.blackbox.explanation import explain
from actors.robot.blackbox.mcap_file import Recording
from robotctl.cli import state_text
from robotctl.view.duck import Duck
from robotctl.view.stage import WORLD, Stage, paragraphs

_SLIDER_STEP_S = 0.02


class RecordingView:
    """It starts to play when the first browser connects, and pauses at the end."""

    def __init__(self, stage: Stage, recording: Recording, name: str) -> None:
        self._stage = stage
        self._name = name
        self._duck = Duck(stage.scene, f"{WORLD}/duck")
        self._ticks = [each for each in recording.entries if isinstance(each, Tick)]
        self._times_s = [round(tick.at - self._ticks[0].at, 2) for tick in self._ticks]
        self._readings = [index for index, tick in enumerate(self._ticks) if tick.sample]
        self._end_s = max(_SLIDER_STEP_S, *self._times_s)
        self._at_s = 0.0
        self._playing = True
        gui = stage.gui
        self._slider = gui.add_slider("Seconds", 0.0, self._end_s, _SLIDER_STEP_S, 0.0)
        self._slider.on_update(lambda event: self._seek() if event.client else None)
        self._button = gui.add_button("Pause")
        self._button.on_click(lambda _: self._toggle())
        with gui.add_folder("What happened"):
            gui.add_html(paragraphs(f"{e.seconds:.2f} s: {e.text}" for e in explain(recording)))

    def run(self) -> NoReturn:
        while True:
            self._stage.wait_for_browser()
            for elapsed_s in self._stage.frames():
                if self._playing:
                    self._at_s = min(self._end_s, self._at_s + elapsed_s)
                    self._slider.value = round(self._at_s, 2)  # type: ignore[misc]
                    if self._at_s == self._end_s:
                        self._playing = False
                self._button.label = "Pause" if self._playing else "Play"
                with self._stage.server.atomic():
                    self._draw(max(0, bisect_right(self._times_s, self._at_s) - 1))

    def _seek(self) -> None:
        self._playing = False
        self._at_s = self._slider.value

    def _toggle(self) -> None:
        if self._at_s >= self._end_s:
            self._at_s = 0.0
        self._playing = not self._playing

    def _draw(self, index: int) -> None:
        if earlier := bisect_right(self._readings, index):
            read = self._ticks[self._readings[earlier - 1]]
            if (sample := read.sample) and (decision := read.decision):
                position = decision.position
                if self._duck.pose_from_sensors(
                    position, decision.yaw, sample.quat, sample.positions
                ):
                    self._stage.follow(position)
        self._stage.set_status(self._name, *_describe(self._ticks[index]))


def _describe(tick: Tick) -> tuple[str, ...]:
    if (decision := tick.decision) is None:
        return ("crashed", "")
    words = [decision.activity]
    if decision.fallen:
        words.append("fallen")
    if tick.sample is None:
        words.append("no reading")
    return ", ".join(words), state_text.twist(decision.command.twist)
