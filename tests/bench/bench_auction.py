"""An auction through mosquitto, from `flock run` until the winner holds its lease and walks.

Every member is a real node on a connection of its own, with a scripted body. They all share this
process, so their clock is stepped, and each step waits for every message to arrive. The time is
therefore that of carrying and handling the messages, for all the members on one core; robots add
the 1.5 s window, and share out the handling. Each figure is the median of three auctions.
"""

import asyncio
import contextlib
import statistics
import time
from unittest import mock

from actors.flock.node import Node
from actors.flock.timing import WINDOW_S
from protocols.flock import Start
from tests.bench.figure import Figure
from tests.support import flock_bus
from tests.support.mosquitto import Mosquitto
from tests.support.virtual_flock import WALKING_UP, Body
from transports.mqtt import session

SIZES = (10, 100)
AUCTIONS = 3
TICKS_S = (0.1, 0.2, 0.3 + WINDOW_S, 0.4 + WINDOW_S, 0.5 + WINDOW_S)


class Flock:
    def __init__(self, size):
        self.now, self.sent, self.heard = 0.0, 0, 0
        self.bodies = {f"duck-{n}": Body(2 - n / size) for n in range(size)}
        self.nodes = {
            name: Node(name, -60, manoeuvres=body.manoeuvres) for name, body in self.bodies.items()
        }
        self.buses = {}

    def receiver(self, name):
        def hear(message):
            self.heard += 1
            self.nodes[name].hear((message,), self.now)
            self.publish(name)

        return hear

    def publish(self, name):
        for message in self.nodes[name].take():
            self.sent += 1
            self.buses[name].publish(message)

    def tick(self, name):
        node = self.nodes[name]
        if node.member:
            self.bodies[name].sense(node.member.senses, self.now)
        act = node.tick(self.now)
        self.publish(name)
        return act

    async def delivered(self):
        await flock_bus.until(lambda: self.heard == self.sent * (len(self.nodes) - 1), 120)


async def auction(url, size, topic):
    """Seconds, then CPU seconds and messages for each member."""
    flock = Flock(size)
    async with contextlib.AsyncExitStack() as stack:
        for name in flock.nodes:
            joining = flock_bus.node(url, topic, on_remote=flock.receiver(name))
            flock.buses[name], _ = await stack.enter_async_context(joining)
        began, cpu_began = time.perf_counter(), time.process_time()
        flock.nodes["duck-0"].start(Start(members=tuple(flock.nodes)), 0)
        flock.publish("duck-0")
        for now in TICKS_S:
            await flock.delivered()
            flock.now = now
            walking = [name for name in flock.nodes if flock.tick(name) is WALKING_UP]
        assert walking == [f"duck-{size - 1}"], walking
        took_s, cpu_s = time.perf_counter() - began, time.process_time() - cpu_began
        return took_s, cpu_s / size, flock.heard / size


def measure():
    medians = {}
    with (
        # With 100 members on one loop, a turn of it can outlast one robot's keep-alive.
        mock.patch.object(session, "KEEPALIVE_S", 600),
        Mosquitto(settings=["max_queued_messages 0"]) as broker,
    ):
        for size in SIZES:
            runs = [asyncio.run(auction(broker.url, size, f"f{size}-{n}")) for n in range(AUCTIONS)]
            medians[size] = [statistics.median(column) for column in zip(*runs, strict=True)]
    for size, (took_s, cpu_s, heard) in medians.items():
        each = f"each member: {heard:.0f} messages, {1000 * cpu_s:.1f} ms of CPU"
        yield Figure(f"Auction, {size} members on one core", 1000 * took_s, "ms", beside=each)
    few, many = SIZES
    others = (many - 1) / (few - 1)
    for column, what in ((2, "messages"), (1, "CPU time")):
        growth = medians[many][column] / medians[few][column]
        beside = f"it has {others:g} times as many fellows"
        name = f"A member's {what}, at {many} members over {few}"
        yield Figure(name, growth, "times", at_most=others, beside=beside)
