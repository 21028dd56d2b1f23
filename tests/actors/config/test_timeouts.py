"""Tests timeouts. The real backends run in this process, so that the limits can be shortened."""

import asyncio
from pathlib import Path

import pytest

from actors.config import system_queries, wifi_networks
from actors.config.bluetooth_bonds import BluetoothBonds
from actors.config.linux.bluez import BlueZ
from actors.config.linux.network_manager import NetworkManager
from actors.config.linux.systemd import Systemd
from actors.config.settings import ConfigSettings
from protocols import net, pad
from protocols.boards import BOARDS
from protocols.services import Layout
from tests.support.bluez_bonds import GAMEPAD, FakeDevice
from tests.support.configd import HOME_KEY, WORK_KEY


@pytest.fixture
def build(board, monkeypatch):
    monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", board.bus.address)
    return lambda backend: backend(Layout(board.root), ConfigSettings())


@pytest.mark.parametrize(("state", "advice"), [(50, "nearer the router"), (70, "DHCP server")])
def test_a_join_that_hangs_names_the_step_and_returns_to_the_previous_network(
    board, build, monkeypatch, state, advice
):
    board.call("net.connect", ssid="home", psk=HOME_KEY)
    board.nm.stalled = state == 50
    board.nm.routers[1].has_dhcp = False
    backend = build(NetworkManager)
    limits = []
    timeout = asyncio.timeout

    def recording_timeout(delay_s):
        limit = timeout(delay_s)
        if delay_s == net.JOIN_TIMEOUT_S:
            limits.append(limit)
        return limit

    async def join_and_expire_its_timeout():
        join = asyncio.create_task(wifi_networks.WifiNetworks(backend).connect("work", WORK_KEY))
        while board.nm.state != state or backend.awaiting_address != (state == 70):
            await asyncio.sleep(0.01)
        limits[0].reschedule(0)
        while "ActivateConnection" not in board.nm.calls and not join.done():
            await asyncio.sleep(0.01)
        board.nm.stalled = False
        return await join

    monkeypatch.setattr(asyncio, "timeout", recording_timeout)
    outcome = asyncio.run(join_and_expire_its_timeout())
    assert outcome.reason == "timeout"
    assert advice in outcome.detail
    assert (board.nm.joined, board.nm.keys()) == (b"home", [(b"home", HOME_KEY)])


def test_a_pairing_that_hangs_times_out(board, build, monkeypatch):
    monkeypatch.setattr(pad, "BOND_TIMEOUT_S", 0.2)
    gamepad = FakeDevice("02:00:00:00:00:0A", "Xbox", GAMEPAD, pairing=True, asleep=True)
    board.bluez.devices = [gamepad]
    bonds = BluetoothBonds(build(BlueZ), lambda: None)
    assert asyncio.run(bonds.pair(gamepad.mac, 30, BOARDS["zero3"])).reason == "timeout"
    assert not bonds.radio.reserved
    assert not gamepad.trusted


def test_a_frozen_service_reads_as_unknown_rather_than_hanging(board, systemd, build, monkeypatch):
    monkeypatch.setattr(wifi_networks, "STATUS_TIMEOUT_S", 0.1)
    monkeypatch.setattr(system_queries, "STATES_TIMEOUT_S", 0.1)
    board.nm.frozen = True
    systemd.freeze()
    status = asyncio.run(wifi_networks.WifiNetworks(build(NetworkManager)).status())
    assert (status.state, status.reason) == ("unavailable", "the network service does not answer")
    (unit,) = asyncio.run(system_queries.units(build(Systemd), Layout(Path("/nowhere")), ["padd"]))
    assert unit.state == "unknown"
