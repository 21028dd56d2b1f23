"""`/agent`: the API, one JSON-RPC object to a message."""

from functools import partial

from transports.remote.clients import Guest, House
from transports.remote.latency import PING_S
from transports.remote.rpc_session import Conversation
from transports.websocket.connection import Channel

_VIEWER_PING_S = 3.0


async def talk(house: House, guest: Guest, channel: Channel) -> None:
    conversation = Conversation(house, guest, channel.send, channel.congested)
    hear = partial(conversation.hear, timely=channel.heartbeat.timely)
    await channel.run(hear, conversation.close, PING_S if guest.badge.drives else _VIEWER_PING_S)
