"""An update with this checkout's real release, built at the level that `release build` uses.

Verify and unpack: the engine's own two calls, against `sha256sum`, `minisign -V` and `tar --zstd`
on the same file. They take turns, three times each, and the medians are compared. The cache is
warm, and flushed between turns.

The rest comes from a simulated duck's updaterd, which fetches that release from a static site on
loopback as a dry run. The worker's memory is its peak resident set, shared pages included.
robotd's rate is its ticks over the wall-clock time of the run. For a code-only update, the engine
stages the next release beside that one, and the site counts every byte that it sends.
"""

import contextlib
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from protocols.services import UPDATERD
from tests.bench.figure import Figure, cpu_s, pss_mb
from tests.rigs.releases import Publisher
from tests.support.daemon import Daemon
from tests.support.releases import Board
from tests.support.repository import Site
from tests.support.simulation import Simulation
from tests.support.socket_client import SocketClient, ask
from tests.support.tick_count import TickCount
from tests.support.waiting import wait_for
from updater import archive, trust
from updater.file_operations import Disk
from updater.release.packing import DEFAULT_LEVEL

IDLE_S = 6


def measure():
    with tempfile.TemporaryDirectory(prefix="dt-", dir="/tmp") as scratch:
        scratch = Path(scratch)
        publisher = Publisher(scratch, python="{}.{}".format(*sys.version_info))
        manifest_path = publisher.publish("1.0.0", level=DEFAULT_LEVEL)
        keyring = trust.Keyring(publisher.public_key)
        manifest, _ = keyring.manifest(manifest_path.read_bytes(), signature(manifest_path))
        yield from verify_and_unpack(publisher, keyring, manifest, scratch / "tree")
        with Site(publisher.folder) as site:
            yield from on_a_standing_duck(publisher, site, scratch / "sim")
            yield from code_only(publisher, site, manifest, scratch / "board")
        yield from idle(scratch / "idle")


def signature(path):
    return Path(f"{path}.minisig").read_bytes()


def verify_and_unpack(publisher, keyring, manifest, tree):
    artifact = publisher.folder / manifest.url

    def ours():
        keyring.verify_artifact(artifact, manifest, signature(artifact))
        archive.unpack(artifact, tree, archive.Limits(manifest.unpacked_size, 50_000), Disk())

    def theirs():
        for command in (
            ["sha256sum", artifact],
            ["minisign", "-V", "-p", publisher.public_key, "-m", artifact],
            ["tar", "--zstd", "-xf", artifact, "-C", tree],
        ):
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    times = {ours: [], theirs: []}
    for work in (ours, theirs) * 3:
        tree.mkdir()
        Disk().flush_all(tree)
        began = time.perf_counter()
        work()
        times[work].append(time.perf_counter() - began)
        shutil.rmtree(tree)
    ours_s, theirs_s = map(statistics.median, times.values())
    beside = f"{ours_s:.2f} s against {theirs_s:.2f} s, for {manifest.size / 1e6:.0f} MB"
    name = "Verify and unpack, over sha256sum + minisign + tar"
    yield Figure(name, ours_s / theirs_s, "times", at_most=1.3, beside=beside)


def peak_mb(pid):
    with contextlib.suppress(OSError, TypeError):
        return (
            int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024e-6
        )
    return 0


def on_a_standing_duck(publisher, site, root):
    with (
        Simulation(root, services=("robotd",), duck_timeout_s=None) as sim,
    ):
        board = Board(sim.layout().root)
        board.configure(component=f'source = {{ type = "http", url = "{site.url}" }}')
        shutil.copy(publisher.public_key, board.keys)
        with (
            Daemon("updaterd", board.root, env={"no_proxy": "127.0.0.1"}) as updaterd,
            SocketClient(sim.socket(UPDATERD), timeout_s=600) as client,
            sim.connect() as robotd,
            ThreadPoolExecutor() as pool,
        ):
            wait_for(lambda: ask(sim.socket(UPDATERD), "update.check", component="daemon"))
            before = TickCount.of(robotd.call("robot.health"))
            params = {"component": "daemon", "target": "latest", "options": {"dry_run": True}}
            run = pool.submit(client.call, "update.apply", **params)
            memory_mb = 0
            while not run.done():
                memory_mb = max(memory_mb, peak_mb(updaterd.pid("job")))
                time.sleep(0.05)
            after = TickCount.of(robotd.call("robot.health"))
            assert run.result()["outcome"] == "dry_run_passed"
    yield Figure("Update worker's peak memory", memory_mb, "MB", at_most=64)
    beside = f"{after.missed - before.missed} of {after.ticks - before.ticks} ticks missed"
    yield Figure(
        "robotd during a download and unpack",
        after.hz_since(before),
        "Hz",
        at_least=49,
        beside=beside,
    )


def code_only(publisher, site, whole, root):
    def edit(layer):
        with (layer / "lib/protocols/services.py").open("a") as file:
            file.write("CHANGED = True\n")

    board = Board(root)
    board.configure(component=f'source = {{ type = "http", url = "{site.url}" }}')
    shutil.copy(publisher.public_key, board.keys)
    tree = board.component.store.path(whole.version)
    archive.unpack(publisher.folder / whole.url, tree, archive.Limits(2**31, 50_000), Disk())
    board.component.store.set_link("current", whole.version)
    publisher.publish("1.0.1", edit)
    site.sent_bytes = 0
    assert board.apply(dry_run=True).candidate == "1.0.1"
    beside = f"{site.sent_bytes / 1e6:.2f} of {whole.size / 1e6:.0f} MB"
    yield Figure(
        "Download for a code-only update",
        100 * site.sent_bytes / whole.size,
        "%",
        at_most=2,
        beside=beside,
    )


def idle(root):
    with Daemon("updaterd", root) as updaterd:
        wait_for(lambda: "job is ready" in updaterd.log)
        wait_for(lambda: not psutil.pid_exists(updaterd.pid("job")))
        before = cpu_s(tree := updaterd.tree())
        time.sleep(IDLE_S)
        busy = (cpu_s(tree) - before) / IDLE_S
        memory_mb = pss_mb(tree)
    yield Figure("updaterd, idle", 100 * busy, "% of a core", at_most=0.5)
    yield Figure("updaterd's memory, idle (PSS)", memory_mb, "MB")
