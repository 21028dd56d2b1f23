"""No actor waits for another actor or service: a call is a message out and a message back.

Code can wait for a reply in only a few ways. It can block, read a connection of its own, await a
Future, or await an Event or Queue that the reply's handler sets. This finds every use of those in
`actors/` and `transports/`. Each must be listed below, with what it really waits for.
"""

import ast
import inspect

import pytest

from actors.runtime.asyncio_actor import AsyncioActor
from actors.runtime.service_client import ServiceClient
from ducklib.asyncio_client import AsyncioClient
from tests.support.daemon import PROJECT

BLOCKING_CALLS = {"ask", "sleep", "run_until_complete", "result", "BlockingClient"}
REPLY_CHANNELS = {
    *("create_future", "Future", "wrap_future"),
    *("open_unix_connection", "create_unix_connection"),
}
SYNCHRONISERS = {"Event", "Queue", "Condition", "Semaphore", "Barrier"}

ALLOWED = {
    "actors/config/behaviours/runner.py": {"stop": "beside a behaviour's process, to end it"},
    "actors/config/linux/behaviour_units.py": {"Event": "nothing: it is never set"},
    "actors/config/linux/dbus.py": {"_signals": "a D-Bus signal"},
    "actors/robot/actor.py": {"result": "nothing: the policies have loaded"},
    "actors/robot/choice_handlers.py": {"result": "nothing: the thread has finished"},
    "actors/robot/io_worker.py": {"result": "nothing: the write has finished"},
    "actors/runtime/launcher.py": {"sleep": "the service's lock, before any actor exists"},
    "actors/sensors/camera/device_thread.py": {"_changed": "on a device's thread, for work"},
    "actors/sensors/camera/speaker_queue.py": {"chunks": "on the speaker's thread, for audio"},
    "transports/ble/backend.py": {"_failures": "a failure of the Bluetooth stack"},
    "transports/gamepad/handlers.py": {"_has_input": "a gamepad's input", "_has_pad": "a gamepad"},
    "transports/mdns/announcer.py": {
        "_settled": "zeroconf's first result, in robotctl and scripts only",
        "_closing": "on the announcement's thread, for its next update",
    },
    "transports/mdns/browser.py": {"sleep": "mDNS answers, in robotctl and scripts only"},
    "transports/mqtt/paho_connection.py": {"_state_changed": "the broker's SUBACK, or a failure"},
    "transports/web/listener.py": {"Event": "an HTTP client's connection to close"},
    "transports/webrtc/signalling.py": {"_signals": "the peer's SDP answer and ICE candidates"},
    "transports/webrtc/tracks.py": {
        "_arrived": "aiortc's sender, for video that the camera pushes: no call is waiting",
        "_chunks": "the same, for audio",
    },
    "transports/websocket/connection.py": {"_outbox": "the next frame to write to the peer"},
}


def called_name(call):
    """`Queue` for `asyncio.Queue[int]()`."""
    function = call.func.value if isinstance(call.func, ast.Subscript) else call.func
    return getattr(function, "attr", getattr(function, "id", ""))


def waits_in(source):
    """The name of each waiting call, and of each variable that holds an Event or a Queue."""
    tree = ast.parse(source)
    awaited = {node.value for node in ast.walk(tree) if isinstance(node, ast.Await)}
    holders = {
        node.value: ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
        for node in ast.walk(tree)
        if isinstance(node, ast.Assign | ast.AnnAssign)
    }
    found = set()
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        name = called_name(call)
        if name in REPLY_CHANNELS or (name in BLOCKING_CALLS and call not in awaited):
            found.add(name)
        elif name in SYNCHRONISERS:
            found.add(holders.get(call, name).removeprefix("self."))
    return found


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("system.ask(actor, 1)", {"ask"}),
        ("time.sleep(1)", {"sleep"}),
        ("BlockingClient(path).call(method)", {"BlockingClient"}),
        ("reader, writer = await asyncio.open_unix_connection(path)", {"open_unix_connection"}),
        (
            "reply = loop.create_future(); self.request(m, p, reply.set_result); await reply",
            {"create_future"},
        ),
        (
            "self._done = asyncio.Event(); self.request(m, p, on_reply); await self._done.wait()",
            {"_done"},
        ),
        (
            "replies = asyncio.Queue[int](); self.subscribe(m, p, replies.put_nowait)",
            {"replies"},
        ),
        ("await asyncio.sleep(1); self.request(m, p, self._on_reply)", set()),
    ],
)
def test_the_check_finds_each_way_to_wait_for_a_reply(source, expected):
    assert waits_in(f"async def work(self): {source}") == expected


def test_every_wait_in_an_actor_or_a_transport_is_for_the_outside_world():
    files = [path for top in ("actors", "transports") for path in (PROJECT / top).rglob("*.py")]
    found = {str(path.relative_to(PROJECT)): waits_in(path.read_text()) for path in files}
    assert {path: waits for path, waits in found.items() if waits} == {
        path: set(waits) for path, waits in ALLOWED.items()
    }


@pytest.mark.parametrize("caller", [AsyncioActor, ServiceClient, AsyncioClient])
def test_no_way_of_calling_another_actor_or_service_can_be_awaited(caller):
    coroutines = [name for name, _ in inspect.getmembers(caller, inspect.iscoroutinefunction)]
    assert [name for name in coroutines if not name.startswith("_")] == []
