"""The time from writing a command to robotd's socket until the servo's new goal is on the bus.

A tap relays the simulated bus and notes when the mouth's goal changes. `robot.mouth` is the one
command that no filter smooths. Commands go at seeded random times, so at any phase of the tick.
"""

import os
import queue
import random
import select
import tempfile
import threading
import time
import tty
from pathlib import Path

import serial

from actors.body.joints import JOINTS, MOUTH
from ducksim.world.settings import servo_port
from protocols import dynamixel as dxl
from tests.bench.figure import Figure, percentile
from tests.support.simulation import Simulation
from tests.support.waiting import wait_for

COMMANDS = 300
_GOALS = bytes([dxl.Instruction.SYNC_WRITE, dxl.GOAL.address, 0, 4, 0])


def tap(robot_end, world_port, changes):
    wait_for(world_port.exists)
    world = serial.Serial(str(world_port), dxl.BAUD)
    goal = None
    while True:
        readable, _, _ = select.select([robot_end, world.fd], [], [])
        if world.fd in readable:
            if not (reply := os.read(world.fd, 4096)):
                return
            os.write(robot_end, reply)
        if robot_end in readable:
            packets = os.read(robot_end, 4096)
            at = time.monotonic()
            os.write(world.fd, packets)
            goals = packets.partition(_GOALS)[2]
            mouth = goals[5 * MOUTH : 5 * MOUTH + 5]
            if mouth[:1] == bytes([JOINTS[MOUTH].servo_id]) and mouth != goal:
                goal = mouth
                changes.put(at)


def measure():
    robot_end, port = os.openpty()
    tty.setraw(port)
    changes = queue.Queue()
    rng = random.Random(0)
    took_ms = []
    settings = {"robotd.toml": {"bus": {"port": os.ttyname(port)}}}
    with tempfile.TemporaryDirectory(dir="/tmp") as root:
        sim = Simulation(Path(root), settings=settings, duck_timeout_s=None)
        arguments = (robot_end, servo_port(sim.layout()), changes)
        threading.Thread(target=tap, args=arguments, daemon=True).start()
        with sim, sim.connect() as robotd:
            for number in range(COMMANDS):
                time.sleep(rng.uniform(0.02, 0.04))
                while not changes.empty():
                    changes.get()
                sent_at = time.monotonic()
                robotd.notify("robot.mouth", open=0.2 + number % 2 / 2)
                took_ms.append((changes.get(timeout=5) - sent_at) * 1000)
    beside = f"one tick is 20 ms; p50 {percentile(took_ms, 50):.1f} ms"
    yield Figure("Intent to servo write, p99", percentile(took_ms, 99), "ms", 22, beside=beside)
