"""mediad's listeners and settings. No configd runs, so a request that arrives is answered 503."""

import asyncio
import contextlib
import gc
import http.client
import socket
import ssl
import subprocess

import pytest

from actors.sensors.camera.settings_loader import load
from ducklib.files import replace_file
from ducksim.toml_defaults import to_toml
from protocols.file_parsing import DocumentError
from protocols.media_settings import WebSettings
from protocols.services import MEDIAD, Layout
from tests.support.daemon import Daemon
from tests.support.remote import in_a_loop
from tests.support.socket_client import ask
from tests.support.waiting import require_program, wait_for
from transports.web.listener import MAX_FROM_ONE_ADDRESS, Listener
from transports.web.tls import TlsError


def configure(root, **web):
    tables = {"media": {"web": {"bind": "127.0.0.1", "port": 0, "signalling_port": 0, **web}}}
    replace_file(Layout(root).config / "robotd.toml", to_toml(tables))


def port(root, key):
    return (ask(Layout(root).socket(MEDIAD), "media.status") or {}).get(key)


def test_a_busy_port_is_named_and_taken_once_it_is_free(root):
    with socket.create_server(("127.0.0.1", 0)) as other_server:
        busy = other_server.getsockname()[1]
        configure(root, port=busy)
        with Daemon("mediad", root) as mediad:
            wait_for(lambda: f"port {busy}: Address already in use" in mediad.log)
            wait_for(lambda: port(root, "signalling_port"))
            assert port(root, "port") is None
            other_server.close()
            wait_for(lambda: port(root, "port") == busy)


@in_a_loop
async def test_a_connection_past_the_limit_is_closed_without_an_error():
    async def no_tls():
        return None

    errors = []
    asyncio.get_running_loop().set_exception_handler(lambda _, context: errors.append(context))
    server = Listener("port", no_tls, WebSettings(bind="127.0.0.1", port=0), None)
    await server.open(lambda: None)
    with contextlib.closing(server), contextlib.ExitStack() as stack:
        for _ in range(MAX_FROM_ONE_ADDRESS + 1):
            reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
            stack.callback(writer.close)
        assert await reader.read() == b""
        assert len(server.connections) == MAX_FROM_ONE_ADDRESS
    gc.collect()
    assert errors == []


@in_a_loop
async def test_an_inherited_port_refuses_clients_if_the_tls_files_have_gone():
    async def missing_files():
        raise TlsError("cannot load the TLS files")

    server = Listener("port", missing_files, WebSettings(bind="127.0.0.1", port=0), None)
    server.inherit([socket.create_server(("127.0.0.1", 0))])
    inherited_port = server.port
    changed = asyncio.Event()
    opening = asyncio.create_task(server.open(changed.set))
    await changed.wait()
    opening.cancel()
    assert server.port is None
    with pytest.raises(ConnectionRefusedError):
        await asyncio.open_connection("127.0.0.1", inherited_port)


def test_with_tls_both_ports_speak_it_and_neither_opens_without_the_files(root):
    configure(root, tls_certificate="/cert.pem", tls_key="/key.pem", anonymous_viewing=True)
    with Daemon("mediad", root) as mediad:
        wait_for(lambda: "cannot load the TLS files: No such file" in mediad.log)
        assert port(root, "port") is None
        request = (
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=duck "
            "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
        )
        subprocess.run([require_program("openssl"), *request.split()], cwd=root, check=True)
        trust = ssl.create_default_context(cafile=root / "cert.pem")
        for key in ("port", "signalling_port"):
            number = wait_for(lambda key=key: port(root, key))
            connection = http.client.HTTPSConnection("127.0.0.1", number, context=trust)
            connection.request("GET", "/")
            assert connection.getresponse().status == 503


@pytest.mark.parametrize(
    ("web", "cause"),
    [
        ({"tls_key": "/key.pem"}, "both tls_certificate and tls_key"),
        ({"tls": True, "tls_certificate": "/c", "tls_key": "/k"}, "exclude each other"),
        ({"port": 9000, "signalling_port": 9000}, "must differ"),
        ({"allowed_origins": ["*"]}, "allowed_origins"),
        ({"indicator_led": "../../power"}, "indicator_led"),
        ({"ice_servers": [{"url": "stun://stun.example:3478"}]}, "with no //"),
        ({"ice_servers": [{"url": "turn:turn.example"}]}, "needs a username"),
    ],
)
def test_settings_that_cannot_work_are_refused(root, web, cause):
    configure(root, **web)
    with pytest.raises(DocumentError, match=cause):
        load(Layout(root))


def test_a_ball_with_no_colour_is_refused(root):
    tables = {"media": {"perception": {"ball_rgb": "#f0f0e0"}}}
    replace_file(Layout(root).config / "robotd.toml", to_toml(tables))
    with pytest.raises(DocumentError, match="cannot be white"):
        load(Layout(root))
