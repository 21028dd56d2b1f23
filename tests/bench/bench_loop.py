"""Measures robotd alone against the simulator, paced at the real rate. `loop_timing.py` times it.

The idle figures are each the median of five runs. `plain_loop.py` follows each run, on the same
simulated bus and the same policy file, as a shared host's speed drifts from minute to minute. All
that is repeated with the official-shaped set.

Round trips are one call every 10 ms, in turn to robotd and to a plain asyncio server that parses
it and replies. The socket actor answers `robot.remoteSessionActive`; `robot.mode` goes on to the
control actor.
"""

import json
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

import psutil

from actors.body.joints import HOME, SERVO_IDS
from ducksim import policies
from ducksim.world.settings import servo_port
from tests.bench import loop_timing
from tests.bench.figure import Figure, percentile, pss_mb, ratio
from tests.bench.load import flood
from tests.support.simulation import Simulation
from tests.support.socket_client import SocketClient
from tests.support.third_party import install
from tests.support.waiting import wait_for

RUNS = 5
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


def round_trips(sim):
    path = sim.root / "plain.sock"
    server = subprocess.Popen([sys.executable, "-c", PLAIN_SERVER, path])
    wait_for(path.exists)
    with sim.connect() as robotd, SocketClient(path) as plain:
        calls = [(robotd, "robot.remoteSessionActive"), (robotd, "robot.mode"), (plain, "")]
        times = {method: [] for _, method in calls}
        for client, method in calls * 400:
            time.sleep(0.01)
            start = time.perf_counter()
            client.call(method)
            times[method].append((time.perf_counter() - start) * 1000)
    server.kill()
    server.wait()
    theirs = percentile(times.pop(""), 50)
    for where, ours in zip(("socket", "control"), times.values(), strict=True):
        name = f"Call round trip p50, answered by the {where} actor"
        yield ratio(name, percentile(ours, 50), theirs, "ms", "a plain asyncio server", 2)


def plain_loop_cpu_ms(gait):
    python = install("python", "rustypot==1.16.0", f"onnxruntime=={version('onnxruntime')}")
    with Simulation.running(services=(), duck_timeout_s=None) as sim:
        script = Path(__file__).with_name("plain_loop.py")
        body = json.dumps(HOME), json.dumps(SERVO_IDS)
        command = [python, script, servo_port(sim.layout()), gait, *body]
        return float(subprocess.check_output(command))


def idle_and_over_the_plain_loop(name, gait, **options):
    with Simulation.running(duck_timeout_s=None, **options) as sim:
        ticks = loop_timing.watch(sim)
    plain = "a plain loop on rustypot and onnxruntime"
    cpu = ratio(name, ticks.cpu_ms, plain_loop_cpu_ms(gait), "ms", plain, 1.5)
    return *ticks.figures("idle"), cpu


def medians(run):
    """Of each figure that `run` returns."""
    for figures in zip(*(run() for _ in range(RUNS)), strict=True):
        ordered = sorted(figures, key=lambda figure: figure.value)
        spread = f"{RUNS} runs gave {ordered[0].value:.3g} to {ordered[-1].value:.3g}"
        median = ordered[RUNS // 2]
        yield replace(median, beside="; ".join(filter(None, (median.beside, spread))))


def measure():
    name = "Control CPU a tick"
    yield from medians(partial(idle_and_over_the_plain_loop, name, policies.FOLDER / "gait.onnx"))
    gait = policies.OFFICIAL_SHAPED / "velstand.onnx"
    run = partial(idle_and_over_the_plain_loop, f"{name}, official-shaped set", gait)
    *_, official_shaped = medians(partial(run, policies="official-shaped"))
    yield official_shaped
    with Simulation.running(duck_timeout_s=None) as sim:
        yield from round_trips(sim)
        with flood(sim):
            flooded = loop_timing.watch(sim)
        supervisor = psutil.Process(sim.pid())
        memory = pss_mb([supervisor, *supervisor.children(recursive=True)])
    yield from flooded.figures("flooded")
    yield Figure("robotd's memory", memory, "MB PSS", at_most=120)
