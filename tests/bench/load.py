"""What the benchmarks put on a robot."""

import asyncio
import contextlib
import itertools
import multiprocessing
import time

from protocols.services import CONFIGD, TOFD, UPDATERD
from tests.support.remote import agent
from tests.support.webrtc_client import Tone, viewer

_MOVE = b'{"jsonrpc":"2.0","method":"robot.move","params":{"vyaw":0.3}}\n'


@contextlib.contextmanager
def _beside(work, *arguments):
    """In a process of its own, so that the benchmark's clock does not wait for it."""
    process = multiprocessing.get_context("fork").Process(target=work, args=arguments)
    process.start()
    try:
        yield
        assert process.is_alive(), "the load ended early"
    finally:
        process.kill()
        process.join()


def flood(sim):
    """2,000 `robot.move` a second, and 8 subscribers that never read."""

    def send():
        subscribers = [sim.connect() for _ in range(8)]
        for wire in subscribers:
            wire.call("robot.subscribe")
        wire, start = sim.connect(), time.monotonic()
        for batch in itertools.count():
            time.sleep(max(0, start + batch * 0.002 - time.monotonic()))
            wire.sock.sendall(_MOVE * 4)

    return _beside(send)


@contextlib.contextmanager
def full_load(duck):
    """The flood, and visitors. Each has 10 s of video and two-way sound, and makes calls."""
    token = duck.token("drive")

    async def visit():
        async with viewer(duck.signalling_port, token, Tone(0.1)), agent(duck.port, token) as rpc:
            await rpc.call("robot.subscribe", hz=10)
            await rpc.call("tof.stream")
            for _ in range(10):
                await rpc.call("media.get_frame")
                duck.call("system.info", CONFIGD)
                duck.call("update.status", UPDATERD)
                duck.call("tof.stream", TOFD)
                await asyncio.sleep(1)

    def visits():
        while True:
            asyncio.run(visit())
            time.sleep(0.5)

    with flood(duck), _beside(visits):
        yield
