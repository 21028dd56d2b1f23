"""A gateway in this process, in front of a real service."""

import asyncio
import contextlib
import json
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from protocols import rpc, table
from protocols.errors import Code, RpcError
from protocols.method import Lane
from protocols.services import ROBOTD, Layout, Service
from protocols.session import API_VERSION, HELLO, Hello, Peer, welcome
from protocols.via_and_priority import Priority, Via
from tests.support import toy_service
from tests.support.daemon import Daemon
from transports.rpc import forwarder
from transports.rpc.gateway import Gateway
from transports.rpc.limits import WEBSOCKET
from transports.rpc.session import PeerChannel, PeerSession

WELCOME = HELLO.encode_result(welcome(Hello(api_version=API_VERSION)))
REMOTE = Via.BLE | Via.NETWORK
STUB = Service("stubd", "run/stub.sock")
"""A service whose socket each test provides for itself."""


@pytest.fixture(scope="module")
def layout():
    root = Path(tempfile.mkdtemp(prefix="dt-", dir="/tmp"))
    with Daemon("toyd", root, module="tests.support.toy_service"):
        yield Layout(root)
    shutil.rmtree(root)


@pytest.fixture(autouse=True)
def add_method(monkeypatch):
    def add(method, **changes):
        method = replace(method, via=REMOTE, **changes)
        monkeypatch.setitem(table.METHODS, method.name, method)

    for method in (toy_service.SET, toy_service.STATS, toy_service.RAISE):
        add(method)
    add(toy_service.NAP, lane=Lane.SLOW)
    add(toy_service.WATCH, lane=Lane.STREAM)
    add(toy_service.STATS, name="stub.call", service=STUB, lane=Lane.OPERATION, timeout_s=3600)
    return add


class RemotePeer(PeerChannel):
    def __init__(self, layout, via=Via.NETWORK, unsent_bytes=lambda: 0, **options):
        self.lines = asyncio.Queue()
        self.unsent_bytes = unsent_bytes
        declared = Peer(rank=Priority.NETWORK, name="a browser")
        self.session = PeerSession(WEBSOCKET, self, Gateway(layout, via, declared, **options))

    def write(self, line):
        self.lines.put_nowait(line)

    def send(self, method, id=None, **params):
        request = {"jsonrpc": "2.0", "method": method, "params": params}
        if id is not None:
            request["id"] = id
        self.session.receive(json.dumps(request).encode())

    async def read(self):
        return json.loads(await asyncio.wait_for(self.lines.get(), 60))

    async def answer(self):
        while "method" in (message := await self.read()):
            pass
        return message

    async def call(self, method, **params):
        self.send(method, 0, **params)
        answer = await self.answer()
        return answer.get("error") or answer["result"]

    async def wait_for_stat(self, name, value):
        async with asyncio.timeout(60):
            while (await self.call("toy.stats"))[name] != value:
                await asyncio.sleep(0.02)


def run(scenario, layout, **options):
    async def session():
        peer = RemotePeer(layout, **options)
        await scenario(peer)
        peer.session.close()
        await asyncio.sleep(0)

    asyncio.run(session())


@contextlib.asynccontextmanager
async def proxy(path, target):
    """Forward connections to the socket `target`, and yield a list of each client's writer."""
    clients = []

    async def copy(reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(65536):
                writer.write(data)

    async def join(reader, writer):
        clients.append(writer)
        service_reader, service_writer = await asyncio.open_unix_connection(target)
        await asyncio.gather(copy(reader, service_writer), copy(service_reader, writer))

    server = await asyncio.start_unix_server(join, path)
    yield clients
    server.close()


def test_ids_come_back_untouched_and_in_order_from_the_declared_peer(layout):
    async def scenario(peer):
        ids = [0, "one", 2**64 - 1, 0]
        for x, id in enumerate(ids):
            peer.send("toy.set", id, x=x)
        answers = [await peer.read() for _ in ids]
        assert [(a["id"], a["result"]) for a in answers] == list(zip(ids, range(4), strict=True))
        peer.send("toy.set", x=7)
        stats = await peer.call("toy.stats")
        assert (stats["x"], stats["caller"]) == (7, {"rank": "network", "name": "a browser"})

    run(scenario, layout)


@pytest.mark.parametrize(("via", "code"), [(Via.BLE, 14), (Via.NETWORK, -32601)])
def test_only_the_transports_subset_passes_and_hello_needs_no_service(root, via, code):
    async def scenario(peer):
        for name, method in table.METHODS.items():
            if not method.via & via:
                assert (await peer.call(name))["code"] == code, name
        assert (await peer.call("peer.declare", rank="gamepad", name="x"))["code"] == code
        assert (await peer.call("no.such"))["code"] == -32601
        assert (await peer.call("hello", api_version=44))["api_version"] == 68
        down = await peer.call("robot.health")
        assert down["code"] == -32603
        assert down["message"].startswith("robotd is unavailable")

    run(scenario, Layout(root), via=via)


def test_a_filter_narrows_the_subset_and_refused_notifications_are_reported_rarely(layout):
    def only_reads(call):
        if not call.method.effect.open_to_all:
            raise RpcError(Code.PERMISSION_DENIED, "view only")

    async def scenario(peer):
        assert await peer.call("toy.set", x=1) == {"code": 14, "message": "view only"}
        for _ in range(50):
            peer.send("toy.set", x=1)
        assert (await peer.read())["id"] is None
        assert peer.lines.qsize() < 5

    run(scenario, layout, check=only_reads)


def test_bad_lines_are_answered_with_their_cause(layout):
    async def scenario(peer):
        peer.session.receive(b"{")
        assert (await peer.read())["error"]["code"] == -32700
        peer.session.receive(b'{"jsonrpc":"2.0","id":1,"method":"toy.set","params":{"x":1e999}}')
        assert (await peer.read())["error"]["code"] == -32602
        assert (await peer.call("toy.set", x="é" * 20_000))["code"] == -32600
        assert "y: unknown member" in (await peer.call("toy.set", y=1))["message"]
        assert (await peer.call("toy.raise"))["code"] == -32603

    run(scenario, layout)


def test_a_slow_lane_holds_up_no_other_and_is_bounded(layout):
    async def scenario(peer):
        peer.send("toy.nap", "in progress", x=50)
        for id in range(forwarder.MAX_WAITING + 1):
            peer.send("toy.nap", id, x=50)
        refusal = await peer.read()
        assert (refusal["id"], refusal["error"]["code"]) == (forwarder.MAX_WAITING, 1)
        assert await peer.call("toy.set", x=3) == 3

    run(scenario, layout)


@pytest.mark.slow
def test_a_frozen_service_is_reported_long_before_its_calls_time_out(layout):
    async def scenario(peer):
        held = []
        await asyncio.start_unix_server(lambda *ends: held.append(ends), layout.socket(STUB))
        for id in range(1, 21):
            peer.send("stub.call", id)
        peer.send("toy.set", 0, x=3)
        answers = [await peer.read() for _ in range(21)]
        assert [answer["id"] for answer in answers] == list(range(21))
        assert all("stubd is unavailable" in a["error"]["message"] for a in answers[1:])
        assert len(held) == 1

    run(scenario, layout)


def test_all_of_robotd_shares_one_connection_and_a_lost_stream_is_reported(layout, add_method):
    for method in (toy_service.SET, toy_service.NAP, toy_service.WATCH):
        add_method(method, service=ROBOTD, lane=table.METHODS[method.name].lane)

    async def scenario(peer):
        async with proxy(layout.socket(ROBOTD), layout.socket(toy_service.TOYD)) as clients:
            peer.send("toy.watch", 1)
            assert await peer.read() == {"jsonrpc": "2.0", "id": 1, "result": True}
            assert (await peer.read())["method"] == "toy.beat"
            assert await peer.call("toy.nap") is True
            assert await peer.call("toy.set", x=2) == 2
            assert len(clients) == 1
            clients[0].close()
            ended = await peer.answer()
            assert ended["id"] is None
            assert "subscribe again for toy.beat" in ended["error"]["message"]
            assert await peer.call("toy.set", x=5) == 5

    run(scenario, layout)


def test_repeating_a_silent_subscription_uses_bounded_memory(layout, add_method):
    add_method(toy_service.WATCH, service=STUB, lane=Lane.STREAM, silent=True)
    connections = []

    async def answer_only_the_handshake(reader, writer):
        connections.append(subscriptions := [])
        with contextlib.closing(writer):
            async for line in reader:
                request = rpc.parse_request(line)
                if request.method == "toy.watch":
                    subscriptions.append(request.id)
                    writer.write(rpc.request_line(None, "toy.beat", b"{}"))
                else:
                    writer.write(rpc.result_line(request.id, b"{}" if request.id == 1 else WELCOME))

    async def scenario(peer):
        await asyncio.start_unix_server(answer_only_the_handshake, layout.socket(STUB))
        for id in range(3 * forwarder.MAX_WAITING):
            peer.send("toy.watch", id)
            assert (await peer.read())["method"] == "toy.beat"
        assert [len(each) for each in connections] == [forwarder.MAX_WAITING] * 3

    run(scenario, layout)


def test_a_congested_peer_loses_events_but_no_answer(layout):
    async def scenario(peer):
        assert await peer.call("toy.watch") is True
        first_tick = (await peer.call("toy.stats"))["ticks"]
        async with asyncio.timeout(60):
            while True:
                peer.send("toy.stats", 1)
                answer = await peer.read()
                assert answer["id"] == 1
                if answer["result"]["ticks"] > first_tick + 10:
                    break

    run(scenario, layout, unsent_bytes=lambda: WEBSOCKET.congested_bytes + 1)


def test_setpoints_that_queue_are_coalesced_and_stale_ones_never_arrive(layout, add_method):
    add_method(toy_service.NAP)

    async def scenario(peer):
        await peer.call("toy.set", x=1)
        peer.send("toy.nap", 1, x=forwarder.STALE_S + 0.1)
        for _ in range(10 * forwarder.MAX_WAITING):
            peer.send("toy.set", x=9)
        assert (await peer.read())["id"] == 1
        assert "waited too long" in (await peer.read())["error"]["message"]
        assert (await peer.call("toy.stats"))["x"] == 1

    run(scenario, layout)


def test_the_last_line_of_a_peer_that_leaves_arrives_and_then_every_connection_closes(
    layout, add_method, monkeypatch
):
    monkeypatch.setattr(forwarder, "CLOSE_TIMEOUT_S", 60)
    for method in (toy_service.SET, toy_service.WATCH):
        add_method(method, service=STUB, latest_wins=False, lane=table.METHODS[method.name].lane)

    async def scenario(observer):
        async with proxy(layout.socket(STUB), layout.socket(toy_service.TOYD)) as clients:
            departing = RemotePeer(layout)
            await departing.call("toy.watch")
            departing.send("toy.set", x=42)
            departing.session.close()
            received = departing.lines.qsize()
            await observer.wait_for_stat("x", 42)
            async with asyncio.timeout(60):
                while not all(client.is_closing() for client in clients):
                    await asyncio.sleep(0.02)
            assert (len(clients), departing.lines.qsize()) == (2, received)

    run(scenario, layout)
