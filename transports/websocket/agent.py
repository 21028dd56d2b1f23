"""`/agent`: the API, one JSON-RPC object to a message."""

from functools import partial

from transports.remote.client_registry import Client, ClientRegistry
from transports.remote.round_trip import PING_S
from transports.remote.rpc_session import RemoteSession
from transports.rpc.limits import WEBSOCKET
from transports.websocket.connection import WebSocketConnection

_VIEWER_PING_S = 3.0


async def talk(house: ClientRegistry, guest: Client, channel: WebSocketConnection) -> None:
    conversation = RemoteSession(house, guest, WEBSOCKET, channel)
    hear = partial(conversation.hear, timely=channel.heartbeat.timely)
    await channel.run(hear, conversation.close, PING_S if guest.badge.drives else _VIEWER_PING_S)
