"""The camera worker in the simulator, at 640x480, with a test relay in place of the web worker.

Processor time is that of mediad's whole process tree, and includes drawing the picture. Stills are
timed at mediad's socket: the first ever, one after the camera has closed again, then fifty more.
"""

import tempfile
import time
from pathlib import Path

import psutil

from ducksim.service_setup import Duck, provision
from protocols.media_worker_messages import VideoPacket
from protocols.services import MEDIAD
from tests.bench.figure import Figure, cpu_s, percentile, pss_mb
from tests.support.media import Mediad
from tests.support.simulation import Simulation

WINDOW_S = 4


def measure():
    with tempfile.TemporaryDirectory(prefix="dt-", dir="/tmp") as folder:
        duck = Duck(1, Path(folder), 0)
        provision(MEDIAD, duck)
        with Simulation(Path(folder)), Mediad(duck.layout.root) as daemon:
            yield from _figures(daemon)


def _figures(daemon):
    def load(work):
        tree = daemon.tree()
        used_s, started, results = cpu_s(tree), time.monotonic(), []
        while time.monotonic() < started + WINDOW_S:
            results.append(work())
        return 100 * (cpu_s(tree) - used_s) / (time.monotonic() - started), results

    def still_ms():
        started = time.monotonic()
        daemon.call("media.get_frame")
        return 1000 * (time.monotonic() - started)

    idle, _ = load(lambda: time.sleep(1))
    yield Figure("camera, nobody watching", idle, "% of a core", at_most=2)
    yield Figure("first still ever, starting the worker", still_ms(), "ms")
    daemon.wait_until("camera", "idle")
    yield Figure("still from a closed camera", still_ms(), "ms", at_most=50)
    median = percentile([still_ms() for _ in range(50)], 50)
    yield Figure("still from an open camera, median", median, "ms", at_most=50)

    with daemon.connect() as client:
        client.call("media.features")
        used, _ = load(lambda: client.event("media.seen"))
    yield Figure("ball features at 10 Hz", used, "% of a core")

    daemon.want(video=True)
    used, ages = load(lambda: -daemon.receive(VideoPacket)[0].captured_at + time.monotonic())
    yield Figure("H.264 video", used, "% of a core")
    yield Figure("H.264 video, rate", len(ages) / WINDOW_S, "fps", at_least=29)
    yield Figure("capture to packet, median", 1000 * percentile(ages, 50), "ms")
    worker = psutil.Process(daemon.pid("camera"))
    yield Figure("camera worker, streaming (PSS)", pss_mb([worker]), "MB")
