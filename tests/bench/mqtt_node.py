"""The sender or receiver process of `bench_mqtt`.

Usage: mqtt_node.py ours|quackd send|receive PORT COUNT PAUSE_S
Each message carries the machine's monotonic time, and the receiver prints what it measured.
"""

import asyncio
import json
import sys
import time


async def ours(port, tap):
    from protocols.flock_membership_record import Broker
    from protocols.flock_messages import Bid
    from transports.mqtt.flock_bus import MqttBus
    from transports.mqtt.reconnecting_client import BrokerConnection

    connection = BrokerConnection(Broker(url=f"mqtt://127.0.0.1:{port}"))
    bus = MqttBus("bench", connection, tap=tap)
    bus.running = asyncio.create_task(connection.run())
    return bus, Bid


async def quackd(port, tap):
    from quackd.flock.messages import BidMsg
    from quackd.flock.mqtt_bus import MqttBus

    bus = MqttBus("bench", host="127.0.0.1", port=port, tap=tap)
    bus.start()
    return bus, BidMsg


async def send(join, port, count, pause_s):
    bus, bid = await join(port, None)
    own = bus.subscribe("ada")
    await asyncio.sleep(0.5)
    for _ in range(count):
        bus.publish(bid(t=time.monotonic(), src="ada", task_id="t", ball_dist_m=0.5))
        await asyncio.sleep(pause_s)
    await asyncio.to_thread(sys.stdin.read)
    own.close()


async def receive(join, port, count, _):
    arrivals = []
    done = asyncio.Event()

    def tap(message):
        arrivals.append((message.t, time.monotonic()))
        if len(arrivals) == count:
            done.set()

    await join(port, tap)
    await asyncio.sleep(0.5)
    print("ready", flush=True)
    await asyncio.wait_for(done.wait(), 120)
    print(json.dumps(arrivals))


if __name__ == "__main__":
    side, role, port, count, pause_s = sys.argv[1:]
    asyncio.run(globals()[role](globals()[side], int(port), int(count), float(pause_s)))
