"""The time from sending a halt, behind the sender's own flood of moves, to the first halted tick.

The time begins before the halt is written, so it includes loopback. It ends at the `t_ns` of the
first state that is halted and has a zero twist. The floods are of calls, which need answers, and of
notifications: 2,000 a second on the socket, and 190 on WebSocket and WebRTC, whose limit is 200.

A shared host sometimes stalls every process. To tell that from a slow robot, a bare process sleeps
throughout, and the longest that it overslept stands beside each figure.
"""

import asyncio
import contextlib
import itertools
import json
import multiprocessing
import random
import tempfile
import time
from pathlib import Path

from tests.bench.figure import Figure, percentile
from tests.support.remote import RemoteDuck, Rpc, agent, background
from tests.support.webrtc_client import viewer

HALTS = 20
LONG_FLOOD_S = 10
"""The length of the first two floods. The others last from 0.5 to 1 s."""
RATES = {"the socket": 2000, "WebSocket": 190, "WebRTC": 190}


@contextlib.asynccontextmanager
async def local(duck):
    reader, writer = await asyncio.open_unix_connection(duck.socket())

    async def send(text):
        writer.write(text.encode() + b"\n")

    async def read():
        while line := await reader.readline():
            rpc.receive(line)

    rpc = Rpc(send)
    with contextlib.closing(writer):
        async with background(read()):
            yield rpc


@contextlib.asynccontextmanager
async def connect(duck, transport, token):
    if transport == "WebRTC":
        async with viewer(duck.signalling_port, token, media=False) as client:
            yield client.control
    else:
        async with local(duck) if transport == "the socket" else agent(duck.port, token) as rpc:
            yield rpc


async def flood(rpc, per_s, seconds, ids):
    began_at = time.monotonic()
    for number in range(round(per_s * seconds)):
        if (wait_s := began_at + number / per_s - time.monotonic()) > 0:
            await asyncio.sleep(wait_s)
        move = {"jsonrpc": "2.0", "id": next(ids), "method": "robot.move", "params": {"vyaw": 0.3}}
        await rpc.send_text(json.dumps(move))


async def time_halts(duck, transport, token, as_calls):
    rng = random.Random(0)
    ids = (f"move {n}" for n in itertools.count()) if as_calls else itertools.repeat(None)
    took_ms = []
    async with connect(duck, transport, token) as rpc, local(duck) as owner:
        await owner.call("robot.subscribe")
        for number in range(HALTS):
            await rpc.call("robot.move")
            await flood(
                rpc, RATES[transport], LONG_FLOOD_S if number < 2 else rng.uniform(0.5, 1.0), ids
            )
            assert any(any(each["move"]["applied"]) for each in owner.events("robot.state"))
            owner.unsolicited.clear()
            sent_at = time.monotonic()
            assert (await rpc.call("robot.halt"))["accepted"]
            await asyncio.sleep(0.1)
            halted = next(each for each in owner.events("robot.state") if "halted_by" in each)
            assert not any(halted["move"]["applied"])
            took_ms.append((halted["t_ns"] / 1e9 - sent_at) * 1000)
            await owner.call("robot.resume")
            rpc.unsolicited.clear()
    return took_ms


@contextlib.contextmanager
def running_duck():
    """Its `run/` is in memory, as on a board, and the rest of its files are on the disk."""
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as root,
        tempfile.TemporaryDirectory(dir="/dev/shm") as memory,
    ):
        (Path(root) / "duck-1").mkdir()
        (Path(root) / "duck-1/run").symlink_to(memory)
        with RemoteDuck(Path(root), duck_timeout_s=None, rescue=True) as duck:
            duck.wait_for_ports()
            yield duck


def note_longest_oversleep(longest_ms):
    while True:
        due_at = time.monotonic() + 0.005
        time.sleep(0.005)
        longest_ms.value = max(longest_ms.value, (time.monotonic() - due_at) * 1000)


def measure():
    late_ms = multiprocessing.RawValue("d")
    sleeper = multiprocessing.Process(target=note_longest_oversleep, args=(late_ms,), daemon=True)
    sleeper.start()
    with running_duck() as duck:
        token = duck.token("drive")
        for transport, (kind, as_calls) in itertools.product(
            RATES, {"calls": True, "notifications": False}.items()
        ):
            late_ms.value = 0
            took_ms = asyncio.run(time_halts(duck, transport, token, as_calls))
            beside = f"{HALTS} halts; p50 {percentile(took_ms, 50):.1f} ms"
            beside += f"; a bare sleeper was late by up to {late_ms.value:.0f} ms"
            name = f"Slowest halt behind a flood of {kind} on {transport}"
            yield Figure(name, max(took_ms), "ms", 60, beside=beside)
    sleeper.kill()
