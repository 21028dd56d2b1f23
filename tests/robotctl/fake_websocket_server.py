"""Stand-ins on loopback for a robot's `/agent`, for behaviour that a real one seldom shows."""

import asyncio
import contextlib
import json
import socket
import threading

from websockets.asyncio.server import serve


async def accept_everything(link):
    async for text in link:
        result = {"accepted": True, "healthy": True, "api_version": 41}
        await link.send(json.dumps({"id": json.loads(text)["id"], "result": result}))


@contextlib.contextmanager
def stand_in(talk=accept_everything, **options):
    """Yields the address of a WebSocket server that runs `talk` for each connection."""

    async def run():
        async with serve(talk, sock=listener, **options):
            await asyncio.to_thread(done.wait)

    listener, done = socket.create_server(("127.0.0.1", 0)), threading.Event()
    url = _url(listener)
    thread = threading.Thread(target=asyncio.run, args=(run(),), daemon=True)
    thread.start()
    try:
        yield url
    finally:
        done.set()
        thread.join()


@contextlib.contextmanager
def unanswering(*, listening):
    """The address of a robot that hangs or, if not `listening`, of one that is dead."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if listening:
            held.listen()
        yield _url(held)


def _url(bound):
    return f"ws://127.0.0.1:{bound.getsockname()[1]}"
