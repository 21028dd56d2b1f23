"""`/frame` on a real port, with the test answering in place of the camera worker."""

import asyncio
import contextlib
from types import SimpleNamespace

import aiohttp

from actors.runtime.frame_ring import FrameRing
from protocols.consent import Grants
from protocols.errors import Code, RpcError
from protocols.media_settings import MediaSettings, WebSettings
from protocols.media_worker_messages import Still
from protocols.services import Layout
from tests.support.remote import in_a_loop, until
from transports.remote.client_registry import ClientRegistry
from transports.web.routes import Routes
from transports.web.tls import Tls


@contextlib.asynccontextmanager
async def serving(root):
    """Yields `get` to request a frame, and `replies`, the callback of each still requested."""
    replies = []
    actor = SimpleNamespace(
        settings=MediaSettings(web=WebSettings(bind="127.0.0.1", port=0, anonymous_viewing=True)),
        launch=SimpleNamespace(layout=Layout(root)),
        loop=asyncio.get_running_loop(),
        spawn=asyncio.create_task,
        request_worker=lambda role, request, on_reply, timeout_s: replies.append(on_reply),
    )
    registry = ClientRegistry(actor, lambda: None)
    registry.set_grants(Grants(consent=True))
    listener = Routes(registry, Tls(actor, lambda: None)).main_listener
    await listener.open(lambda: None)

    async def get():
        async with aiohttp.request("GET", f"http://127.0.0.1:{listener.port}/frame") as response:
            return response.status, await response.read()

    with contextlib.closing(listener):
        yield SimpleNamespace(get=get, replies=replies, registry=registry, listener=listener)


def still(root):
    return Still(FrameRing(root / "ring", 100).write(b"picture"), 1, 1, 0)


@in_a_loop
async def test_four_pictures_are_taken_at_once_and_a_failed_one_frees_its_place(root):
    async with serving(root) as server:
        for _ in range(2):
            waiting = asyncio.gather(*(server.get() for _ in range(4)))
            await until(lambda: len(server.replies) == 4)
            assert await server.get() == (503, b"no picture: 4 are being taken already\n")
            while server.replies:
                server.replies.pop()(RpcError(Code.INTERNAL, "unplugged"))
            assert await waiting == [(503, b"no picture: unplugged\n")] * 4


@in_a_loop
async def test_no_picture_is_sent_if_consent_is_withdrawn_while_it_is_taken(root):
    async with serving(root) as server:
        request = asyncio.create_task(server.get())
        await until(lambda: server.replies)
        server.registry.set_grants(Grants(consent=False))
        server.replies.pop()(still(root))
        assert (await request)[0] == 403
        assert server.registry.viewer_count == 0


@in_a_loop
async def test_a_client_that_leaves_before_its_picture_causes_no_error(root, caplog):
    async with serving(root) as server:
        abandoned = asyncio.create_task(server.get())
        await until(lambda: server.replies)
        abandoned.cancel()
        await until(lambda: not server.listener.connections)
        server.replies.pop()(still(root))
        request = asyncio.create_task(server.get())
        await until(lambda: server.replies)
        server.replies.pop()(still(root))
        assert await request == (200, b"picture")
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []
