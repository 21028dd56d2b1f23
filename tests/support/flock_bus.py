"""For asyncio tests: connects to a flock's MQTT bus, and builds sample messages."""

import asyncio
import contextlib

from protocols import flock_messages as m
from protocols.flock_membership_record import Broker
from transports.mqtt.flock_bus import MqttBus
from transports.mqtt.reconnecting_client import BrokerConnection


async def until(condition, timeout_s=60):
    async with asyncio.timeout(timeout_s):
        while not (value := condition()):
            await asyncio.sleep(0.005)
    return value


@contextlib.asynccontextmanager
async def node(broker, flock="pond", *, wait=True, **options):
    """Yields a bus and its connection. `broker` is a Broker or a URL."""
    connection = BrokerConnection(broker if isinstance(broker, Broker) else Broker(url=broker))
    bus = MqttBus(flock, connection, **options)
    running = asyncio.create_task(connection.run())
    try:
        await until(lambda: connection.connected or not wait)
        yield bus, connection
    finally:
        running.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await running


def talk(text, src="ada", t=0.0):
    return m.Talk(t=t, src=src, task_id="t1", text=text)


def every_kind(src="ada"):
    """One message of each kind: quackd's nine, then our three."""
    header = {"t": 1.0, "src": src, "task_id": "t1"}
    seen = m.Sighting(target="ball", x_m=1, y_m=0, by=src, est_dist_m=1, bearing_deg=0)
    return [
        m.TaskAnnouncement(
            **header, task=m.Task(task_id="t1", name="kick", goal="kick"), members=[src]
        ),
        m.Bid(**header, ball_dist_m=0.5),
        m.Claim(**header, kicker=src),
        m.RoleAssignment(**header, duck=src, role="KICK"),
        m.Heartbeat(**header, role="KICK"),
        m.Report(**header, status="kicked"),
        m.Hint(**header, hint=seen),
        m.Verdict(**header, target="ball", kicker=src, verdict="moved"),
        m.Talk(**header, text="coin coin 🦆"),
        m.Presence(**header, node="n", stamp=1),
        m.CoordinatorHeartbeat(**header, node="n", host=src),
        m.Grant(**header, node="n", holder="n", epoch=1, stamp=1, lease_s=1),
    ]
