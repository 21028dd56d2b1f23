"""Real nodes with scripted bodies, on a network that can do its worst, in virtual time."""

import heapq
import itertools
import math
from dataclasses import dataclass
from random import Random
from types import SimpleNamespace as Fake

from actors.flock.node import Node
from actors.flock.role_behaviours import Act
from actors.flock.timing import SWING_S
from protocols.flock import ProgressParams, Start
from protocols.flock_messages import Done, OrderStatus, Role

DEADMAN_S = 0.5
WALKING_UP, STILL, BIDDING = Act(vx=0.12), Act(), Act(bid=True)
STANDING = Fake(
    t_ns=0,
    odom=Fake(position=(0, 0, 0), yaw=0),
    safety=Fake(fallen=False),
    policy="walk",
    halted_by=None,
)


class Body:
    """Sees the ball `distance_m` away, if at all, and takes `walk_s` to reach it."""

    def __init__(self, distance_m, walk_s=3.0, kicks=(0.8,)):
        self.distance_m, self.walk_s, self.state = distance_m, walk_s, STANDING
        self._kicks = itertools.cycle(kicks)
        self.manoeuvres = {
            Role.SEARCH: self._search,
            Role.KICK: self._kick,
            Role.YIELD: self._wait,
            Role.SPOT: self._wait,
            Role.JUDGE: self._judge,
        }

    def sense(self, senses, now):
        ball = self.distance_m and Fake(trunk=Fake(position=(self.distance_m, 0, 0)))
        senses.feel(self.state, now)
        senses.see(Fake(t_ns=0, ball=ball), now)

    def _search(self, job, _):
        yield STILL
        while self.distance_m:
            yield BIDDING
        return Done(status=OrderStatus.SEARCH_EMPTY)

    def _kick(self, job, _):
        yield from _repeat(job, WALKING_UP, self.walk_s)
        yield Act(skill="kick_left")
        yield from _repeat(job, STILL, SWING_S if self.walk_s else 0)
        if job.task.roles:
            return Done(status=OrderStatus.KICK_DONE)
        moved_m = next(self._kicks)
        return Done(status=OrderStatus.KICKED if moved_m else OrderStatus.MISS, moved_m=moved_m)

    def _judge(self, job, _):
        yield STILL
        moved_m = next(self._kicks)
        return Done(status="moved" if moved_m else "not_moved", moved_m=moved_m)

    def _wait(self, job, _):
        while True:
            yield STILL


def _repeat(job, act, seconds):
    until = job.senses.now + seconds
    while job.senses.now < until:
        yield act


@dataclass(eq=False)
class Machine:
    name: str
    body: Body
    offset_s: float
    rate: float
    node: Node | None = None
    act: Act | None = None
    side: int = 0
    """Machines hear each other only on the same side of a partition."""
    mute: bool = False
    deaf: bool = False
    frozen_until: float = -math.inf
    walks_until: float = -math.inf
    swings_until: float = -math.inf


class VirtualFlock:
    """Every step checks that no two bodies are walking up to the ball or kicking it."""

    def __init__(self, bodies, seed=0, *, loss=0.0, repeats=0.0, delay_s=0.0, tick_s=0.25):
        self.random, self.now, self.tick_s = Random(seed), 0.0, tick_s
        self.loss, self.repeats, self.delay_s = loss, repeats, delay_s
        self.published, self.kickers = [], []
        self._flying, self._numbers = [], itertools.count()
        self.machines = []
        for name, body in bodies.items():
            self.add(name, body)

    def __getitem__(self, name):
        return next(machine for machine in self.machines if machine.name == name)

    def add(self, name, body):
        offset_s, rate = self.random.uniform(-600, 600), self.random.uniform(0.996, 1.004)
        self.machines.append(machine := Machine(name, body, offset_s, rate))
        self.boot(machine, ago_s=60)
        return machine

    def boot(self, machine, ago_s=0):
        machine.node = Node(
            machine.name,
            self.clock(machine) - ago_s,
            manoeuvres=machine.body.manoeuvres,
            new_id=lambda: f"{self.random.getrandbits(48):012x}",
        )
        machine.node.link(True, self.clock(machine))

    def clock(self, machine):
        return machine.offset_s + machine.rate * self.now

    def start(self, name, **start):
        machine = self[name]
        start.setdefault("members", tuple(each.name for each in self.machines))
        machine.node.start(Start(**start), self.clock(machine))
        self._publish(machine)
        return machine.node

    def inject(self, *messages):
        for machine in self.machines:
            machine.node.hear(messages, self.clock(machine))
            self._publish(machine)

    def run(self, seconds):
        end = self.now + seconds
        self.until(lambda: self.now >= end, seconds + 1)

    def until(self, condition, within_s=200):
        end = self.now + within_s
        while not condition():
            assert self.now < end, "it never happened"
            self.step()

    def finish(self, node):
        self.until(lambda: node.coordinator.outcome)
        return node.progress(ProgressParams())

    def step(self):
        self.now += self.tick_s
        while self._flying and self._flying[0][0] <= self.now:
            _, _, machine, message = heapq.heappop(self._flying)
            if machine.frozen_until > self.now:
                self._fly(machine.frozen_until, machine, message)
            elif machine.node:
                machine.node.hear((message,), self.clock(machine))
                self._publish(machine)
        for machine in self.machines:
            if machine.node and machine.frozen_until <= self.now:
                self._tick(machine)
        busy = [m.name for m in self.machines if max(m.walks_until, m.swings_until) > self.now]
        assert len(busy) <= 1, f"two kickers at {self.now} s: {busy}"
        if busy and self.kickers[-1:] != busy:
            self.kickers += busy

    def _tick(self, machine):
        node, now = machine.node, self.clock(machine)
        if node.member:
            machine.body.sense(node.member.senses, now)
        act = machine.act = node.tick(now)
        machine.walks_until = self.now + DEADMAN_S if act is WALKING_UP else -math.inf
        if act and act.skill:
            machine.swings_until = self.now + 0.95 * SWING_S
        self._publish(machine)

    def _publish(self, sender):
        random = self.random.random
        for message in sender.node.take():
            self.published.append(message)
            for machine in () if sender.mute else self.machines:
                reached = machine is not sender and machine.side == sender.side and not machine.deaf
                if reached and random() >= self.loss:
                    self._fly(self.now + self.delay_s * random() ** 4, machine, message)
                    if random() < self.repeats:
                        self._fly(self.now + 30 * random() ** 2, machine, message)

    def _fly(self, at, machine, message):
        heapq.heappush(self._flying, (at, next(self._numbers), machine, message))
