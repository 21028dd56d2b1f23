"""An auction through mosquitto, from `flock run` until the winner holds its lease and walks.

Every member is a real node on a connection of its own, with scripted motion. They all share this
process, so their clock is stepped, and each step waits for every message to arrive. The time is
therefore that of carrying and handling the messages, for all the members on one core; real
robots add the 1.5 s bidding window, but handle their messages in parallel.
Each figure is the median of three auctions.
"""

import asyncio
import contextlib
import statistics
import time
from unittest import mock

from actors.flock.node import Node
from actors.flock.tasks import MemberFactory
from actors.flock.timing import AUCTION_WINDOW_S
from protocols.flock import Start
from tests.bench.figure import Figure
from tests.support import flock_bus
from tests.support.mosquitto import Mosquitto
from tests.support.virtual_flock import APPROACHING, ScriptedRobot
from transports.mqtt import paho_connection

SIZES = (10, 100)
AUCTIONS = 3
TICKS_S = (0.1, 0.2, 0.3 + AUCTION_WINDOW_S, 0.4 + AUCTION_WINDOW_S, 0.5 + AUCTION_WINDOW_S)


class Flock:
    def __init__(self, size):
        self.now = 0.0
        self.sent = 0
        self.received = 0
        self.robots = {f"duck-{n}": ScriptedRobot(2 - n / size) for n in range(size)}
        self.nodes = {
            name: Node(name, -60, members=MemberFactory(role_actions=robot.role_actions))
            for name, robot in self.robots.items()
        }
        self.buses = {}

    def receiver(self, name):
        def on_message(message):
            self.received += 1
            self.nodes[name].receive((message,), self.now)
            self.publish(name)

        return on_message

    def publish(self, name):
        for message in self.nodes[name].take_outbox():
            self.sent += 1
            self.buses[name].publish(message)

    def tick(self, name):
        node = self.nodes[name]
        if node.member:
            self.robots[name].update_estimator(node.member.estimator, self.now)
        action = node.tick(self.now)
        self.publish(name)
        return action

    async def delivered(self):
        await flock_bus.until(lambda: self.received == self.sent * (len(self.nodes) - 1), 120)


async def auction(url, size, topic):
    """Returns the elapsed seconds, and the CPU seconds and received messages per member."""
    flock = Flock(size)
    async with contextlib.AsyncExitStack() as stack:
        for name in flock.nodes:
            joining = flock_bus.node(url, topic, on_remote=flock.receiver(name))
            flock.buses[name], _ = await stack.enter_async_context(joining)
        began = time.perf_counter()
        cpu_began = time.process_time()
        flock.nodes["duck-0"].start_run(Start(members=tuple(flock.nodes)), 0)
        flock.publish("duck-0")
        for now in TICKS_S:
            await flock.delivered()
            flock.now = now
            walking = [name for name in flock.nodes if flock.tick(name) is APPROACHING]
        assert walking == [f"duck-{size - 1}"], walking
        took_s = time.perf_counter() - began
        cpu_s = time.process_time() - cpu_began
        return took_s, cpu_s / size, flock.received / size


def measure():
    medians = {}
    with (
        # With 100 members on one loop, one iteration can outlast the normal keep-alive.
        mock.patch.object(paho_connection, "KEEPALIVE_S", 600),
        Mosquitto(settings=["max_queued_messages 0"]) as broker,
    ):
        for size in SIZES:
            runs = [asyncio.run(auction(broker.url, size, f"f{size}-{n}")) for n in range(AUCTIONS)]
            medians[size] = [statistics.median(column) for column in zip(*runs, strict=True)]
    for size, (took_s, cpu_s, received) in medians.items():
        each = f"each member: {received:.0f} messages, {1000 * cpu_s:.1f} ms of CPU"
        name = f"Auction, {size} members on one core"
        yield Figure(name, 1000 * took_s, "ms", at_most=2000, beside=each)
    few, many = SIZES
    others = (many - 1) / (few - 1)
    for column, what in ((2, "messages"), (1, "CPU time")):
        growth = medians[many][column] / medians[few][column]
        beside = f"it has {others:g} times as many other members"
        name = f"A member's {what}, at {many} members over {few}"
        yield Figure(name, growth, "times", at_most=others, beside=beside)
