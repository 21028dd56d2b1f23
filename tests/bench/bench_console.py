"""The console in headless Chromium, at 640x480 and 30 fps, in an isolated network namespace.

The first frame is timed from the start of loading the page: once on a mediad that has loaded
neither aiortc nor the camera, and once more. Then the page steers the duck in a circle for 20 s.
Each frame has the time painted into it, from just before the simulator draws it. The page reads
that back from every seventh frame shown, and takes it from the time at which Chromium displays that
frame. Chromium decodes and paints in software, on the same machine. The loop's rate is robotd's
count of ticks, and memory is mediad's whole process tree, at the end.
"""

import contextlib
import statistics
import time
from dataclasses import dataclass

import psutil

from tests.bench.figure import Figure, percentile, pss_mb
from tests.bench.stamped_camera import BITS, CELL_PX
from tests.support.browser import Tab, duck_and_browsers
from tests.support.tick_count import TickCount

CAMERA = {"backend": "tests.bench.stamped_camera.Camera"}
PROBE = f"const [BITS, CELL] = [{BITS}, {CELL_PX}];"
PROBE += """
addEventListener("DOMContentLoaded", () => {
  const strip = new OffscreenCanvas(BITS * CELL, 1).getContext("2d", { willReadFrequently: true });
  Object.assign(spy, { delays: [], callbacks: 0 });
  video.requestVideoFrameCallback(function shown(_, { expectedDisplayTime, presentedFrames }) {
    video.requestVideoFrameCallback(shown);
    spy.firstFrameMs ??= expectedDisplayTime;
    spy.frames = presentedFrames;
    if (spy.callbacks++ % 7) return;
    const shownAt = Math.round(Date.now() + Math.max(0, expectedDisplayTime - performance.now()));
    strip.drawImage(video, 0, -CELL / 2);
    const { data } = strip.getImageData(0, 0, BITS * CELL, 1);
    let madeAt = 0;
    for (let bit = 0; bit < BITS; bit++) madeAt |= (data[4 * CELL * (bit + 0.5)] > 127) << bit;
    spy.delays.push((shownAt - madeAt) % 2 ** BITS);
  });
});
"""


@dataclass(frozen=True)
class DriveMeasurements:
    """The measurements from one period of driving with the video on."""

    delays_ms: list[int]
    shown_fps: float
    loop_hz: float
    memory_mb: float

    @property
    def median_ms(self):
        return statistics.median(self.delays_ms)

    def figures(self, when):
        tail = f"p95 {percentile(self.delays_ms, 95)} ms, {self.shown_fps:.1f} fps shown"
        name = f"Frame made to frame shown {when}, median"
        yield Figure(name, self.median_ms, "ms", at_most=100, beside=tail)
        yield Figure(f"Loop {when}", self.loop_hz, "Hz", at_least=49.9)
        yield Figure(f"mediad memory {when} (PSS)", self.memory_mb, "MB", at_most=180)


@contextlib.contextmanager
def stamping_duck():
    with duck_and_browsers(also=("tofd",), camera=CAMERA, duck_timeout_s=None) as duck:
        yield duck, duck.browser("chromium")


@contextlib.contextmanager
def watching(duck, browser):
    duck.wait_until_alone()
    with Tab(browser, duck.link, script=PROBE) as tab:
        tab.until("spy.firstFrameMs")
        yield tab


def drive(duck, tab, seconds):
    def counts():
        count = TickCount.of(duck.call("robot.health"))
        return count.at, count.ticks, tab.run("spy.frames")

    with tab.holding("KeyW"), tab.holding("KeyA"):
        tab.run("void (spy.delays = [])")
        before = counts()
        time.sleep(seconds)
        took_s, ticks, frames = (last - first for first, last in zip(before, counts(), strict=True))
    supervisor = psutil.Process(duck.pid(daemon="mediad"))
    memory_mb = pss_mb([supervisor, *supervisor.children(recursive=True)])
    return DriveMeasurements(tab.run("spy.delays"), frames / took_s, ticks / took_s, memory_mb)


def measure():
    def first_frame(tab, when):
        took_s = tab.run("spy.firstFrameMs") / 1000
        return Figure(f"Link opened to first frame, {when}", took_s, "s", at_most=2)

    with stamping_duck() as (duck, browser):
        with watching(duck, browser) as tab:
            yield first_frame(tab, "from cold")
        with watching(duck, browser) as tab:
            yield first_frame(tab, "again")
            drive(duck, tab, 3)
            yield from drive(duck, tab, 20).figures("with the console driving")
