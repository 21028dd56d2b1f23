"""Awaits a call's result. Only the simulator may: a daemon's actors get replies as callbacks."""

import asyncio

from ducklib.asyncio_client import AsyncioClient
from protocols.errors import RpcError
from protocols.method import Method, P, R


async def result_of(client: AsyncioClient, method: Method[P, R], params: P | None = None) -> R:
    """Raises RpcError."""
    replies = asyncio.Queue[R | RpcError]()
    client.call(method, params, replies.put_nowait)
    reply = await replies.get()
    if isinstance(reply, RpcError):
        raise reply
    return reply
