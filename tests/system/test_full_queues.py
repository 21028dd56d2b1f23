"""A stop, halt or relax gets through a full queue, on a real robotd and mediad."""

import asyncio
import contextlib
import json
import os
import signal
import socket
import struct
import termios
from fcntl import ioctl

import pytest

from protocols.errors import Code
from tests.support.command_line import robotctl
from tests.support.remote import BadLink, RemoteDuck, agent, in_a_loop, repeating, until
from tests.support.waiting import wait_for
from tests.support.webrtc_client import viewer
from transports.remote.client_registry import MAX_ORDERS_ONLY
from transports.unix.call_router import MAX_CLIENTS
from transports.web.listener import DISPLACE_AFTER_S, MAX_FROM_ONE_ADDRESS


def lines(method, count=1, *, with_id=True, **params):
    requests = (
        {"jsonrpc": "2.0", "id": f"{method} {n}" if with_id else None}
        | {"method": method, "params": params}
        for n in range(count)
    )
    return [json.dumps(request) for request in requests]


def send(client, *groups):
    client.sock.sendall("".join(f"{line}\n" for group in groups for line in group).encode())


@pytest.fixture(scope="module")
def running():
    with RemoteDuck.running() as duck:
        duck.drive_token = duck.token("drive")
        yield duck


@pytest.fixture
def duck(running):
    yield running
    running.call("robot.resume")
    running.wait_until_alone()


def is_halted(duck):
    return "halted_by" in duck.state()


@contextlib.contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


@pytest.mark.parametrize("count", [3000, 30_000])
def test_a_client_that_never_reads_can_halt_and_its_old_moves_never_run(duck, count):
    with duck.connect() as script:
        send(script, lines("robot.move", count, vyaw=0.2), lines("robot.halt"))
        wait_for(lambda: is_halted(duck), "the halt")
        duck.call("robot.resume")
        while (answer := script.read())["id"] != "robot.halt 0":
            pass
        assert answer["result"]["accepted"]
        assert duck.state()["move"]["requested"] == [0, 0, 0]


def test_a_halt_is_found_behind_the_calls_of_a_client_that_has_left(duck):
    with duck.connect() as script:
        script.call("robot.mode")
        with frozen(duck.pid("socket")):
            send(script, lines("hello", 500, api_version=41), lines("robot.halt"))
            script.close()
    wait_for(lambda: is_halted(duck), "the halt")


def test_a_client_that_reads_gets_every_answer_however_far_ahead_it_writes(duck):
    with duck.connect() as script:
        data = "".join(f"{line}\n" for line in lines("robot.health", 8000)).encode()
        loop = asyncio.new_event_loop()
        with contextlib.closing(loop):
            writing = loop.run_in_executor(None, script.sock.sendall, data)
            answers = [script.read() for _ in range(8000)]
            loop.run_until_complete(writing)
    assert [each["id"] for each in answers] == [f"robot.health {n}" for n in range(8000)]
    assert all("result" in each for each in answers)


def test_a_stop_does_not_wait_for_a_sound_from_a_frozen_worker(duck):
    with duck.connect() as script, frozen(duck.pid("io")):
        send(script, lines("robot.sound", tag="peck"), lines("robot.stop"))
        assert script.read()["id"] == "robot.stop 0"


def test_idle_connections_lock_out_neither_a_stop_nor_another_process(duck):
    def is_closed(idle):
        return struct.unpack("i", ioctl(idle, termios.FIONREAD, bytes(4)))[0] > 0

    with duck.connect() as script, contextlib.ExitStack() as stack:
        script.call("robot.mode")
        idle = [stack.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(MAX_CLIENTS + 5)]
        for each in idle:
            each.connect(str(duck.socket()))
        assert duck.call("robot.stop")["accepted"]
        assert script.call("robot.mode")
        assert is_closed(idle[0])


@pytest.mark.parametrize("with_id", [True, False])
@in_a_loop
async def test_a_halt_overtakes_and_cancels_a_peer_s_moves_while_robotd_is_slow(duck, with_id):
    async with agent(duck.port, duck.drive_token) as rpc:
        await rpc.call("robot.mode")
        with frozen(duck.pid("control")):
            moves = lines("robot.move", 60, with_id=with_id, vyaw=0.2)
            for line in [*lines("robot.mode"), *lines("robot.do", skill="kick_left"), *moves]:
                await rpc.send_text(line)
            halting = asyncio.create_task(rpc.call("robot.halt"))
            await until(lambda: any("cancelled" in each["message"] for each in rpc.errors()))
        assert await halting == {"accepted": True}
        assert is_halted(duck)


@in_a_loop
async def test_a_halt_is_served_after_the_flood_that_breaks_the_rate_limit(duck):
    async with agent(duck.port, duck.drive_token) as rpc:
        for line in [*lines("robot.move", 600, with_id=False), *lines("robot.halt")]:
            await rpc.send_text(line)
        assert await rpc.closed() == 4429
    await until(lambda: is_halted(duck), "the halt")


@in_a_loop
async def test_a_peer_s_halt_is_sent_again_to_a_socket_actor_that_restarts(duck):
    async with agent(duck.port, duck.drive_token) as rpc:
        await rpc.call("robot.mode")
        pid = duck.pid("socket")
        with frozen(pid):
            await rpc.notify("robot.halt")
            await rpc.call("hello", api_version=41)
            os.kill(pid, signal.SIGKILL)
        await until(lambda: duck.pid("socket") != pid, "a new socket actor")
        await until(lambda: is_halted(duck), "the halt")


def test_a_flood_of_stops_does_not_displace_another_client_s_halt(duck):
    with duck.connect() as flooder, duck.connect() as owner:
        with frozen(duck.pid("control")):
            send(flooder, lines("robot.stop", 5000, with_id=False))
            owner.notify("robot.halt")
        wait_for(lambda: is_halted(duck), "the halt")


async def until_it_walks(duck, send_zero):
    """On a busy machine the link can be slow at any time, and then only a zero twist helps."""
    for _ in range(30):
        await send_zero()
        with contextlib.suppress(TimeoutError):
            return await asyncio.wait_for(until(duck.is_walking), 2)
    pytest.fail("the duck did not walk")


@in_a_loop
async def test_a_peer_that_keeps_sending_through_an_outage_does_not_set_off_again(duck):
    async with (
        BadLink(duck.port) as link,
        agent(link.port, duck.drive_token) as rpc,
        repeating(lambda: rpc.notify("robot.move", vyaw=0.3)),
    ):
        await until_it_walks(duck, lambda: rpc.notify("robot.move"))
        link.cut()
        await until(lambda: "holder" not in duck.state(), "the lease to lapse")
        link.heal()
        await until(lambda: any("link was slow" in each["message"] for each in rpc.errors()))
        assert not duck.is_walking()
        await until_it_walks(duck, lambda: rpc.notify("robot.move"))


@in_a_loop
async def test_a_stick_that_is_held_through_lost_packets_does_not_set_off_again(duck):
    async with viewer(duck.signalling_port, duck.drive_token, media=False) as client:
        async with repeating(lambda: client.steer(move={"vyaw": 0.3})):
            await until_it_walks(duck, lambda: client.steer(move={}))
        await asyncio.sleep(2)  # As if the commands were lost. The next one has a fresh `ack`.
        await client.steer(seq=1000, move={"vyaw": 0.3})
        await until(lambda: any("link was slow" in e["message"] for e in client.control.errors()))
        async with repeating(lambda: client.steer(move={"vyaw": 0.3})):
            await until_it_walks(duck, lambda: client.steer(move={}))


@in_a_loop
async def test_neither_viewers_nor_silent_connections_lock_out_a_driver_s_halt(duck):
    view_token = duck.token("view")
    async with contextlib.AsyncExitStack() as stack:
        viewers = [await stack.enter_async_context(agent(duck.port, view_token)) for _ in range(8)]
        for _ in range(MAX_FROM_ONE_ADDRESS - 8):
            stack.enter_context(socket.create_connection(("127.0.0.1", duck.port)))
        await viewers[-1].call("robot.mode")  # By now mediad has accepted them all.
        await asyncio.sleep(DISPLACE_AFTER_S)
        async with agent(duck.port, duck.drive_token) as driver:
            assert (await driver.call("robot.halt"))["accepted"]
        assert await viewers[0].closed() == 1013


@in_a_loop
async def test_drivers_in_every_place_lock_out_no_order(duck, root, monkeypatch):
    def run(*words, status=0):
        return asyncio.to_thread(robotctl, root, *words, status=status)

    monkeypatch.setenv("ROBOT_FLEET", str(root / "fleet.toml"))
    link = f"ws://127.0.0.1:{duck.port}/?token={duck.drive_token}"
    await run("fleet", "add", "kitchen", link)
    async with contextlib.AsyncExitStack() as stack:

        def connect(query=""):
            return stack.enter_async_context(agent(duck.port, duck.drive_token, query))

        drivers = [await connect() for _ in range(8)]
        idle = [await connect("?orders_only=1") for _ in range(MAX_ORDERS_ONLY)]
        assert await idle[0].code("robot.move") == Code.PERMISSION_DENIED
        assert "8 peers" in (await run("fleet", "status", status=3)).stdout
        assert "stopped" in (await run("fleet", "stop")).stdout
        await run("--robot", "kitchen", "robot", "halt")
        assert is_halted(duck)
        assert await idle[0].closed() == 1013
        assert [await each.code("robot.mode") for each in drivers] == [None] * 8
