"""The MQTT bus, tested through real brokers."""

import asyncio
import signal
import subprocess
import sys

import pytest
from paho.mqtt.publish import single

from protocols.flock_membership_record import Broker
from protocols.flock_messages import encode
from robotctl.testing.simulator_process import free_port
from tests.support.daemon import PROJECT
from tests.support.flock_bus import every_kind, node, talk, until
from tests.support.mosquitto import Mosquitto
from transports.mqtt import paho_connection
from transports.mqtt.packets import MAX_KEPT_BYTES

CONTROL = "quackd/pond/ctl"
LOGIN = {"username": "duck", "password": "pässword"}


@pytest.fixture
def broker():
    with Mosquitto() as broker:
        yield broker


@pytest.fixture
def tls_broker():
    with Mosquitto(users={"duck": "pässword"}, tls=True) as broker:
        yield broker


async def exchange(broker, messages):
    at_sender = []
    at_receiver = []
    async with node(broker, tap=at_sender.append) as (ada, _), node(broker, tap=at_receiver.append):
        for message in messages:
            ada.publish(message)
        await until(lambda: min(len(at_receiver), ada.counts["echo"]) >= len(messages))
    assert at_sender == messages
    # MQTT keeps the order within a topic.
    assert sorted(at_receiver, key=lambda m: m.topic) == sorted(messages, key=lambda m: m.topic)


def test_every_kind_crosses_mosquitto_once(broker):
    asyncio.run(exchange(broker.url, every_kind()))


def test_every_kind_crosses_the_simulator_s_broker_once():
    command = [sys.executable, "-m", "ducksim.mqtt_broker", str(port := free_port())]
    with subprocess.Popen(command, cwd=PROJECT) as process:
        try:
            asyncio.run(exchange(f"mqtt://127.0.0.1:{port}", every_kind()))
        finally:
            process.kill()


def test_a_burst_crosses_tls_with_a_password(tls_broker):
    broker = Broker(url=tls_broker.url, ca_pem=tls_broker.ca_file.read_text(), **LOGIN)
    asyncio.run(exchange(broker, [talk("hi", t=t) for t in range(500)]))


def test_each_connection_failure_is_explained_without_logging_the_password(tls_broker, caplog):
    url = tls_broker.url
    ca_pem = tls_broker.ca_file.read_text()
    cases = {
        "check the username": Broker(url=url, ca_pem=ca_pem, username="duck", password="mistyped"),
        "certificate is not trusted": Broker(url=url, **LOGIN),
        "TLS failed": Broker(url=url, ca_pem="no certificate", **LOGIN),
        "write mqtts://": Broker(url=url.replace("mqtts", "mqtt"), **LOGIN),
    }

    async def fails(broker, cause):
        async with node(broker, wait=False) as (_, connection):
            await until(lambda: cause in (connection.problem or ""))
            assert not connection.connected

    for cause, broker in cases.items():
        asyncio.run(fails(broker, cause))
    assert "mistyped" not in caplog.text
    assert "pässword" not in caplog.text


def test_it_resubscribes_after_a_restart_and_sends_nothing_stale(broker):
    async def run():
        received = []
        async with node(broker.url) as (ada, a), node(broker.url, tap=received.append) as (_, b):
            broker.process.send_signal(signal.SIGSTOP)
            ada.publish(talk("never acknowledged"))
            broker.stop()
            await until(lambda: "cannot connect" in (a.problem or "") and not b.connected)
            ada.publish(talk("while it was away"))
            broker.start()
            await until(lambda: a.connected and b.connected)
            ada.publish(talk("back"))
            await until(lambda: received)
            assert (received, ada.counts["unsent"], a.problem) == ([talk("back")], 1, None)

    asyncio.run(run())


def test_a_frozen_broker_blocks_nobody_and_is_noticed(broker, monkeypatch):
    monkeypatch.setattr(paho_connection, "KEEPALIVE_S", 1)

    async def run():
        async with node(broker.url) as (ada, connection):
            broker.process.send_signal(signal.SIGSTOP)
            for t in range(paho_connection.MAX_UNSENT + 10):
                ada.publish(talk("hi", t=t))
            assert ada.counts["unsent"] >= 10
            await until(lambda: not connection.connected)
            broker.process.send_signal(signal.SIGCONT)
            await until(lambda: connection.connected)

    asyncio.run(run())


def test_a_retained_message_is_ignored_and_a_huge_one_is_not_kept(broker):
    def publish(payload, **options):
        where = {"hostname": broker.address, "port": broker.port}
        return asyncio.to_thread(single, CONTROL, payload, 1, **where, **options)

    async def run():
        received = []
        lengths = []
        await publish(encode(talk("long ago")), retain=True)
        async with node(broker.url, tap=received.append) as (bus, connection):
            receive = connection._receivers[CONTROL]
            connection._receivers[CONTROL] = lambda data: (lengths.append(len(data)), receive(data))
            await publish(bytes(16 << 20))
            await publish(encode(talk("after")))
            await until(lambda: received)
            assert (received, bus.counts["oversized"]) == ([talk("after")], 1)
            assert connection.counts == {"retained": 1}
            assert max(lengths) < 2 * MAX_KEPT_BYTES

    asyncio.run(run())
