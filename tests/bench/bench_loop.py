"""Measures robotd alone against the simulator, paced at the real rate. `loop_timing.py` times it.

The idle figures are each the median of five runs. `plain_loop.py` runs next, on the same simulated
bus and the same policy file, and both are repeated with the official-shaped set. Round trips are
one call every 10 ms, in turn to robotd and to a plain asyncio server that parses it and replies.
The socket actor answers `robot.remoteSessionActive`; `robot.mode` goes on to the control actor.
"""

import json
import statistics
import subprocess
import sys
import time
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


def over_the_plain_loop(name, cpu_ms, gait):
    plain = "a plain loop on rustypot and onnxruntime"
    return ratio(name, cpu_ms, plain_loop_cpu_ms(gait), "ms", plain, 1.5)


def measure():
    with Simulation.running(duck_timeout_s=None) as sim:
        calls = list(round_trips(sim))
        with flood(sim):
            flooded = loop_timing.watch(sim)
        sim.reset()
        idle = [loop_timing.watch(sim) for _ in range(RUNS)]
        supervisor = psutil.Process(sim.pid())
        memory = pss_mb([supervisor, *supervisor.children(recursive=True)])
    for runs in zip(*(each.figures("idle") for each in idle), strict=True):
        yield sorted(runs, key=lambda figure: figure.value)[RUNS // 2]
    yield from flooded.figures("flooded")
    cpu_ms = statistics.median(each.cpu_ms for each in idle)
    yield over_the_plain_loop("Control CPU a tick", cpu_ms, policies.FOLDER / "gait.onnx")
    with Simulation.running(duck_timeout_s=None, policies="official-shaped") as sim:
        cpu_ms = loop_timing.watch(sim).cpu_ms
    gait = policies.OFFICIAL_SHAPED / "velstand.onnx"
    yield over_the_plain_loop("Control CPU a tick, official-shaped set", cpu_ms, gait)
    yield from calls
    yield Figure("robotd's memory", memory, "MB PSS", at_most=120)
