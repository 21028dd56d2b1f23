"""A robot's JSON-RPC topics, called by a plain MQTT client through mosquitto."""

import contextlib
import json
import queue

import pytest
from paho.mqtt.client import CallbackAPIVersion, Client

from protocols import table
from protocols.services import FLOCKD
from protocols.via_and_priority import Via
from tests.support.mosquitto import Mosquitto
from tests.support.simulation import Simulation
from tests.support.socket_client import ask
from tests.support.waiting import wait_for
from transports.rpc import limits

BASE = "pond/north/sim/rpc/duck-1"


@contextlib.contextmanager
def caller(broker):
    """Yields a function that publishes a request and returns the parsed response."""
    received = queue.SimpleQueue()
    client = Client(CallbackAPIVersion.VERSION2)
    client.on_subscribe = lambda *_: received.put("subscribed")
    client.on_message = lambda _client, _data, message: received.put(json.loads(message.payload))
    client.connect(broker.address, broker.port)
    client.subscribe(f"{BASE}/response", 1)
    client.loop_start()

    def exchange(payload):
        client.publish(f"{BASE}/request", payload, 1)
        return received.get(timeout=60)

    try:
        assert received.get(timeout=60) == "subscribed"
        yield exchange
    finally:
        client.disconnect()
        client.loop_stop()


def request(method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": method, "method": method, "params": params}).encode()


@pytest.mark.timeout(600)
def test_the_topics_carry_health_stop_and_the_flock_and_nothing_else(root):
    settings = {"flockd.toml": {"bus": {"topic_prefix": "pond/north"}}}
    options = {"services": ("robotd", "flockd"), "settings": settings}
    with (
        Mosquitto() as broker,
        Simulation(root, "--broker", broker.url, **options) as sim,
        caller(broker) as exchange,
    ):
        wait_for(lambda: (ask(sim.socket(FLOCKD), "flock.status") or {}).get("connected"))
        assert "healthy" in exchange(request("robot.health"))["result"]
        assert exchange(request("flock.talk", text="hi"))["result"]["sender"] == "duck-1"
        assert exchange(request("robot.stop"))["result"]["accepted"]

        for method in table.METHODS.values():
            if not method.via & Via.MQTT:
                answer = exchange(request(method.name))
                assert (answer["id"], answer["error"]["code"]) == (method.name, -32601)

        full = request("flock.status").ljust(limits.MQTT.max_request_bytes)
        assert exchange(full)["result"]["name"] == "duck-1"
        assert (
            f"longer than {limits.MQTT.max_request_bytes}"
            in exchange(full + b" ")["error"]["message"]
        )
        assert exchange(b"\xff")["error"]["code"] == -32700
