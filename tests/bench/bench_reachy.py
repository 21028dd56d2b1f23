"""Compares robotd with the reachy-mini daemon in its mock-up mode, without physics or media.

That daemon runs in a network namespace with only loopback, as does its client. Installing it
needs a compiler and Debian's libcairo2-dev and libgirepository1.0-dev, and running it needs
gir1.2-gst-plugins-base-1.0 and gir1.2-gst-plugins-bad-1.0. A state call is its
`GET /api/state/full` on a kept connection, and our `robot.health`, every 10 ms. Ready is the time
from starting the program to its first good answer, at the median of three starts; robotd's bus
is already there.
"""

import http.client
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time

from tests.bench.figure import percentile, ratio
from tests.support.daemon import PROJECT
from tests.support.lan_hosts import Lan
from tests.support.simulation import Simulation
from tests.support.socket_client import ask
from tests.support.third_party import install
from tests.support.waiting import wait_for

CALLS = 500
STARTS = 3
_QUIET = ("--mockup-sim", "--headless", "--no-media", "--no-wake-up-on-start")


def paced_ms(call):
    for _ in range(CALLS):
        time.sleep(0.01)
        start = time.perf_counter()
        call()
        yield (time.perf_counter() - start) * 1000


def measure_reachy(program):
    """Runs inside the namespace."""
    connection = http.client.HTTPConnection("127.0.0.1", 8000)

    def state():
        try:
            connection.request("GET", "/api/state/full")
            response = connection.getresponse()
            return response.read() and response.status == 200
        except OSError:
            connection.close()

    ready_s = []
    flags = [*_QUIET, "--dataset-update-interval=0", "--log-level=ERROR"]
    for _ in range(STARTS):
        with tempfile.TemporaryDirectory() as home:
            start = time.monotonic()
            env = {"HOME": home, "HF_HUB_OFFLINE": "1"}
            daemon = subprocess.Popen([program, *flags], env=env, stdout=sys.stderr)
            wait_for(state)
            ready_s.append(time.monotonic() - start)
            calls_ms = list(paced_ms(state))
            daemon.kill()
            daemon.wait()
    return ready_s, calls_ms


def measure_robotd():
    with Simulation.running(duck_timeout_s=None) as sim:
        with sim.connect() as robotd:
            calls_ms = list(paced_ms(lambda: robotd.call("robot.health")))
        ready_s = []
        for _ in range(STARTS):
            time.sleep(6)  # The simulator restarts at once a service that had run steadily.
            pid = sim.pid()
            start = time.monotonic()
            os.killpg(pid, signal.SIGKILL)
            wait_for(lambda pid=pid: sim.pid() != pid)
            wait_for(lambda: (ask(sim.socket(), "robot.health") or {}).get("healthy"))
            ready_s.append(time.monotonic() - start)
    return ready_s, calls_ms


def measure():
    program = install("reachy-mini-daemon", "reachy-mini==1.16.0")
    rival = "reachy-mini"
    with Lan() as lan:
        host = lan.host()
        host.move(None)
        command = host.command(sys.executable, "-m", __name__, program)
        their_ready_s, their_ms = json.loads(subprocess.check_output(command, cwd=PROJECT))
    our_ready_s, our_ms = measure_robotd()
    for p in (50, 99):
        yield ratio(
            f"State call p{p}", percentile(our_ms, p), percentile(their_ms, p), "ms", rival, 1
        )
    ready_s = map(statistics.median, (our_ready_s, their_ready_s))
    yield ratio("Daemon start to ready", *ready_s, "s", rival, 1)


if __name__ == "__main__":
    print(json.dumps(measure_reachy(sys.argv[1])))
