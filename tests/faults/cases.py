"""Draws a case from a seed: one order, its transport, and two or three faults around it."""

import os
import random
from dataclasses import dataclass

from actors.body.joints import JOINTS

CARRIES = {
    "unix": ("stop", "halt", "relax", "shutdown"),
    "websocket": ("stop", "halt", "relax", "shutdown"),
    "webrtc": ("stop", "halt", "relax", "shutdown"),
    "ble": ("halt",),
    "mqtt": ("stop",),
    "gamepad": ("shutdown",),
}
PROCESSES = ("control", "socket", "io", "supervisor", "robotd", "gateway", "configd")
"""robotd's four processes, all of them at once, the order's gateway, and the whole of configd."""


@dataclass(frozen=True)
class Fault:
    kind: str
    detail: object
    at_s: float
    """When it begins, counted from the order."""


@dataclass(frozen=True)
class Case:
    order: str
    transport: str
    notification: bool
    faults: tuple[Fault, ...]
    hold_s: float
    """How long after the order the faults end."""
    driver: str = "twist"

    def details(self, *kinds):
        return [fault.detail for fault in self.faults if fault.kind in kinds]


def seeds(default_count):
    first = int(os.environ.get("FAULT_SEED", "0"))
    return range(first, first + int(os.environ.get("FAULT_CASES", default_count)))


def draw(seed):
    """Consecutive seeds go through every order on every transport that carries it."""
    rng = random.Random(seed)
    pairs = [(order, transport) for transport, orders in CARRIES.items() for order in orders]
    order, transport = pairs[seed * 7 % len(pairs)]
    kinds = rng.sample(
        ("bus", "heat", "battery", "disk", "queue", "kill", "freeze"),
        counts=(3, 1, 1, 2, 4, 4, 3),
        k=rng.choice((2, 3)),
    )
    faults = [_draw_fault(rng, kind) for kind in kinds]
    if kinds.count("disk") > 1:  # There is only one disk to break.
        faults[kinds.index("disk")] = _draw_fault(rng, "kill")
    return Case(
        order,
        transport,
        notification=order != "shutdown" and rng.random() < 0.25,
        faults=tuple(sorted(faults, key=lambda fault: fault.at_s)),
        hold_s=rng.choice((0.6, 1.5, 3.0)),
        driver=rng.choice(("twist", "goal", "behaviour", "skill")),
    )


def _draw_fault(rng, kind):
    joint = rng.choice(JOINTS).name
    details = {
        "bus": (
            {"kind": "silent", "joint": joint},
            {"kind": "silent", "joint": joint, "share": 0.5},
            {"kind": "silent", "joint": "imu"},
            {"kind": "corrupt", "share": 0.2},
            {"kind": "lost_reads", "count": 5},
            {"kind": "lost_reads", "count": 100},
            {"kind": "brown_out", "joint": joint},
            {"kind": "unplugged"},
        ),
        "heat": ({"kind": "heat", "joint": rng.choice(JOINTS).name, "celsius": 72},),
        "battery": ({"kind": "volts", "volts": 5.5},),
        "disk": ("full", "read-only", "stalled"),
        "queue": ("calls", "notifications", "unread calls", "others' stops", "idle connections"),
        "kill": PROCESSES,
        "freeze": PROCESSES,
    }
    if kind == "queue":
        return Fault(kind, rng.choice(details[kind]), 0.0)
    at_s = rng.choice((-1.2, -0.5, -0.1, -0.02, 0.02, 0.1, 0.5))
    return Fault(kind, rng.choice(details[kind]), at_s)
