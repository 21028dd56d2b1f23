"""`/agent`: the API, one JSON-RPC object to a message."""

from functools import partial

from transports.web.conversation import Conversation
from transports.web.house import Guest, House
from transports.web.pace import PING_S
from transports.websocket.channel import Channel

_VIEWER_PING_S = 3.0


async def talk(house: House, guest: Guest, channel: Channel) -> None:
    conversation = Conversation(house, guest, channel.send, channel.congested)
    hear = partial(conversation.hear, timely=channel.heartbeat.timely)
    await channel.run(hear, conversation.close, PING_S if guest.badge.drives else _VIEWER_PING_S)
