"""Runs quackd's coordinator, with one of our robots as its only member.

Usage: coordinator.py PORT FLOCK NAME WORLD_TIME_FILE
The coordinator uses our simulator's clock, in place of the clock of quackd's simulator.
"""

import asyncio
import json
import struct
import sys
from pathlib import Path
from types import SimpleNamespace

from quackd.flock.auction import AuctionPolicy
from quackd.flock.coordinator import FlockCoordinator
from quackd.flock.messages import FlockTask, Wedge
from quackd.flock.mqtt_bus import MqttBus
from quackd.flock.transcript import FlockTranscript

port, flock, name, world_time = sys.argv[1:]


async def nothing():
    pass


def read_clock():
    return struct.unpack("d", Path(world_time).read_bytes())[0]


async def main():
    began = read_clock()
    clock = SimpleNamespace(
        now=lambda: read_clock() - began,
        register=lambda _: None,
        unregister=lambda _: None,
        sleep=lambda _, seconds: asyncio.sleep(seconds),
        stop=nothing,
    )
    transcript = FlockTranscript(Path(), clock.now)
    bus = MqttBus(flock, host="127.0.0.1", port=int(port), tap=transcript.on_bus)
    bus.start()
    remote_member = SimpleNamespace(
        run=nothing, provides=[], transport=None, executor=SimpleNamespace(abort=asyncio.Event())
    )
    coordinator = FlockCoordinator(
        task=FlockTask(task_id="0badcafe", name="flock-kick", goal="Kick the ball."),
        members={name: remote_member},
        wedges={name: Wedge(start_deg=0, end_deg=360)},
        bus=bus,
        clock=clock,
        transcript=transcript,
        policy=AuctionPolicy(lease_s=60, hb_timeout_s=3.5),
    )
    outcome, reason = await coordinator.run()
    await asyncio.sleep(0.5)
    bus.close()
    print(json.dumps({"outcome": outcome, "reason": reason, "rejected": bus.rejected}))


asyncio.run(main())
