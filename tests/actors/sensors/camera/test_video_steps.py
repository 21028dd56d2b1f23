"""When the video steps down and up, in virtual time, and what each step is."""

import itertools
import math
from random import Random

import av
import pytest

from actors.sensors.camera.encoders import VideoEncoder
from actors.sensors.camera.pipeline import FramePicker
from actors.sensors.camera.video_steps import (
    FIRST_WAIT_S,
    LONGEST_WAIT_S,
    STEPS,
    Reading,
    VideoStepper,
    video_step,
)
from protocols.media_settings import CameraSettings

CAMERA = CameraSettings(width=640, height=360, bitrate_kbps=800)
LAST = len(STEPS) - 1
CALM = Reading(frames=30, loop_share=1.0, cpu_temp_c=50)
OVERLOADS = {
    "encoder": Reading(frames=20, late_frames=15),
    "loop": Reading(frames=30, loop_share=49 / 50),
    "heat": Reading(frames=30, cpu_temp_c=81),
}


class Robot:
    """Gives a stepper one reading a second."""

    def __init__(self):
        self.stepper = VideoStepper(CAMERA)
        self.numbers = [0]

    def run(self, seconds, reading_at):
        for _ in range(seconds):
            self.stepper.update(reading_at(self.numbers[-1]), len(self.numbers))
            self.numbers.append(self.stepper.step.number)
        return self.stepper.step

    def changes(self):
        pairs = enumerate(itertools.pairwise(self.numbers))
        return [(at, after - before) for at, (before, after) in pairs if after != before]


@pytest.mark.parametrize("reason", OVERLOADS)
def test_each_overload_steps_down_to_the_last_step_and_calm_brings_all_back(reason):
    robot = Robot()
    assert robot.run(2, lambda _: OVERLOADS[reason]).number == 0
    step = robot.run(60, lambda _: OVERLOADS[reason])
    assert (step.number, step.reason) == (LAST, reason)
    assert robot.run(40, lambda _: CALM) == video_step(CAMERA, 0)


def test_a_dead_robotd_and_no_thermometer_neither_lower_the_video_nor_keep_it_low():
    robot = Robot()
    assert robot.run(60, lambda _: Reading(frames=30)).number == 0
    assert robot.run(3, lambda _: Reading(frames=30, sender_is_behind=True)).reason == "encoder"
    assert robot.run(3, lambda _: Reading(frames=30, cpu_temp_c=90)).reason == "heat"
    assert robot.run(20, lambda _: Reading(frames=30)).number == 0


def test_a_cpu_that_was_hot_must_cool_by_five_degrees():
    robot = Robot()
    robot.run(3, lambda _: OVERLOADS["heat"])
    assert robot.run(600, lambda _: Reading(cpu_temp_c=76)).number == 1
    assert robot.run(10, lambda _: Reading(cpu_temp_c=74)).number == 0


@pytest.mark.parametrize("seed", range(40))
def test_under_any_load_it_settles_on_the_best_step_that_fits_and_does_not_flap(seed):
    random = Random(seed)
    robot = Robot()
    for _ in range(random.randrange(20)):
        robot.run(random.randrange(1, 60), random_load(random))
    fits = random.randrange(len(STEPS))
    robot.run(1200, lambda number: CALM if number >= fits else overload_of(random))

    for (before, _), (at, change) in itertools.pairwise(robot.changes()):
        assert abs(change) == 1
        assert at - before >= (3 if change > 0 else FIRST_WAIT_S)
    settled = robot.numbers[-600:]
    assert set(settled) <= {fits, fits - 1}
    assert settled.count(fits - 1) <= 3 * math.ceil(600 / LONGEST_WAIT_S)
    assert robot.run(round(LAST * LONGEST_WAIT_S) + 6, lambda _: CALM).number == 0


def random_load(random):
    share = random.choice((0, 0.1, 0.5, 1))
    return lambda _: overload_of(random) if random.random() < share else CALM


def overload_of(random):
    return random.choice(list(OVERLOADS.values()))


@pytest.mark.parametrize("size", [(64, 64, 1, 100), (200, 120, 15, 1500), (640, 360, 30, 800)])
def test_one_decoder_follows_every_step_and_none_is_above_the_one_before(size):
    camera = CameraSettings(width=size[0], height=size[1], fps=size[2], bitrate_kbps=size[3])
    decoder = av.CodecContext.create("h264", "r")
    before = size
    for number in range(len(STEPS)):
        step = video_step(camera, number)
        values = (step.width, step.height, step.fps, step.bitrate_kbps)
        assert values == size or number
        assert all(0 < value <= limit for value, limit in zip(values, before, strict=True))
        assert step.width / step.height == pytest.approx(camera.width / camera.height, rel=0.02)
        data, _ = VideoEncoder(step).encode(av.VideoFrame(*size[:2]), 0, force_keyframe=False)
        (frame,) = decoder.decode(av.Packet(data))
        assert (frame.width, frame.height) == (step.width, step.height)
        before = values


@pytest.mark.parametrize("hz", [30, 15, 10, 7, 5])
def test_frames_are_picked_at_the_rate_asked_although_they_arrive_unevenly(hz):
    random = Random(0)
    picker = FramePicker(30)
    picked = [picker.picks(100 + n / 30 + random.uniform(0, 0.01), hz) for n in range(300)]
    assert picked.count(True) == pytest.approx(10 * hz, abs=1)
