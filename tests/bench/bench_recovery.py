"""Measures the idle recovery path: configd, updaterd and btd, with their real backends.

BlueZ and NetworkManager are stand-ins on a private bus, and are not counted. First a phone joins
wifi and installs a release, so that whatever those load is loaded. Idle is the next 20 s, in which
btd advertises. Each figure covers a service's whole process tree. PSS shares a library's pages
among every process that maps them, so run it with no other Python running.
"""

import contextlib
import tempfile
import time
from pathlib import Path

from tests.bench.figure import Figure, cpu_s, pss_mb
from tests.support import releases
from tests.support.daemon import Daemon
from tests.support.fake_bluez import Phone, RobotBluez
from tests.support.network_manager import NetworkManager, Router
from tests.support.private_bus import PrivateBus
from tests.support.socket_client import ask
from tests.support.waiting import wait_for

IDLE_S = 20
HEAVY = ("/numpy/", "/av/", "/onnxruntime/")


def measure():
    with contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory("", "dt-", "/tmp")))
        daemons = _start_and_use(root, stack)
        trees = {name: daemon.tree() for name, daemon in daemons.items()}
        used_s = {name: cpu_s(tree) for name, tree in trees.items()}
        started = time.monotonic()
        time.sleep(IDLE_S)
        for name, tree in trees.items():
            idle = 100 * (cpu_s(tree) - used_s[name]) / (time.monotonic() - started)
            yield Figure(f"Recovery path: {name} idle", idle, "% of a core", at_most=0.5)
        everything = [process for tree in trees.values() for process in tree]
        shares = ", ".join(f"{name} {pss_mb(tree):.0f}" for name, tree in trees.items())
        memory = pss_mb(everything)
        yield Figure("Recovery path: memory (PSS)", memory, "MB", at_most=150, beside=shares)
        maps = "".join(Path(f"/proc/{process.pid}/maps").read_text() for process in everything)
        loaded = len([library for library in HEAVY if library in maps])
        yield Figure("Recovery path: loads of numpy, av, onnxruntime", loaded, "", at_most=0)


def _start_and_use(root, stack):
    no_units = 'on_apply.action = "none"\nhealth.probe = "none"'
    board = releases.Board(root, component=f"{releases.LOCAL_SOURCE}\n{no_units}")
    board.install("1.0.0")
    board.publish("1.1.0")
    bus = stack.enter_context(PrivateBus(root))
    stack.callback(NetworkManager(bus, [Router(b"home", "correct-horse", 80)]).start().stop)
    bluez = RobotBluez(bus)
    bus.run(bluez.start())
    daemons = {}
    for name in ("configd", "updaterd", "btd"):
        daemons[name] = Daemon(name, root, env=bus.env).__enter__()
        stack.callback(_close_quietly, daemons[name])
    idle_processes = len(daemons["updaterd"].tree())
    wait_for(lambda: bluez.advert, "an advertisement")
    pin = ask(root / "run/configd.sock", "system.pairingPin")["pin"]
    with Phone(bluez, mtu=185) as phone:
        assert phone.call("system.authenticate", pin=pin)["authenticated"]
        assert phone.call("net.connect", ssid="home", psk="correct-horse")["outcome"] == "connected"
        assert phone.call("update.apply", component="daemon", target="latest")["to"] == "1.1.0"
    wait_for(lambda: any(bluez.advert["ManufacturerData"][0xFFFF].value), "the new address")
    wait_for(
        lambda: len(daemons["updaterd"].tree()) <= idle_processes, "the update's worker to end"
    )
    return daemons


def _close_quietly(daemon):
    with contextlib.redirect_stdout(None):  # Its log would land in the table.
        daemon.close()
