"""A robot's pair of JSON-RPC topics, which carry the methods that the table marks for MQTT."""

from protocols.line_splitter import TooLong
from protocols.method import Via
from protocols.services import Layout
from protocols.session import Peer, Priority
from transports.mqtt.flock_bus import Client
from transports.rpc.gateway import Gateway

MAX_REQUEST_BYTES = 16 * 1024
QOS = 1

_PEER = Peer(rank=Priority.FLOCK, name="a caller on MQTT")


def serve(client: Client, base: str, layout: Layout) -> Gateway:
    """Answer `<base>/request` on `<base>/response`, until the gateway is closed."""

    def send(line: bytes) -> None:
        client.publish(f"{base}/response", line.rstrip(), QOS)

    def receive(payload: bytes) -> None:
        gateway.feed(payload if len(payload) <= MAX_REQUEST_BYTES else TooLong(MAX_REQUEST_BYTES))

    gateway = Gateway(layout, Via.MQTT, _PEER, send)
    client.subscribe(f"{base}/request", QOS, receive)
    return gateway
