"""The faults of a chaos run. Each yields its description, and the services that it may take down.

A fault makes all its random choices first, so that a seed gives the same faults on any machine.
"""

import contextlib
import json
import socket
import threading
import time

from actors.body.joints import JOINTS
from protocols.services import UPDATERD
from protocols.system import DAEMONS
from tests.chaos import orders
from tests.chaos.robot import SERVICES, eventually, ignoring_down_services
from transports.unix.call_router import MAX_CLIENTS

_RELEASES = ("0.1.0", "0.1.1")
_JUNK = (b"{nope\n", b"\xff\xfe\n", b"[" * 5000 + b"\n", b"x" * 70_000, b'{"jsonrpc":"2.0","id":1')
_HELLO = b'{"jsonrpc":"2.0","id":1,"method":"hello","params":{"api_version":41}}\n'
_STREAMS = {"robotd": "robot.subscribe", "tofd": "tof.stream", "mediad": "media.watch"}


class PoweredOffError(Exception):
    """An earlier fault of the round has switched the robot off, so this one has no target."""


def _wait_for_target(duck, find, name):
    def attempt():
        if duck.powered_off:
            raise PoweredOffError
        return find()

    return eventually(attempt, f"{name} to be started again")


def _choose_processes(duck, rng):
    """A daemon's supervisor, one of its workers or, one time in ten, all its processes."""
    daemon = rng.choice((*DAEMONS, "robotd", "robotd"))
    which = rng.random()
    processes = _wait_for_target(duck, lambda: duck.processes(daemon), daemon)
    if which < 0.1:
        return daemon, processes, f"all of {daemon}"
    index = int((which - 0.1) / 0.9 * len(processes))
    name = f"worker {index} of {len(processes) - 1}" if index else "supervisor"
    return daemon, [processes[index]], f"{daemon}'s {name}"


def _signal_all(processes, action):
    for process in processes:
        with ignoring_down_services():
            getattr(process, action)()


def kill(duck, rng):
    daemon, processes, name = _choose_processes(duck, rng)
    _signal_all(processes, "kill")
    yield f"kill {name}", {daemon}


def freeze(duck, rng):
    daemon, processes, name = _choose_processes(duck, rng)
    _signal_all(processes, "suspend")
    try:
        yield f"freeze {name}", {daemon}
    finally:
        _signal_all(processes, "resume")


def corrupt_bus(duck, rng):
    joint = rng.choice(JOINTS).name
    fault = rng.choice(
        [
            {"kind": "corrupt", "share": rng.choice((0.01, 0.2))},
            {"kind": "lost_reads", "count": rng.choice((1, 3, 50))},
            {"kind": "silent", "joint": joint, "share": rng.choice((0.1, 1.0))},
            {"kind": "brown_out", "joint": joint},
            {"kind": "frozen_imu"},
            {"kind": "no_power"},
            {"kind": "unplugged"},
        ]
    )
    duck.inject(**fault)
    try:
        yield f"bus: {' '.join(map(str, fault.values()))}", set()
    finally:
        duck.clear_bus()


def heat(duck, rng):
    fault = {"kind": "heat", "joint": rng.choice(JOINTS).name, "celsius": 72}
    duck.lasting_faults["heat"] = fault
    duck.inject(**fault)
    yield f"heat {fault['joint']}", set()


def empty_battery(duck, rng):
    duck.lasting_faults["battery"] = {"kind": "volts", "volts": rng.choice((5.5, 6.2))}
    duck.inject(**duck.lasting_faults["battery"])
    yield "empty the battery", set(DAEMONS)


def break_disk(duck, rng):
    """The disk of `/var/lib/robot`. A stall ends by itself, as no process can restart during it."""
    how = rng.choice(("fill", "make_read_only", "stall"))
    ending = threading.Timer(rng.uniform(2, 5), duck.disk.repair)
    duck.disk.repair()
    getattr(duck.disk, how)()
    if how == "stall":
        ending.start()
    try:
        yield f"disk: {how}", set()
    finally:
        ending.cancel()
        duck.disk.repair()


def order(duck, rng):
    """Not a fault, but what the faults must not defeat."""
    name = rng.choices(("stop", "halt", "relax", "shutdown"), (4, 4, 2, 1))[0]
    transport = rng.choice(("unix", "websocket", "ble")[: 3 if name == "halt" else 2])
    outcome = orders.send(duck, name, transport)
    yield f"{name} over {transport}: {outcome}", set(DAEMONS) if name == "shutdown" else set()


def flood(duck, rng):
    """Send junk and calls as fast as the service takes them, and never read a reply."""
    service = rng.choice(SERVICES)
    lines = [*rng.sample(_JUNK, 3), b"\n" + _HELLO * 200]
    stop_event = threading.Event()

    def send():
        while not stop_event.wait(0.05):
            with ignoring_down_services(), socket.socket(socket.AF_UNIX) as client:
                client.settimeout(0.3)
                client.connect(str(duck.socket(service)))
                while not stop_event.is_set():
                    client.sendall(b"".join(lines))

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield f"flood {service.name}", set()
    finally:
        stop_event.set()
        thread.join()


def abandon(duck, rng):
    """Clients that subscribe, send half a line, and then neither read nor disconnect."""
    service = rng.choice(SERVICES)
    count = rng.choice((5, 30, MAX_CLIENTS + 20))
    subscribe = {"jsonrpc": "2.0", "id": 1, "method": _STREAMS.get(service.name, "hello")}
    with contextlib.ExitStack() as clients:
        for _ in range(count):
            client = clients.enter_context(socket.socket(socket.AF_UNIX))
            client.settimeout(0.3)
            with ignoring_down_services():
                client.connect(str(duck.socket(service)))
                client.sendall(json.dumps({**subscribe, "params": {}}).encode() + b'\n{"half')
        full = {service.name} if count > MAX_CLIENTS / 4 else set()
        yield f"abandon {count} connections to {service.name}", full


def cut_broker(duck, rng):
    action = rng.choice(("kill", "suspend"))
    broker = _wait_for_target(duck, duck.broker, "the broker")
    _signal_all([broker], action)
    try:
        yield f"{action} the broker", set()
    finally:
        _signal_all([broker], "resume")


def interrupt_update(duck, rng):
    """Start an update, and some time into it kill its worker or all of updaterd."""
    after_s = rng.uniform(0, 8)
    whole = rng.random() < 0.5
    broken = rng.random() < 0.25
    outcome = "no update could start"
    with ignoring_down_services(), duck.drivers.paused(), duck.connect(UPDATERD) as updaterd:
        other = next(each for each in _RELEASES if each != duck.installed())
        params = {
            "component": "daemon",
            "target": "staging" if broken else {"exact": other},
            "options": {"interrupt_sessions": True},
        }
        updaterd.send(id=1, method="update.apply", params=params)
        updaterd.read()
        time.sleep(after_s)
        outcome = f"cut an update short in phase {duck.call('update.status', UPDATERD)[0]['phase']}"
        processes = duck.processes("updaterd")
        _signal_all(processes if whole else processes[-1:], "kill")
    yield outcome, set(DAEMONS)


FAULTS = {
    fault.__name__: (contextlib.contextmanager(fault), weight)
    for fault, weight in (
        (kill, 30),
        (freeze, 25),
        (corrupt_bus, 15),
        (flood, 10),
        (abandon, 10),
        (cut_broker, 6),
        (interrupt_update, 4),
        (heat, 5),
        (empty_battery, 2),
        (break_disk, 10),
        (order, 25),
    )
}
