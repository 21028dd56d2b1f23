"""A simulated duck that runs mediad, and WebSocket test clients that share no code with mediad."""

import asyncio
import contextlib
import functools
import http.client
import itertools
import json
import math
import time

import aiohttp

from ducklib.files import replace_file
from protocols.services import CONFIGD, MEDIAD, ROBOTD
from tests.support.simulation import Simulation
from tests.support.socket_client import CallError, ask
from tests.support.waiting import wait_for

TIMEOUT_S = 60
_token_numbers = itertools.count()


def in_a_loop(test):
    @functools.wraps(test)
    def run(*arguments, **named):
        return asyncio.run(test(*arguments, **named))

    return run


async def until(condition, what="the condition"):
    """`wait_for`, leaving the loop free to answer pings."""
    deadline = time.monotonic() + TIMEOUT_S
    while not (value := await asyncio.to_thread(condition)):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        await asyncio.sleep(0.02)
    return value


class RemoteDuck(Simulation):
    """`web` and `camera` override those tables of `[media]`. `also` names further services."""

    def __init__(self, root, web=(), camera=(), also=(), **options):
        media = {name: dict(keys) for name, keys in (("web", web), ("camera", camera)) if keys}
        settings = {"robotd.toml": {"media": media}} if media else None
        usual = {"services": ("robotd", "configd", "mediad", *also), "settings": settings}
        super().__init__(root, **usual | options)

    @classmethod
    @contextlib.contextmanager
    def running(cls, **options):
        with super().running(**options) as duck:
            duck.wait_for_ports()
            yield duck

    def wait_for_ports(self):
        def listening():
            status = self.media_status() or {}
            return status.get("port") and status.get("signalling_port") and status

        status = wait_for(listening, "mediad's ports")
        self.port, self.signalling_port = status["port"], status["signalling_port"]

    def warm_camera(self):
        """Starts the camera worker, so that a test does not wait for FFmpeg to load."""
        wait_for(lambda: ask(self.socket(MEDIAD), "media.get_frame"), "a first picture")

    @contextlib.contextmanager
    def cpu_at(self, celsius):
        sensor = self.layout().resolve("/sys/class/thermal/thermal_zone0/temp")
        replace_file(sensor, f"{1000 * celsius}\n".encode(), durable=False)
        try:
            yield
        finally:
            sensor.unlink()

    @property
    def camera_led(self):
        return self.layout().resolve("/sys/class/leds/face:cam:red")

    def media_status(self):
        return ask(self.socket(MEDIAD), "media.status")

    def call(self, method, service=ROBOTD, /, **params):
        with self.connect(service) as client:
            return client.call(method, **params)

    def state(self):
        with self.connect() as robotd:
            robotd.call("robot.subscribe")
            return robotd.event("robot.state")

    def is_walking(self):
        return any(self.state()["move"]["applied"])

    def distance_from(self, start):
        return math.dist(self.truth()["position"][:2], start["position"][:2])

    def create_token(self, kind):
        return self.call("token.create", CONFIGD, kind=kind, name=f"t{next(_token_numbers)}")

    def token(self, kind):
        """The secret of a new token, once mediad knows it."""
        secret = self.create_token(kind)["token"]
        wait_for(lambda: self.get("/session", secret).status == 200, "the token to work")
        return secret

    def revoke(self, secret):
        name = json.loads(self.get("/session", secret).body)["name"]
        self.call("token.revoke", CONFIGD, name=name)

    def set_consent(self, granted, token):
        def is_applied():
            return json.loads(self.get("/session", token).body)["consent"] == granted

        # A configd that has just been thawed takes the first calls for old ones, and refuses them.
        wait_for(lambda: ask(self.socket(CONFIGD), "consent.set", granted=granted), "configd")
        wait_for(is_applied, "mediad to apply the consent")

    def wait_until_alone(self):
        wait_for(lambda: self.media_status()["peers"] == 0, "every peer to leave")

    def get(self, path, token=None, *, port=None, headers=(), method="GET"):
        connection = http.client.HTTPConnection("127.0.0.1", port or self.port, timeout=TIMEOUT_S)
        bearer = {} if token is None else {"Authorization": f"Bearer {token}"}
        with contextlib.closing(connection):
            connection.request(method, path, headers={**bearer, **dict(headers)})
            response = connection.getresponse()
            response.body = b"" if response.status == 101 else response.read()
            return response


class Rpc:
    """A JSON-RPC client. It writes with `send_text`, and its owner passes input to `receive`."""

    def __init__(self, send_text):
        self.send_text = send_text
        self.unsolicited = []
        """Events, and errors that answer no call."""
        self._ids = itertools.count()
        self._answers = {}

    def receive(self, text):
        message = json.loads(text)
        if answer := self._answers.pop(message.get("id"), None):
            answer.set_result(message)
        else:
            self.unsolicited.append(message)

    def events(self, method):
        return [each["params"] for each in self.unsolicited if each.get("method") == method]

    def errors(self):
        return [each["error"] for each in self.unsolicited if "error" in each]

    async def notify(self, method, /, **params):
        await self.send_text(json.dumps({"jsonrpc": "2.0", "method": method, "params": params}))

    async def call(self, method, /, **params):
        request = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        answer = self._answers[request["id"]] = asyncio.get_running_loop().create_future()
        await self.send_text(json.dumps(request))
        message = await asyncio.wait_for(answer, TIMEOUT_S)
        if "error" in message:
            raise CallError(message["error"])
        return message["result"]

    async def code(self, method, /, **params):
        """The error's code, or None for a success."""
        try:
            await self.call(method, **params)
        except CallError as error:
            return error.code
        return None


@contextlib.asynccontextmanager
async def background(work):
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError, ConnectionError):
            await task


def repeating(act):
    """Calls `act` twenty times a second while the block runs."""

    async def repeat():
        while True:
            await act()
            await asyncio.sleep(0.05)

    return background(repeat())


@contextlib.asynccontextmanager
async def websocket(port, path, token):
    url, query = f"ws://127.0.0.1:{port}{path}", {"token": token} if token else {}
    async with aiohttp.ClientSession() as http, http.ws_connect(url, params=query) as socket:
        yield socket


async def read_until_closed(socket, receive):
    """Returns the close code."""
    while (message := await socket.receive()).type is aiohttp.WSMsgType.TEXT:
        receive(message.data)
    return message.data if message.type is aiohttp.WSMsgType.CLOSE else None


@contextlib.asynccontextmanager
async def agent(port, token, query=""):
    """An Rpc on `/agent`. Its `closed` gives the close code."""
    async with websocket(port, f"/agent{query}", token) as socket:
        rpc = Rpc(socket.send_str)
        async with background(read_until_closed(socket, rpc.receive)) as reading:
            rpc.socket = socket
            rpc.closed = lambda: asyncio.wait_for(reading, TIMEOUT_S)
            yield rpc


class BadLink:
    """A TCP relay that delays what it carries, or holds all of it back while it is cut."""

    def __init__(self, port):
        self._target = port
        self.delay_s = 0
        self._connected = asyncio.Event()
        self._tasks = []
        self.heal, self.cut = self._connected.set, self._connected.clear
        self.heal()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._relay, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for task in self._tasks:
            task.cancel()

    async def _relay(self, near_reader, near_writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._target)
        for reader, writer in ((near_reader, far_writer), (far_reader, near_writer)):
            in_flight = asyncio.Queue()
            work = (self._read(reader, in_flight), self._write(in_flight, writer))
            self._tasks += map(asyncio.create_task, work)

    async def _read(self, reader, in_flight):
        with contextlib.suppress(ConnectionError):
            while data := await reader.read(65536):
                in_flight.put_nowait((time.monotonic() + self.delay_s, data))
        in_flight.put_nowait(None)

    async def _write(self, in_flight, writer):
        with contextlib.closing(writer):
            while item := await in_flight.get():
                due_at, data = item
                await asyncio.sleep(due_at - time.monotonic())
                await self._connected.wait()
                writer.write(data)
