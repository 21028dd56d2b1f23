"""What `AsyncRobot` promises beyond `Robot`: no threads, many tasks and cancellation."""

import asyncio
import json
import threading

import pytest

from protocols import robot, update
from protocols.services import ROBOTD, UPDATERD
from robotctl import AsyncRobot
from robotctl.websocket import MAX_UNREAD
from tests.robotctl.fake_websocket_server import accept_everything, fake_server, self_signed_tls
from tests.robotctl.scripted_service import event, scripted_service

HEALTHY = {"robot.health": [{"result": {"healthy": True}}]}
PROGRESS = event("update.progress", {"component": "daemon", "phase": "idle"})


@pytest.fixture
def threads_started(monkeypatch):
    """The threads that the test's own thread starts. Those of a fake server are not counted."""
    started = []
    test_thread = threading.current_thread()
    start = threading.Thread.start

    def record_and_start(thread):
        if threading.current_thread() is test_thread:
            started.append(thread)
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", record_and_start)
    return started


async def call_and_subscribe(address, **options):
    async with AsyncRobot(address, **options) as duck:
        assert (await duck.health()).healthy
        assert (await anext(duck.events(update.SUBSCRIBE, update.PROGRESS))).phase == "idle"


def test_no_thread_is_started_over_unix_sockets(root, threads_started):
    with (
        scripted_service(root / ROBOTD.socket, HEALTHY),
        scripted_service(root / UPDATERD.socket, {"update.subscribe": [PROGRESS]}),
    ):
        threads_started.clear()
        asyncio.run(call_and_subscribe(root))
        assert threads_started == []


@pytest.mark.parametrize("scheme", ["ws", "wss"])
def test_no_thread_is_started_over_a_websocket(root, threads_started, scheme):
    async def reply_and_report_progress(websocket):
        async for text in websocket:
            request_id = json.loads(text)["id"]
            result = {"healthy": True, "api_version": 41}
            await websocket.send(json.dumps({"id": request_id, "result": result}))
            await websocket.send(json.dumps(PROGRESS))

    tls = self_signed_tls(root) if scheme == "wss" else None
    with fake_server(reply_and_report_progress, ssl=tls) as url:
        threads_started.clear()
        asyncio.run(call_and_subscribe(url.replace("ws", scheme), ca_file=root / "cert.pem"))
        assert threads_started == []


def test_many_tasks_share_one_connection_and_a_cancelled_call_disturbs_none(root):
    async def script():
        async with AsyncRobot(root) as duck:
            await duck.health()
            calls = [asyncio.create_task(duck.health()) for _ in range(1500)]
            await asyncio.sleep(0)
            calls.pop(0).cancel()
            assert all(health.healthy for health in await asyncio.gather(*calls))

    with scripted_service(root / ROBOTD.socket, HEALTHY) as received:
        asyncio.run(script())
    assert received.count("hello") == 1


def test_one_client_works_in_successive_event_loops(root):
    with scripted_service(root / ROBOTD.socket, HEALTHY), fake_server() as url:
        for duck in (AsyncRobot(root), AsyncRobot(url)):
            assert asyncio.run(duck.health()).healthy
            assert asyncio.run(duck.health()).healthy
            asyncio.run(duck.close())


def test_a_client_that_is_dropped_disconnects_while_its_loop_runs_on():
    disconnected = threading.Event()

    async def handler(websocket):
        await accept_everything(websocket)
        disconnected.set()

    async def script(url):
        assert (await AsyncRobot(url).health()).healthy
        assert await asyncio.to_thread(disconnected.wait, 60)

    with fake_server(handler) as url:
        asyncio.run(script(url))


def test_pings_are_answered_while_no_task_reads_and_the_oldest_events_are_dropped():
    count = 5 * MAX_UNREAD
    answered = threading.Event()

    async def flood(websocket):
        await websocket.recv()
        await websocket.send(json.dumps({"id": 1, "result": {"api_version": 41}}))
        await websocket.recv()
        for number in range(count):
            refused = {"method": "m", "reason": str(number)}
            await websocket.send(json.dumps(event("robot.refused", refused)))
        await (await websocket.ping())
        answered.set()
        await websocket.wait_closed()

    async def script(url):
        async with AsyncRobot(url) as duck:
            events = duck.events(update.SUBSCRIBE, robot.REFUSED)
            kept = [int((await anext(events)).reason)]
            assert await asyncio.to_thread(answered.wait, 60)
            while kept[-1] < count - 1:
                kept.append(int((await anext(events)).reason))
        return kept

    with fake_server(flood) as url:
        kept = asyncio.run(script(url))
    assert kept == sorted(kept)
    assert MAX_UNREAD <= len(kept) < count
