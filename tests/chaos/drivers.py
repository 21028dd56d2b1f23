"""A script, a goal, an agent, a gamepad and a behaviour take turns, and often just leave."""

import asyncio
import bisect
import collections
import contextlib
import math
import threading
import time

import aiohttp

from tests.chaos.robot import SERVICE_DOWN_ERRORS
from tests.support.behaviours import TURNS_FOR_EVER, add_behaviour, ask_configd
from tests.support.gamepad import FORWARD, Gamepad
from tests.support.remote import agent

BEHAVIOUR = "spinner"
_PERIOD_S = 0.05
_ENDINGS = ("hang up", "send zero", "go silent")
_SILENCE_S = 1.5
_PAUSE_S = 0.5


def _latest(times, before):
    index = bisect.bisect(times, before)
    return times[index - 1] if index else -math.inf


class Drivers(threading.Thread):
    def __init__(self, duck, token, rng):
        super().__init__(daemon=True)
        self.stop_event = threading.Event()
        self._duck = duck
        self._token = token
        self._rng = rng
        self._command_times = collections.defaultdict(list)
        self._fresh_act_times = collections.defaultdict(list)
        self._driving = threading.Lock()
        self._pause_requested = threading.Event()
        add_behaviour(duck, BEHAVIOUR, TURNS_FOR_EVER)

    def last_command_at(self, priority, before):
        """When a driver of this priority last sent a twist, on the monotonic clock."""
        return _latest(self._command_times[priority], before)

    def last_fresh_act_at(self, priority, before):
        """When a driver of this priority last began to drive, or went on after a pause."""
        return _latest(self._fresh_act_times[priority], before)

    @contextlib.contextmanager
    def paused(self):
        self._pause_requested.set()
        with self._driving:
            with contextlib.suppress(*SERVICE_DOWN_ERRORS):
                ask_configd(self._duck, "stop", name=BEHAVIOUR)
            time.sleep(1.0)  # Lets the deadman stop the duck, and its last step end.
            try:
                yield
            finally:
                self._pause_requested.clear()

    def run(self):
        rng = self._rng
        while not self.stop_event.wait(0.1):
            drive = rng.choice(
                (self._script, self._goal, self._agent, self._gamepad, self._behaviour)
            )
            twist = {"vx": rng.uniform(0.02, 0.15), "vyaw": rng.uniform(-0.8, 0.8)}
            with self._driving, contextlib.suppress(*SERVICE_DOWN_ERRORS, aiohttp.ClientError):
                drive(twist, rng.uniform(0.5, 3), rng.choice(_ENDINGS))

    def _command_ticks(self, priority, seconds):
        until = time.monotonic() + seconds
        previous = -math.inf
        while (now := time.monotonic()) < until and not self._pause_requested.is_set():
            if now - previous > _PAUSE_S:
                self._fresh_act_times[priority].append(now)
            previous = now
            self._command_times[priority].append(now)
            yield

    def _script(self, twist, seconds, ending):
        with self._duck.connect() as robotd:
            for _ in self._command_ticks("local", seconds):
                robotd.notify("robot.move", **twist)
                time.sleep(_PERIOD_S)
            if ending == "send zero":
                robotd.notify("robot.move", vx=0.0)
            elif ending == "go silent":
                time.sleep(_SILENCE_S)

    def _goal(self, twist, seconds, ending):
        with self._duck.connect() as robotd:
            goal = None
            for _ in self._command_ticks("local", seconds):
                if goal:
                    robotd.notify("robot.keepGoal", id=goal["id"])
                else:
                    goal = robotd.call("robot.goTo", x=0.4, y=twist["vyaw"]).get("goal")
                time.sleep(_PERIOD_S)
            if ending != "hang up":
                time.sleep(_SILENCE_S)

    def _behaviour(self, twist, seconds, ending):
        """To start it is a fresh act. It is often left running, beneath the other drivers."""
        self._fresh_act_times["flock"].append(time.monotonic())
        ask_configd(self._duck, "start", name=BEHAVIOUR)
        self._pause_requested.wait(seconds)
        if ending == "send zero":
            ask_configd(self._duck, "stop", name=BEHAVIOUR)

    def _agent(self, twist, seconds, ending):
        async def drive():
            async with agent(self._duck.port, self._token) as robot:
                for _ in self._command_ticks("network", seconds):
                    await robot.notify("robot.move", **twist)
                    await asyncio.sleep(_PERIOD_S)
                if ending == "send zero":
                    await robot.notify("robot.move", vx=0.0)
                elif ending == "go silent":
                    await asyncio.sleep(_SILENCE_S)

        asyncio.run(asyncio.wait_for(drive(), 10))

    def _gamepad(self, twist, seconds, ending):
        with Gamepad(self._duck.layout()) as pad:
            for _ in self._command_ticks("gamepad", seconds):
                pad.set(ABS_Y=int(FORWARD * 0.5), ABS_RX=int(FORWARD * twist["vyaw"]))
                time.sleep(_PERIOD_S)
            if ending != "hang up":
                pad.set(ABS_Y=0, ABS_RX=0)
                time.sleep(_SILENCE_S / 3)
