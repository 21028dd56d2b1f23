"""The real updaterd's `policy.*` workers, against a local Hub and a robotd that never answers."""

import contextlib
import json
import os
import select
import signal
import socket

import pytest

from actors.updates.policy_handlers import MAX_QUERIES
from ducksim.policies import OFFICIAL_SHAPED
from protocols import policy_channel
from protocols.services import ROBOTD, UPDATERD, Layout
from protocols.via_and_priority import Via
from tests.support.daemon import Daemon
from tests.support.hub import LocalHub, files_in
from tests.support.socket_client import CallError, SocketClient, ask
from tests.support.waiting import wait_for


@pytest.fixture
def hub():
    with LocalHub() as hub:
        for version in ("v1", "v2"):
            hub.publish(version, files_in(OFFICIAL_SHAPED))
        yield hub


def connect(root):
    path = Layout(root).socket(UPDATERD)
    wait_for(lambda: ask(path, "account.status"), "a first answer")
    return SocketClient(path)


def error_of(client, method, **params):
    with pytest.raises(CallError) as raised:
        client.call(method, **params)
    return raised.value


def test_the_network_may_look_but_not_download():
    rows = (
        policy_channel.CHECK,
        policy_channel.SEARCH,
        policy_channel.INSTALL,
        policy_channel.FETCH,
    )
    assert [Via.NETWORK in row.via for row in rows] == [True, True, False, False]


def test_a_stalled_download_delays_no_other_call_and_outlives_its_caller(root, hub):
    hub.may_finish.clear()
    with Daemon("updaterd", root, env=hub.env), connect(root) as client:
        with connect(root) as installer:
            installer.send(id=1, method="policy.install")
            wait_for(lambda: hub.downloads, "the download")
        assert error_of(client, "policy.fetch", repo="a/b").code == 1
        for _ in range(MAX_QUERIES + 1):
            assert client.call("policy.check")["available"] == "v2"
        assert client.call("account.status") == {"account": None, "login": None, "last_error": None}
        for method in ("account.login", "account.logout", "os.status", "os.apply"):
            assert error_of(client, method, force=True).code == 15
        hub.may_finish.set()
        wait_for(lambda: client.call("policy.check")["installed"] == "v2", "the installation")


def test_queries_for_a_silent_hub_wait_only_up_to_a_limit(root):
    with socket.create_server(("127.0.0.1", 0)) as silent, contextlib.ExitStack() as stack:
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}", "no_proxy": "*"}
        stack.enter_context(Daemon("updaterd", root, env=env))
        clients = {stack.enter_context(connect(root)) for _ in range(MAX_QUERIES + 1)}
        for client in clients:
            client.send(id=1, method="policy.check")
        (answered,), _, _ = select.select([client.sock for client in clients], [], [], 25)
        assert json.loads(answered.recv(4096))["error"]["code"] == 1


def test_a_switch_is_undone_if_the_worker_or_the_whole_daemon_dies_before_robotd_answers(root, hub):
    link = Layout(root).policies

    def wait_for_set(version):
        wait_for(lambda: link.readlink().name == f"seed-{version}", version)

    def begin_installing(client, robotd):
        robotd.bind(str(Layout(root).socket(ROBOTD)))
        robotd.listen()
        client.send(id=1, method="policy.install")
        wait_for_set("v2")
        connection, _ = robotd.accept()
        Layout(root).socket(ROBOTD).unlink()
        return connection

    with Daemon("updaterd", root, env=hub.env) as daemon, connect(root) as client:
        assert client.call("policy.install", version="v1")["reloaded"] is False
        with socket.socket(socket.AF_UNIX) as robotd, begin_installing(client, robotd):
            os.kill(daemon.pid("policy"), signal.SIGKILL)
            assert "undone" in client.read()["error"]["message"]
        wait_for_set("v1")
        with socket.socket(socket.AF_UNIX) as robotd, begin_installing(client, robotd):
            for process in daemon.tree():
                process.kill()
    assert link.readlink().name == "seed-v2"
    with Daemon("updaterd", root, env=hub.env):
        wait_for_set("v1")
