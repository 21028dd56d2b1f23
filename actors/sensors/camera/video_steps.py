"""Lowers the video's rate, size and bit rate while the robot is short of CPU, and restores them."""

import math
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from ducklib.backoff import Backoff
from protocols.media import StepReason, VideoStep
from protocols.media_settings import CameraSettings


class Shares(NamedTuple):
    """The fraction of each of the camera's settings that a step keeps."""

    size: float
    fps: float
    bitrate: float


# The rate falls before the size, which a client may not expect to change.
STEPS = (
    Shares(size=1, fps=1, bitrate=1),
    Shares(size=1, fps=1 / 2, bitrate=0.6),
    Shares(size=3 / 4, fps=1 / 2, bitrate=0.4),
    Shares(size=1 / 2, fps=1 / 3, bitrate=0.2),
    Shares(size=1 / 4, fps=1 / 6, bitrate=0.08),
)
MIN_WIDTH = 160
MIN_FPS = 5
MIN_BITRATE_KBPS = 60

READING_PERIOD_S = 1.0
MAX_LATE_SHARE = 1 / 3
MIN_LOOP_SHARE = 0.985
"""At 50 Hz, one missed tick in a second is below this."""
HOT_C = 80.0
COOL_C = 75.0

OVERLOADS_TO_STEP_DOWN = 3
READINGS_KEPT = 6
"""Counted in readings and not in seconds, because a starved worker takes them late."""
FIRST_WAIT_S = 10.0
LONGEST_WAIT_S = 80.0
"""The wait before a step up doubles, up to this, each time that a step up has to be undone."""
FORGET_AFTER_S = 300.0


def video_step(camera: CameraSettings, number: int, reason: StepReason | None = None) -> VideoStep:
    """Row `number` of STEPS, for this camera. The minimums never raise one of its settings."""
    shares = STEPS[number]

    def reduced(full: int, share: float, minimum: int) -> int:
        return min(full, max(minimum, round(full * share)))

    scale = reduced(camera.width, shares.size, MIN_WIDTH) / camera.width
    return VideoStep(
        number=number,
        last=len(STEPS) - 1,
        width=_even(camera.width * scale),
        height=_even(camera.height * scale),
        fps=reduced(camera.fps, shares.fps, MIN_FPS),
        bitrate_kbps=reduced(camera.bitrate_kbps, shares.bitrate, MIN_BITRATE_KBPS),
        reason=reason,
    )


def _even(pixels: float) -> int:
    """H.264 has one colour sample for each 2x2 pixels."""
    return 2 * round(pixels / 2)


@dataclass
class Reading:
    """The robot's load over one READING_PERIOD_S. A value that is None is no sign of overload."""

    frames: int = 0
    late_frames: int = 0
    sender_is_behind: bool = False
    loop_share: float | None = None
    """The control loop's rate over its target. None while robotd gives no rate."""
    cpu_temp_c: float | None = None

    @property
    def is_warm(self) -> bool:
        return self.cpu_temp_c is not None and self.cpu_temp_c >= COOL_C

    @property
    def overload(self) -> StepReason | None:
        if self.cpu_temp_c is not None and self.cpu_temp_c >= HOT_C:
            return StepReason.HEAT
        if self.loop_share is not None and self.loop_share < MIN_LOOP_SHARE:
            return StepReason.LOOP
        if self.sender_is_behind or self.late_frames > MAX_LATE_SHARE * self.frames:
            return StepReason.ENCODER
        return None


class VideoStepper:
    """Chooses the step: down after a few overloads, and up after a longer time with none."""

    def __init__(self, camera: CameraSettings) -> None:
        self.step = video_step(camera, 0)
        self._camera = camera
        self._overloaded = deque[bool](maxlen=READINGS_KEPT)
        self._waits = Backoff(FIRST_WAIT_S, LONGEST_WAIT_S)
        self._wait_s = FIRST_WAIT_S
        self._waiting_since = -math.inf
        self._stepped_down_at = -math.inf
        self._last_went_down = False

    def update(self, reading: Reading, now: float) -> None:
        reason = reading.overload
        self._overloaded.append(reason is not None)
        overloads = self._overloaded.count(True)
        if reason and overloads >= OVERLOADS_TO_STEP_DOWN:
            self._step_down(reason, now)
        elif self.step.reason is StepReason.HEAT and reading.is_warm:
            self._waiting_since = now
        elif self.step.number and not overloads and now - self._waiting_since >= self._wait_s:
            self._step_up(now)

    def _step_down(self, reason: StepReason, now: float) -> None:
        if now - self._stepped_down_at > FORGET_AFTER_S:
            self._waits.reset()
        if not self._last_went_down:
            self._wait_s = self._waits.next_delay_s()
        self.step = video_step(self._camera, min(self.step.number + 1, self.step.last), reason)
        self._overloaded.clear()
        self._waiting_since = now
        self._stepped_down_at = now
        self._last_went_down = True

    def _step_up(self, now: float) -> None:
        number = self.step.number - 1
        self.step = video_step(self._camera, number, self.step.reason if number else None)
        self._waiting_since = now
        self._last_went_down = False
