"""Fakes of a robot's `/agent` on loopback, for behaviour that a real one seldom shows."""

import asyncio
import contextlib
import json
import socket
import ssl
import subprocess
import threading

from websockets.asyncio.server import serve

from tests.support.waiting import require_program


async def accept_everything(websocket):
    async for text in websocket:
        result = {"accepted": True, "healthy": True, "api_version": 41}
        await websocket.send(json.dumps({"id": json.loads(text)["id"], "result": result}))


@contextlib.contextmanager
def fake_server(handler=accept_everything, **options):
    """Yields the address of a WebSocket server that runs `handler` for each connection."""

    async def run():
        async with serve(handler, sock=listener, **options):
            await asyncio.to_thread(done.wait)

    listener = socket.create_server(("127.0.0.1", 0))
    done = threading.Event()
    url = _url(listener)
    thread = threading.Thread(target=asyncio.run, args=(run(),), daemon=True)
    thread.start()
    try:
        yield url
    finally:
        done.set()
        thread.join()


@contextlib.contextmanager
def unresponsive_address(*, listening):
    """Yields an address that never answers or, if not `listening`, refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if listening:
            held.listen()
        yield _url(held)


def self_signed_tls(folder):
    """A server's TLS context for 127.0.0.1. It leaves `cert.pem` and `key.pem` in `folder`."""
    request = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=duck "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    )
    subprocess.run([require_program("openssl"), *request.split()], cwd=folder, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    return tls


def _url(bound):
    return f"ws://127.0.0.1:{bound.getsockname()[1]}"
