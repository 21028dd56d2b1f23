"""mediad on a simulated duck, at 640x480 and 30 fps, with its clients on loopback.

Memory and CPU are the whole process tree's, so they include drawing the simulator's pictures. The
first frame is timed from opening the signalling socket to a frame decoded by aiortc: once on a
mediad that has loaded neither aiortc nor the camera, and once more. `media.get_frame` is asked over
`/agent` at uneven intervals, with the camera open. Streaming is 10 s of video and two-way sound,
with `teleop` at 20 Hz, and the loop's rate is robotd's count of ticks over that time. Memory is
read again once mediad has given it back, and then the first frame is timed a third time. Last,
with a peer subscribed to every tick, mediad is frozen for 4 s and then killed.
"""

import asyncio
import contextlib
import time

import psutil

from protocols.media_worker_messages import IDLE_S
from tests.bench.figure import Figure, cpu_s, percentile, pss_mb, ratio
from tests.support.remote import RemoteDuck, agent, repeating
from tests.support.tick_count import TickCount
from tests.support.webrtc_client import Tone, viewer

_SETTLED_S = 1.5 * IDLE_S


def measure():
    with RemoteDuck.running(duck_timeout_s=None) as duck:
        yield from asyncio.run(_collect(duck))


def _tree(duck):
    supervisor = psutil.Process(duck.pid(daemon="mediad"))
    return [supervisor, *supervisor.children(recursive=True)]


async def _first_frame(duck, token, when):
    started = time.monotonic()
    async with viewer(duck.signalling_port, token) as client:
        await client.see()
    await asyncio.sleep(0.5)
    return Figure(f"WebRTC's first frame, {when}", client.first_frame_at - started, "s", at_most=2)


async def _collect(duck):
    token = duck.token("drive")
    idle = await _load(_tree(duck), 6)
    never_watched_mb = pss_mb(_tree(duck))
    figures = [
        Figure("mediad, nobody watching", idle, "% of a core", at_most=2),
        Figure("mediad memory, never watched (PSS)", never_watched_mb, "MB"),
        await _first_frame(duck, token, "from cold"),
        await _first_frame(duck, token, "again"),
        *await _stream(duck, token, _tree(duck)),
    ]
    async with agent(duck.port, token) as rpc:
        took_ms = []
        for number in range(41):
            started = time.monotonic()
            await rpc.call("media.get_frame")
            took_ms.append(1000 * (time.monotonic() - started))
            await asyncio.sleep(0.007 * (number % 9))
    median, p95 = percentile(took_ms[1:], 50), percentile(took_ms[1:], 95)
    await asyncio.sleep(_SETTLED_S)
    after_mb = pss_mb(_tree(duck))
    name = f"mediad memory, {_SETTLED_S:g} s after the last viewer (PSS)"
    return [
        *figures,
        Figure("media.get_frame, median", median, "ms", at_most=50, beside=f"p95 {p95:.0f} ms"),
        ratio(name, after_mb, never_watched_mb, "MB", "never watched", at_most=1.1),
        await _first_frame(duck, token, "after that"),
        await _lose_mediad(duck, token, _tree(duck)),
    ]


async def _lose_mediad(duck, token, tree):
    def missed():
        return duck.call("robot.health")["control_loop"]["missed"]

    async with agent(duck.port, token) as rpc:
        await rpc.call("robot.subscribe")
        before = missed()
        for fault, seconds in ((psutil.Process.suspend, 4), (psutil.Process.kill, 1)):
            for process in tree:
                with contextlib.suppress(psutil.NoSuchProcess):
                    fault(process)
            await asyncio.sleep(seconds)
        return Figure("Ticks missed as mediad freezes and dies", missed() - before, "", at_most=0)


async def _stream(duck, token, tree):
    async with (
        viewer(duck.signalling_port, token, Tone(0.1)) as client,
        repeating(lambda: client.steer(move={"vyaw": 0.3})),
    ):
        await client.see(10)
        first = TickCount.of(duck.call("robot.health"))
        first_frame = client.frames
        load = await _load(tree, 10)
        last = TickCount.of(duck.call("robot.health"))
        frames = client.frames - first_frame
        return [
            Figure("Loop while streaming", last.hz_since(first), "Hz", at_least=49.9),
            Figure("Video decoded", frames / (last.at - first.at), "fps"),
            Figure("mediad, streaming", load, "% of a core"),
            Figure("mediad memory, streaming (PSS)", pss_mb(tree), "MB", at_most=180),
        ]


async def _load(tree, seconds):
    used_s, started = cpu_s(tree), time.monotonic()
    await asyncio.sleep(seconds)
    return 100 * (cpu_s(tree) - used_s) / (time.monotonic() - started)
