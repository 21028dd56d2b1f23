import errno
import fcntl
import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from actors.config import store as store_module
from actors.config import tokens
from actors.config.store import ConfigStore
from protocols.consent import MAX_TOKENS, Consent, Grants, TokenKind
from protocols.errors import Code, RpcError
from protocols.services import Layout


@pytest.fixture
def store(root):
    store = ConfigStore(Layout(root))
    store.set(name="Edith", pairing_pin="012345", consent=Consent(granted=True))
    tokens.create(store, TokenKind.DRIVE, "laptop", 0)
    return store


def test_each_robot_makes_a_pin_of_its_own(root):
    assert len({ConfigStore(Layout(root / str(n))).read().pairing_pin for n in range(5)}) > 1


def test_deleting_the_store_makes_a_new_pin(store):
    pins = set()
    for _ in range(5):
        store.path.unlink()
        pins.add(store.read().pairing_pin)
    assert len(pins) > 1


@pytest.mark.parametrize(
    "damage",
    [b"", b"\0" * 99, b'{"name": "Ed', b"[]", b"{}", b'{"pairing_pin": 12345}', b"[" * 99999],
    ids=range(7),
)
def test_a_damaged_store_is_copied_and_grants_no_access(store, root, damage):
    for count in (1, 2):
        store.path.write_bytes(damage)
        again = ConfigStore(Layout(root))
        stored = again.read()
        assert (stored.name, stored.pairing_pin, stored.grants) == ("Edith", "012345", Grants())
        assert store.path.with_name(f"config.json.damaged-{count}").read_bytes() == damage
        assert len(again.warnings()) == count
    for copy in store.path.parent.glob("*.damaged-*"):
        copy.unlink()
    assert again.warnings() == ()


def test_a_store_saved_by_an_editor_is_not_damage(store):
    before = store.read()
    store.path.write_bytes(b"\xef\xbb\xbf" + store.path.read_bytes().replace(b"\n", b"\r\n"))
    assert (store.read(), store.warnings()) == (before, ())


def test_a_later_release_s_members_survive_a_rollback(store):
    store.path.write_text(json.dumps(json.loads(store.path.read_text()) | {"colour": "teal"}))
    store.set(name="Ada")
    assert json.loads(store.path.read_text())["colour"] == "teal"


def test_a_newer_format_is_left_untouched(store):
    store.path.write_text(newer := '{"format_version": 2, "pins": ["012345"]}')
    assert (store.read().pairing_pin, store.read().grants) == ("012345", Grants())
    assert "has format 2" in store.warnings()[0]
    with pytest.raises(RpcError, match=r"not saved.*format 2"):
        store.set(name="Ada")
    assert store.path.read_text() == newer


def test_a_full_disk_loses_nothing_and_says_so(store, root, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = store.read()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(RpcError, match=r"not saved.*No space left"):
        store.set(name="Ada")
    assert store.read() == before
    new_robot = ConfigStore(Layout(root / "new"))
    pin = new_robot.read().pairing_pin
    assert "No space left" in new_robot.warnings()[0]
    monkeypatch.undo()
    assert (new_robot.read().pairing_pin, new_robot.warnings()) == (pin, ())


def test_a_held_lock_stops_a_writer_and_no_reader(store, monkeypatch):
    monkeypatch.setattr(store_module, "LOCK_TIMEOUT_S", 0.05)
    with store.path.with_suffix(".lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert store.read().grants.consent
        with pytest.raises(RpcError) as refusal:
            store.set(name="Ada")
    assert refusal.value.code == Code.BUSY


def test_racing_writers_lose_no_token_and_stop_at_the_limit(store, root, monkeypatch):
    monkeypatch.setattr(store_module, "LOCK_TIMEOUT_S", 120)

    def create(_):
        return tokens.create(ConfigStore(Layout(root)), TokenKind.VIEW, None, 0)

    with ThreadPoolExecutor(4) as pool:
        made = list(pool.map(create, range(MAX_TOKENS - 1)))
    grants = store.read().grants
    assert [grants.check(each.token).name for each in made] == [each.name for each in made]
    with pytest.raises(RpcError, match="revoke one"):
        create(None)


def test_a_token_works_until_it_is_revoked_and_its_hash_never_does(store):
    made = tokens.create(store, TokenKind.VIEW, "tablet", 0)
    grants = store.read().grants
    assert grants.check(made.token).kind is TokenKind.VIEW
    for wrong in ("", made.token[:-1], grants.tokens[-1].sha256, "\udcff"):
        assert grants.check(wrong) is None
    with pytest.raises(RpcError, match="already a token named"):
        tokens.create(store, TokenKind.DRIVE, "tablet", 0)
    assert [tokens.revoke(store, "tablet") for _ in range(2)] == [True, False]
    assert store.read().grants.check(made.token) is None
    assert [token.name for token in store.read().tokens] == ["laptop"]
