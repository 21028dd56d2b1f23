"""Runs quackd's members in quackd's 2D simulator, for our coordinator to direct.

Usage: members.py PORT FLOCK NAME...
It also runs one of quackd's pilot links, which sends `ada` a TALK when the members are ready.
"""

import asyncio
import json
import sys
from pathlib import Path

from quackd.duckfile.parser import load_duck
from quackd.flock.member import FlockMember
from quackd.flock.mqtt_bus import MqttBus
from quackd.flock.talk import FlockLink, Peer
from quackd.flock.transcript import FlockTranscript
from quackd.perception.color_blob import ColorBlobDetector
from quackd.transport.sim2d import make_flock
from quackd_microduck import MicroduckAdapter

port, flock, *names = sys.argv[1:]


async def main():
    bodies = make_flock(len(names), seed=3, realtime=True)
    transcript = FlockTranscript(Path(), bodies[0].clock.now)
    bus = MqttBus(flock, host="127.0.0.1", port=int(port), tap=transcript.on_bus)
    inboxes = [bus.subscribe(name) for name in names]
    task_listener = bus.subscribe("task_listener")
    peers = [Peer("ada", "microduck:jsonrpc")]
    pilot = FlockLink("pilot", peers, bus=bus, task_id="0badcafe", now=bodies[0].clock.now)
    bus.start()
    pilot.send("ada", "prêt 🦆")
    while not (tasks := [each.task for each in task_listener.drain() if each.kind == "TASK"]):
        await asyncio.sleep(0.02)
    task_listener.close()
    contract = load_duck("flock-kick").frontmatter
    members = []
    for name, body, inbox in zip(names, bodies, inboxes, strict=True):
        adapter = MicroduckAdapter(body, robot_id=name)
        member = FlockMember(
            name, contract, adapter, ColorBlobDetector(), bus, transcript, tasks[0]
        )
        member.sub.close()
        member.sub = inbox
        members.append(member)
    await asyncio.gather(*(member.run() for member in members))
    await bodies[0].clock.stop()
    bus.close()
    endings = [member.final_status for member in members]
    moved_m = bodies[0].world.ball_displacement_m
    report = {"endings": endings, "moved_m": moved_m, "rejected": bus.rejected}
    print(json.dumps({**report, "heard": pilot.drain()}))


asyncio.run(main())
