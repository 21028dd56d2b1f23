"""Ten minutes of a board-like robot, as `board_like.py` describes it, with everything in use.

A behaviour walks a square, an aiortc viewer receives video and sound, and that viewer also streams
the depth sensor, whose guard is armed. The policies have an official network's 800 kB of weights.
The loop's rate is robotd's count of ticks over the whole time. A fall is the world's own verdict,
asked for five times a second, and nobody stands the duck up again.

BENCH_BOARD_S, in the environment, replaces the 600 s.
"""

import asyncio
import itertools
import math
import os
import time
from collections import Counter

from tests.bench.board_like import board_like
from tests.bench.figure import Figure
from tests.bench.full_size_policies import full_size_set
from tests.support.behaviours import add_behaviour, ask_configd, wait_for_state
from tests.support.tick_count import TickCount
from tests.support.webrtc_client import viewer

SECONDS = float(os.environ.get("BENCH_BOARD_S", "600"))
WALKS_A_SQUARE = """
import robotctl
with robotctl.Robot() as duck:
    while True:
        duck.walk_to(0.6, 0)
        duck.turn(degrees=-90)
"""
_SAMPLE_S = 0.2


def measure():
    with full_size_set() as policies, board_like(policies) as duck:
        add_behaviour(duck, "square", WALKS_A_SQUARE)
        ask_configd(duck, "start", name="square")
        wait_for_state(duck, "square", "running")
        yield from asyncio.run(_watch(duck, duck.token("view")))


async def _watch(duck, token):
    async with viewer(duck.signalling_port, token) as client:
        await client.control.call("tof.stream")
        await client.see()
        first = TickCount.of(duck.call("robot.health"))
        first_frame = client.frames
        world_started = duck.time()
        truths = []
        steps = []
        depth_frames = 0
        while time.monotonic() < first.at + SECONDS:
            await asyncio.sleep(_SAMPLE_S)
            truths.append(await asyncio.to_thread(duck.truth))
            if len(truths) % 5 == 1:
                steps.append((await client.control.call("media.status"))["video"])
            depth_frames += len(client.control.events("tof.frame"))
            client.control.unsolicited.clear()
            client.sound.clear()
        last = TickCount.of(duck.call("robot.health"))
        world_s = duck.time() - world_started
        frames = client.frames - first_frame
    took_s = last.at - first.at
    name = f"Loop rate with video, depth and a behaviour, board-like, over {SECONDS:g} s"
    beside = f"the world ran at {world_s / took_s:.3f} of real time"
    return [
        Figure(name, last.hz_since(first), "Hz", at_least=49.5, beside=beside),
        _falls(truths),
        Figure("Video decoded", frames / took_s, "fps", beside=_time_at_each(steps)),
        Figure("Depth frames received", depth_frames / took_s, "a second"),
    ]


def _falls(truths):
    upright = [True, *(truth["upright"] for truth in truths)]
    falls = list(itertools.pairwise(upright)).count((True, False))
    path = [truth["position"][:2] for truth in truths[::5]]
    walked_m = sum(itertools.starmap(math.dist, itertools.pairwise(path)))
    return Figure("Falls", falls, "", at_most=0, beside=f"it walked {walked_m:.1f} m")


def _time_at_each(steps):
    counts = Counter((step["number"], step.get("reason", "")) for step in steps)
    return ", ".join(
        f"step {number} {reason}".strip() + f" for {count / len(steps):.0%}"
        for (number, reason), count in sorted(counts.items())
    )
