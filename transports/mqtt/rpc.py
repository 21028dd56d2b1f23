"""Serves JSON-RPC on a request topic and a response topic, for the methods allowed over MQTT."""

from protocols.callers import Priority, Via
from protocols.services import Layout
from protocols.session import Peer
from transports.mqtt.connection import BrokerConnection
from transports.rpc import limits
from transports.rpc.gateway import Gateway
from transports.rpc.session import PeerChannel, PeerSession

QOS = 1

_PEER = Peer(rank=Priority.FLOCK, name="a caller on MQTT")


class _ResponseTopic(PeerChannel):
    def __init__(self, client: BrokerConnection, topic: str) -> None:
        self._client = client
        self._topic = topic

    def write(self, line: bytes) -> None:
        self._client.publish(self._topic, line.rstrip(), QOS)


def serve(client: BrokerConnection, base: str, layout: Layout) -> PeerSession:
    """Answer `<base>/request` on `<base>/response`, until the session is closed."""
    channel = _ResponseTopic(client, f"{base}/response")
    session = PeerSession(limits.MQTT, channel, Gateway(layout, Via.MQTT, _PEER))
    client.subscribe(f"{base}/request", QOS, session.receive)
    return session
