"""Real flock nodes with scripted robots, on a simulated unreliable network, in virtual time."""

import heapq
import itertools
import math
from dataclasses import dataclass
from random import Random
from types import SimpleNamespace as Fake

from actors.flock.behaviour.member import RunRequest
from actors.flock.kick.member import KickMember
from actors.flock.kick.role_actions import Action, GoalRequest
from actors.flock.node import Node
from actors.flock.tasks import MemberFactory
from actors.flock.timing import KICK_S
from protocols import behaviour, goal
from protocols.flock import Start
from protocols.flock_messages import Done, OrderStatus, Role

DEADMAN_S = 0.5
APPROACHING = Action(GoalRequest(goal.APPROACH, goal.Approach()))
STILL = Action()
BIDDING = Action(bid=True)
STANDING = Fake(
    t_ns=0,
    odom=Fake(position=(0, 0, 0), yaw=0),
    safety=Fake(fallen=False),
    policy="walk",
    halted_by=None,
    busy=None,
)


class ScriptedRobot:
    """Sees the ball `distance_m` away (None for never), and takes `walk_s` to reach it.

    `kicks` gives how far each kick moves the ball, in metres.
    """

    def __init__(self, distance_m, walk_s=3.0, kicks=(0.8,)):
        self.distance_m = distance_m
        self.walk_s = walk_s
        self.state = STANDING
        self.behaviour_starts = {}
        self._kicks = itertools.cycle(kicks)
        self.role_actions = {
            Role.SEARCH: self._search,
            Role.KICK: self._kick,
            Role.YIELD: self._wait,
            Role.SPOT: self._wait,
            Role.JUDGE: self._judge,
        }

    def update_estimator(self, estimator, now):
        ball = self.distance_m and Fake(trunk=Fake(position=(self.distance_m, 0, 0)))
        estimator.on_state(self.state, now)
        estimator.on_features(Fake(t_ns=0, ball=ball), now)

    def run_behaviour(self, request, now):
        """Stands in for configd. The program takes `walk_s`, and returns its index and count."""
        if request.starts_in_s is not None:
            self.behaviour_starts.setdefault(request.run_id, now + max(0, request.starts_in_s))
        running_s = now - self.behaviour_starts.get(request.run_id, math.inf)
        state = "ready" if running_s < 0 else "running" if running_s < self.walk_s else "finished"
        result = [request.index, request.count]
        return behaviour.Behaviour(
            name=request.name, state=state, enabled=False, permissions=(), result=result
        )

    def _search(self, run, _):
        yield STILL
        while self.distance_m:
            yield BIDDING
        return Done(status=OrderStatus.SEARCH_EMPTY)

    def _kick(self, run, _):
        yield from _repeat(run, APPROACHING, self.walk_s)
        yield Action(skill="kick_left")
        yield from _repeat(run, STILL, KICK_S if self.walk_s else 0)
        if run.task.roles:
            return Done(status=OrderStatus.KICK_DONE)
        moved_m = next(self._kicks)
        return Done(status=OrderStatus.KICKED if moved_m else OrderStatus.MISS, moved_m=moved_m)

    def _judge(self, run, _):
        yield STILL
        moved_m = next(self._kicks)
        return Done(status="moved" if moved_m else "not_moved", moved_m=moved_m)

    def _wait(self, run, _):
        while True:
            yield STILL


def _repeat(run, action, seconds):
    until = run.estimator.now + seconds
    while run.estimator.now < until:
        yield action


@dataclass(eq=False)
class Machine:
    name: str
    robot: ScriptedRobot
    offset_s: float
    rate: float
    node: Node | None = None
    action: Action | None = None
    own_runs: tuple = ()
    partition: int = 0
    """Messages pass only between machines in the same partition."""
    cannot_send: bool = False
    cannot_receive: bool = False
    frozen_until: float = -math.inf
    walks_until: float = -math.inf
    kicks_until: float = -math.inf


class VirtualFlock:
    """Every step checks that no two robots are approaching or kicking the ball."""

    def __init__(self, robots, seed=0, *, loss=0.0, duplicates=0.0, delay_s=0.0, tick_s=0.25):
        self.random = Random(seed)
        self.now = 0.0
        self.tick_s = tick_s
        self.loss = loss
        self.duplicates = duplicates
        self.delay_s = delay_s
        self.published = []
        self.kickers = []
        self._in_flight = []
        self._numbers = itertools.count()
        self.machines = []
        for name, robot in robots.items():
            self.add(name, robot)

    def __getitem__(self, name):
        return next(machine for machine in self.machines if machine.name == name)

    def add(self, name, robot):
        offset_s = self.random.uniform(-600, 600)
        rate = self.random.uniform(0.996, 1.004)
        self.machines.append(machine := Machine(name, robot, offset_s, rate))
        self.boot(machine, ago_s=60)
        return machine

    def boot(self, machine, ago_s=0):
        machine.node = Node(
            machine.name,
            self.clock(machine) - ago_s,
            members=MemberFactory(role_actions=machine.robot.role_actions),
            own_runs=machine.own_runs,
            new_id=lambda: f"{self.random.getrandbits(48):012x}",
        )
        machine.node.set_connected(True, self.clock(machine) - ago_s)

    def clock(self, machine):
        return machine.offset_s + machine.rate * self.now

    def start(self, name, **start):
        machine = self[name]
        start.setdefault("members", tuple(each.name for each in self.machines))
        machine.node.start_run(Start(**start), self.clock(machine))
        self._publish(machine)
        return machine.node

    def inject(self, *messages):
        for machine in self.machines:
            machine.node.receive(messages, self.clock(machine))
            self._publish(machine)

    def run(self, seconds):
        end = self.now + seconds
        self.until(lambda: self.now >= end, seconds + 1)

    def until(self, condition, within_s=200):
        end = self.now + within_s
        while not condition():
            assert self.now < end, "the condition never became true"
            self.step()

    def finish(self, node):
        self.until(lambda: node.coordinator.outcome)
        return node.progress()

    def step(self):
        self.now += self.tick_s
        while self._in_flight and self._in_flight[0][0] <= self.now:
            _, _, machine, message = heapq.heappop(self._in_flight)
            if machine.frozen_until > self.now:
                self._deliver_at(machine.frozen_until, machine, message)
            elif machine.node:
                machine.node.receive((message,), self.clock(machine))
                self._publish(machine)
        for machine in self.machines:
            if machine.node and machine.frozen_until <= self.now:
                self._tick(machine)
        busy = [m.name for m in self.machines if max(m.walks_until, m.kicks_until) > self.now]
        assert len(busy) <= 1, f"two kickers at {self.now} s: {busy}"
        if busy and self.kickers[-1:] != busy:
            self.kickers += busy

    def _tick(self, machine):
        node = machine.node
        now = self.clock(machine)
        if isinstance(node.member, KickMember):
            machine.robot.update_estimator(node.member.estimator, now)
        action = machine.action = node.tick(now)
        machine.walks_until = self.now + DEADMAN_S if action is APPROACHING else -math.inf
        if isinstance(action, RunRequest):
            node.member.on_answer(machine.robot.run_behaviour(action, self.now))
        elif action and action.skill:
            machine.kicks_until = self.now + 0.95 * KICK_S
        self._publish(machine)

    def _publish(self, sender):
        random = self.random.random
        sender.own_runs = sender.node.own_runs
        for message in sender.node.take_outbox():
            self.published.append(message)
            for machine in () if sender.cannot_send else self.machines:
                reachable = machine.partition == sender.partition and not machine.cannot_receive
                if machine is not sender and reachable and random() >= self.loss:
                    self._deliver_at(self.now + self.delay_s * random() ** 4, machine, message)
                    if random() < self.duplicates:
                        self._deliver_at(self.now + 30 * random() ** 2, machine, message)

    def _deliver_at(self, at, machine, message):
        heapq.heappush(self._in_flight, (at, next(self._numbers), machine, message))
