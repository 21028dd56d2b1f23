"""robotd's loop and socket, against the simulator, paced at the real rate.

Each phase lasts 10 s. The rate is ticks over time from `robot.health`. CPU is the control actor's
own time on a core. Jitter is each period's distance from 20 ms: robotd's from the `t_ns` of
`robot.state`, which is taken as a tick starts, and beside it a process that only sleeps to
absolute deadlines. The flood is 2,000 `robot.move` a second with 8 subscribers that never read.
A round trip is one `robot.mode`, which the control actor serves, every 10 ms, in turn with the same
line to an asyncio server that parses it and replies.
"""

import contextlib
import itertools
import json
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil

from tests.bench.figure import Figure, cpu_s, percentile, pss_mb
from tests.support.simulation import Simulation
from tests.support.waiting import wait_for
from tests.support.wire import Wire

PHASE_S = 10
SLEEPER = f"""
import time
start = time.monotonic()
for tick in range({PHASE_S} * 50):
    if (wait := start + tick * 0.02 - time.monotonic()) > 0:
        time.sleep(wait)
        print(time.monotonic())
"""
PLAIN_SERVER = """
import asyncio, json, sys
async def serve(reader, writer):
    async for line in reader:
        reply = {"jsonrpc": "2.0", "id": json.loads(line)["id"], "result": {"mode": "walk"}}
        writer.write(json.dumps(reply).encode() + b"\\n")
async def main():
    await (await asyncio.start_unix_server(serve, sys.argv[1])).serve_forever()
asyncio.run(main())
"""


def jitter_ms(times):
    return [abs(b - a - 0.02) * 1000 for a, b in itertools.pairwise(times)]


@contextlib.contextmanager
def flood(sim):
    done = threading.Event()

    def send(wire):
        line = b'{"jsonrpc":"2.0","method":"robot.move","params":{"vyaw":0.3}}\n'
        start = time.monotonic()
        for batch in itertools.count():
            if done.wait(max(0, start + batch * 0.002 - time.monotonic())):
                return
            wire.sock.sendall(line * 4)

    with contextlib.ExitStack() as wires:
        for _ in range(8):
            wires.enter_context(sim.connect()).call("robot.subscribe")
        thread = threading.Thread(target=send, args=(wires.enter_context(sim.connect()),))
        thread.start()
        yield
        done.set()
        thread.join()


def phase(sim, name):
    control = [psutil.Process(sim.pid("control"))]
    with sim.connect() as wire:

        def count():
            loop = wire.call("robot.health")["control_loop"]
            return loop["ticks"], time.monotonic() - loop["last_tick_age_ms"] / 1000, cpu_s(control)

        wire.call("robot.subscribe")
        wire.event("robot.state")
        sleeper = subprocess.Popen([sys.executable, "-c", SLEEPER], stdout=subprocess.PIPE)
        before = count()
        lines = [wire.file.readline() for _ in range(PHASE_S * 50)]
        ticks, seconds, cpu = (b - a for a, b in zip(before, count(), strict=True))
    ours = jitter_ms([json.loads(line)["params"]["t_ns"] / 1e9 for line in lines])
    bare = jitter_ms(map(float, sleeper.communicate()[0].split()))
    yield Figure(f"Loop rate, {name}", ticks / seconds, "Hz", at_least=49.9)
    yield Figure(f"Control CPU a tick, {name}", cpu / ticks * 1000, "ms", at_most=2)
    for p in (50, 99):
        beside = f"a bare sleeping loop: {percentile(bare, p):.2f} ms"
        yield Figure(f"Tick jitter p{p}, {name}", percentile(ours, p), "ms", beside=beside)


def round_trips(sim):
    path = sim.root / "plain.sock"
    server = subprocess.Popen([sys.executable, "-c", PLAIN_SERVER, path])
    wait_for(path.exists)
    with sim.connect() as robotd, Wire(path) as plain:
        times = {robotd: [], plain: []}
        for wire in [robotd, plain] * 400:
            time.sleep(0.01)
            start = time.perf_counter()
            wire.call("robot.mode")
            times[wire].append((time.perf_counter() - start) * 1000)
    server.kill()
    server.wait()
    for p in (50, 99):
        beside = f"a plain asyncio server: {percentile(times[plain], p):.2f} ms"
        yield Figure(f"Call round trip p{p}", percentile(times[robotd], p), "ms", beside=beside)


def measure():
    with tempfile.TemporaryDirectory(dir="/tmp") as root, contextlib.redirect_stdout(None):
        start = time.monotonic()
        with Simulation(Path(root), services=None, patience_s=None):
            figures = [Figure("Start to `ready`, all services", time.monotonic() - start, "s", 8)]
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as root,
        contextlib.redirect_stdout(None),
        Simulation(Path(root), patience_s=None) as sim,
    ):
        figures += phase(sim, "idle")
        with flood(sim):
            figures += phase(sim, "flooded")
        figures += round_trips(sim)
        launcher = psutil.Process(sim.pid())
        memory = pss_mb([launcher, *launcher.children(recursive=True)])
        figures.append(Figure("robotd's memory", memory, "MB PSS", at_most=120))
    return figures
