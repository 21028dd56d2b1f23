"""Taking access away works on a full, read-only or stalled disk. Giving it does not."""

import asyncio
import json
import os
import threading
from pathlib import Path

import pytest

from actors.config import async_store
from actors.config.async_store import AsyncStore
from actors.config.store import ConfigStore
from ducksim.board.saved_state import PAD_MAC, PHONE_MAC, BoardStateFile
from ducksim.service_setup import Duck, provision
from protocols.config_store_format import RevocationKind
from protocols.consent import Consent
from protocols.errors import RpcError
from protocols.services import CONFIGD, Layout
from tests.support.command_line import robotctl
from tests.support.daemon import Daemon
from tests.support.small_disk import SmallDisk
from tests.support.socket_client import CallError, SocketClient
from tests.support.waiting import wait_for

WARNING = "will not survive a reboot"


@pytest.fixture
def layout(root):
    return Duck(1, root, 0).layout


@pytest.fixture
def disk(root, layout):
    with SmallDisk(layout.root / "var") as disk:
        provision(CONFIGD, Duck(1, root, 0))
        yield disk


def call(layout, method, /, **params):
    with SocketClient(layout.socket(CONFIGD)) as configd:
        return configd.call(method, **params)


@pytest.mark.parametrize("damage", [SmallDisk.fill, SmallDisk.make_read_only])
def test_consent_and_a_token_are_withdrawn_at_once_stay_so_and_are_saved_later(
    layout, disk, damage
):
    nothing = {"consent": False, "tokens": []}
    with Daemon("configd", layout.root), SocketClient(layout.socket(CONFIGD)) as mediad:
        call(layout, "token.create", kind="drive", name="guest")
        assert mediad.call("consent.subscribe")["consent"]
        damage(disk)
        assert WARNING in robotctl(layout.root, "consent", "off").stderr
        assert WARNING in robotctl(layout.root, "token", "revoke", "guest").stderr
        wait_for(lambda: mediad.event("consent.grants") == nothing, "the new grants")
        with pytest.raises(CallError, match="not saved"):
            call(layout, "consent.set", granted=True)
        with pytest.raises(CallError, match="not saved"):
            call(layout, "token.create", kind="view")
    with Daemon("configd", layout.root):
        assert call(layout, "consent.subscribe") == nothing
        assert WARNING in call(layout, "consent.status")["warning"]
        assert "token guest is revoked" in str(call(layout, "system.info")["warnings"])
        disk.repair()
        wait_for(lambda: "warnings" not in call(layout, "system.info"), "the save")
        assert json.loads(ConfigStore(layout).read().grants.model_dump_json()) == nothing
        assert call(layout, "consent.set", granted=True)["granted"]
    with Daemon("configd", layout.root):
        assert call(layout, "consent.status")["granted"]


def test_a_bond_that_a_read_only_disk_brings_back_is_removed_again(layout, disk):
    with Daemon("configd", layout.root):
        call(layout, "pad.pair", mac=PAD_MAC)
        disk.make_read_only()
        assert WARNING in robotctl(layout.root, "pad", "forget", PAD_MAC).stderr
        assert WARNING in robotctl(layout.root, "system", "revoke-phone", PHONE_MAC).stderr
    assert set(BoardStateFile(layout).read().bonded) == {PAD_MAC, PHONE_MAC}
    with Daemon("configd", layout.root):
        wait_for(lambda: not call(layout, "system.phones")["phones"], "the phone's removal")
        disk.repair()
        wait_for(lambda: "warnings" not in call(layout, "system.info"), "the save")
    with Daemon("configd", layout.root):
        wait_for(lambda: not ConfigStore(layout).read().revoked_bonds, "the bonds' removal")
        assert BoardStateFile(layout).read().bonded == ()


def test_a_withdrawal_neither_waits_for_a_stalled_grant_nor_is_undone_by_it(root, monkeypatch):
    layout = Layout(root)
    stalled = threading.Event()
    recovered = threading.Event()
    fsync = os.fsync

    def stall_state_disk(descriptor):
        if Path(f"/proc/self/fd/{descriptor}").readlink().is_relative_to(layout.state):
            stalled.set()
            recovered.wait(60)
        fsync(descriptor)

    async def script():
        store = AsyncStore(layout)
        monkeypatch.setattr(os, "fsync", stall_state_disk)
        grant = asyncio.create_task(store.write(lambda s: s.set(consent=Consent(granted=True))))
        await asyncio.to_thread(stalled.wait, 60)
        with monkeypatch.context() as patch:
            patch.setattr(async_store, "DISK_TIMEOUT_S", 0.05)
            store.revoke(RevocationKind.CONSENT)
            assert await store.save() == "the disk does not answer"
            with pytest.raises(RpcError, match="not saved"):
                await store.write(lambda s: s.set(name="Ada"))
        recovered.set()
        await grant
        assert not (await store.read()).consent.granted
        while store.has_unsaved:
            await store.save()

    asyncio.run(script())
    assert not ConfigStore(layout).read().consent.granted
