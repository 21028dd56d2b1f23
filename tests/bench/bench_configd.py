"""Measures configd alone, with its real backends and fake system services on a private bus.

The idle figure covers 15 s with only the calls that btd makes for its advertisement:
`system.info` and `net.status` every 5 s. Memory is that of the whole process tree, after a join
and a scan. Its target is shared with updaterd and btd, so `bench_recovery` checks it.
"""

import time

from tests.bench.figure import Figure, cpu_s, percentile, pss_mb
from tests.support.configd import HOME_KEY, Board
from tests.support.socket_client import SocketClient


def measure():
    with Board() as board, board.fresh_state(), SocketClient(board.socket) as btd:
        btd.call("net.connect", ssid="home", psk=HOME_KEY)
        btd.call("net.scan")
        tree = board.daemon.tree()
        used_s = cpu_s(tree)
        started = time.monotonic()
        for _ in range(3):
            btd.call("system.info")
            btd.call("net.status")
            time.sleep(5)
        idle = 100 * (cpu_s(tree) - used_s) / (time.monotonic() - started)
        yield Figure("configd idle", idle, "% of a core", at_most=0.5)
        yield Figure("configd memory (PSS)", pss_mb(tree), "MB")
        took_ms = []
        for _ in range(100):
            started = time.monotonic()
            btd.call("net.status")
            took_ms.append(1000 * (time.monotonic() - started))
        yield Figure("net.status, median", percentile(took_ms, 50), "ms")
