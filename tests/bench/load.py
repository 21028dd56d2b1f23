"""The loads that the benchmarks put on a robot."""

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
def _in_background(work, *arguments):
    """Run `work` in its own process, so that it does not delay the benchmark's measurements."""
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
        for client in subscribers:
            client.call("robot.subscribe")
        client = sim.connect()
        start = time.monotonic()
        for batch in itertools.count():
            time.sleep(max(0, start + batch * 0.002 - time.monotonic()))
            client.sock.sendall(_MOVE * 4)

    return _in_background(send)


@contextlib.contextmanager
def full_load(duck):
    """The flood, plus one remote session after another: 10 s of video, two-way audio and calls."""
    token = duck.token("drive")

    async def run_session():
        async with viewer(duck.signalling_port, token, Tone(0.1)), agent(duck.port, token) as rpc:
            await rpc.call("robot.subscribe", hz=10)
            await rpc.call("tof.stream")
            for _ in range(10):
                await rpc.call("media.get_frame")
                duck.call("system.info", CONFIGD)
                duck.call("update.status", UPDATERD)
                duck.call("tof.stream", TOFD)
                await asyncio.sleep(1)

    def run_sessions():
        while True:
            asyncio.run(run_session())
            time.sleep(0.5)

    with flood(duck), _in_background(run_sessions):
        yield
