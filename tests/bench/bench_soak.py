"""Half an hour of all eight services under the full load of `load.py`.

Memory and descriptors are summed over the services' processes every 2 s. The first minute starts
after one minute of load, in which the media libraries are loaded and the black box fills. Each
figure compares medians, as remote sessions come and go.
"""

import statistics
import time

from tests.bench.bench_robot import trees
from tests.bench.figure import Figure, pss_mb, ratio
from tests.bench.load import full_load
from tests.support.remote import RemoteDuck

MINUTES = 30


def minute(duck):
    """One minute's medians: the total of open descriptors, and each service's PSS."""
    samples = []
    until = time.monotonic() + 60
    while time.monotonic() < until:
        services = trees(duck)
        descriptors = sum(process.num_fds() for tree in services.values() for process in tree)
        samples.append([descriptors, *map(pss_mb, services.values())])
        time.sleep(2)
    descriptors, *memory = map(statistics.median, zip(*samples, strict=True))
    return descriptors, dict(zip(services, memory, strict=True))


def measure():
    with RemoteDuck.running(services=None, rescue=True) as duck, full_load(duck):
        time.sleep(60)
        minutes = [minute(duck) for _ in range(MINUTES)]
    (first_fds, first), (last_fds, last) = minutes[0], minutes[-1]
    name = f"after {MINUTES} minutes under load"
    against = "the first minute"
    yield ratio(f"Memory {name}", sum(last.values()), sum(first.values()), "MB", against, 1.05)
    yield ratio(f"Descriptors {name}", last_fds, first_fds, "", against, 1.05)
    half = minutes[MINUTES // 2][1]
    grown = ", ".join(f"{daemon} {last[daemon] - half[daemon]:+.1f}" for daemon in last)
    late_mb = sum(last.values()) - sum(half.values())
    yield Figure("Memory gained in the second half", late_mb, "MB", beside=grown)
