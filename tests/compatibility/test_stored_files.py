"""Files that release 0.1.0 (commit 819f424) wrote open whole. Recordings have their own test."""

import json
import shutil
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path
from pkgutil import resolve_name

import pytest

from protocols import flock_messages, release
from protocols.file_parsing import parse_json, parse_toml
from protocols.services import CONFIGD, FLOCKD, ROBOTD, SERVICES, UPDATERD, Layout
from protocols.update_settings import UpdaterSettings
from robotctl import fleet
from tests.support.daemon import Daemon
from tests.support.socket_client import SocketClient

RELEASED = Path(__file__).parent / "0.1.0"
UPDATER_STATE = "robot/var/lib/robot/updater"


@pytest.fixture
def robot(root):
    """A robot that was renamed, given tokens, updated, rolled back, pinned and halted."""
    shutil.copytree(RELEASED / "robot", root, symlinks=True, dirs_exist_ok=True)
    (root / "etc/robot/flockd.toml").write_text("[discovery]\nannounce = false\n")
    # Port 9 refuses connections, so flockd reaches no other test's broker.
    membership = root / "var/lib/robot/flockd/membership.json"
    membership.write_text(membership.read_text().replace(":18900", ":9"))
    return Layout(root)


def stored(path):
    return json.loads((RELEASED / path).read_text())


def stored_lines(path):
    return [json.loads(line) for line in (RELEASED / path).read_text().splitlines()]


def as_json(model):
    return model.model_dump(mode="json")


@pytest.mark.parametrize("name", SERVICES)
def test_settings_that_name_every_key_load(name):
    """An unknown key is an error, so none was ignored."""
    resolve_name(SERVICES[name].settings)(Layout(RELEASED / "settings"))


def test_updaterd_s_settings_load_without_its_fallback_to_defaults():
    data = (RELEASED / "settings/etc/robot/updater.toml").read_bytes()
    assert parse_toml(UpdaterSettings, data, "").component["daemon"].source.path == "/srv/releases"


def test_the_config_store_keeps_the_name_the_pin_the_tokens_and_consent(robot):
    config = stored("robot/var/lib/robot/config/config.json")
    with Daemon("configd", robot.root), SocketClient(robot.socket(CONFIGD)) as configd:
        assert configd.call("system.info")["name"] == "Küchen-Ente"
        assert configd.call("system.pairingPin")["pin"] == "482913"
        assert configd.call("consent.subscribe") == {"consent": True, "tokens": config["tokens"]}


def test_the_halt_latch_still_halts(robot):
    halted_by = stored("robot/var/lib/robot/robotd/halt.json")["halted_by"]
    (robot.config / "robotd.toml").write_text(f'[bus]\nport = "{robot.root}/no-bus"\n')
    with Daemon("robotd", robot.root), SocketClient(robot.socket(ROBOTD)) as robotd:
        refusal = robotd.call("robot.move", vx=0.1)
    assert not refusal["accepted"]
    assert f"halted by {halted_by['name']}" in refusal["reason"]


def test_the_flock_membership_is_kept(robot):
    with Daemon("flockd", robot.root), SocketClient(robot.socket(FLOCKD)) as flockd:
        status = flockd.call("flock.status")
    assert (status["flock"], status["name"]) == ("sim", "duck-1")
    assert status["broker"] == "mqtt://127.0.0.1:9"


def test_every_kind_of_message_in_the_flock_journal_decodes_whole():
    entries = stored_lines("robot/var/lib/robot/flockd/flock.jsonl")
    messages = [entry["msg"] for entry in entries if entry["kind"] == "bus"]
    assert len(messages) == 9
    for message in messages:
        decoded = flock_messages.decode(json.dumps(message).encode())
        assert decoded.model_dump(mode="json", exclude_unset=True) == message


def test_the_update_history_pin_and_installed_releases_are_kept(robot):
    with Daemon("updaterd", robot.root), SocketClient(robot.socket(UPDATERD)) as updaterd:
        assert updaterd.call("update.log", limit=50)[::-1] == stored_lines(
            f"{UPDATER_STATE}/update-log.jsonl"
        )
        for run in (1, 2):
            events = updaterd.call("update.show", run=run)["events"]
            assert events == stored_lines(f"{UPDATER_STATE}/runs/{run}.jsonl")
        (status,) = updaterd.call("update.status")
        assert (status["installed"], status["pinned"]) == ("0.1.1", "0.1.1")
        installed = updaterd.call("update.listInstalled", component="daemon")
        assert {"0.1.0", "0.1.1"} <= {each["version"] for each in installed}
        # This reads the published manifest, and checks its signature against the stored key.
        assert updaterd.call("update.check", component="daemon")["state"] == "up_to_date"


@pytest.mark.parametrize(
    ("model", "path"),
    [
        (release.ReleaseManifest, "robot/srv/releases/manifest.json"),
        (release.Pending, "pending.json"),
        (release.Pins, f"{UPDATER_STATE}/pins.json"),
        (release.Checks, f"{UPDATER_STATE}/checks.json"),
    ],
)
def test_an_updater_file_is_written_back_as_it_was(model, path):
    assert as_json(parse_json(model, (RELEASED / path).read_bytes(), path)) == stored(path)


def test_the_fleet_file_keeps_each_address_and_token(root, monkeypatch):
    shutil.copy(RELEASED / "fleet.toml", root)
    (root / "fleet.toml").chmod(0o600)
    monkeypatch.setenv("ROBOT_FLEET", str(root / "fleet.toml"))
    robots = tomllib.loads((root / "fleet.toml").read_text())["robots"]
    found = {name: (fleet.find(name).url, fleet.find(name).token) for name in fleet.names()}
    assert found == {name: (each["address"], each.get("token")) for name, each in robots.items()}


def bundle_contents(path):
    """The name of each file, and the path of each member in the JSON files."""

    def members(prefix, value):
        yield prefix
        if isinstance(value, dict):
            for key, child in value.items():
                yield from members(f"{prefix}.{key}", child)

    with tarfile.open(path) as archive:
        for name in archive.getnames():
            is_json = name.endswith(".json")
            yield from members(name, json.load(archive.extractfile(name)) if is_json else None)


def test_a_support_bundle_has_everything_that_a_released_one_had(robot):
    """No command of ours reads a bundle, but people's own tools rely on its layout."""
    shutil.copytree(RELEASED / "settings", robot.root, dirs_exist_ok=True)
    path = robot.root / "bundle.tar.gz"
    command = [sys.executable, "-m", "robotctl", "--root", robot.root, "bundle", path]
    subprocess.run(command, check=True)
    assert set(bundle_contents(RELEASED / "bundle.tar.gz")) <= set(bundle_contents(path))
