"""quackd's own members in its own 2D world, under a coordinator elsewhere: PORT FLOCK NAME...

A pilot's link is on the bus too. It tells `referee` when they are ready.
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
    inboxes, lookout = [bus.subscribe(name) for name in names], bus.subscribe("lookout")
    peers = [Peer("referee", "microduck:jsonrpc")]
    pilot = FlockLink("pilot", peers, bus=bus, task_id="0badcafe", now=bodies[0].clock.now)
    bus.start()
    pilot.send("referee", "prêt 🦆")
    while not (tasks := [each.task for each in lookout.drain() if each.kind == "TASK"]):
        await asyncio.sleep(0.02)
    lookout.close()
    contract, members = load_duck("flock-kick").frontmatter, []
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
    verdict = {"endings": endings, "moved_m": moved_m, "rejected": bus.rejected}
    print(json.dumps({**verdict, "heard": pilot.drain()}))


asyncio.run(main())
