"""Searching a local Hub, and fetching single policies from it."""

import itertools
import json
import shutil
from pathlib import Path

import pytest

from actors.robot.policy.registry import why_unfit
from protocols.errors import RpcError
from protocols.policy_channel import Fetch
from protocols.robot_settings import PolicySettings
from protocols.services import Layout
from tests.support.hub import files_in
from tests.support.releases import NoFlushDisk
from tests.updater.test_crashes import FailingDisk, PowerCut
from updater.policies.hub import Hub
from updater.policies.single_policies import Fetcher, search

REPO = "club/microduck-bow"
BOW = {
    "schema_version": 2,
    "name": "bow",
    "description": "Bows.",
    "kind": "perpetual",
    "unwind_s": 1.5,
    "command": {"idle": [1, 0, 0]},
}


def bow(network=b"first", **members):
    return {"policy.onnx": network, "manifest.json": json.dumps(BOW | members).encode()}


@pytest.fixture
def fetch(root, hub):
    def fetch(repo=REPO, revision=None, file=None, disk=None, **settings):
        fetcher = Fetcher(Hub(60), Layout(root), disk or NoFlushDisk(), why_unfit)
        asked = Fetch(repo=repo, revision=revision, file=file)
        return fetcher.fetch(asked, PolicySettings(**{"allow_community": True, **settings}))

    hub.publish("main", bow(), REPO)
    return fetch


def test_a_policy_is_saved_beside_its_manifest_and_described(fetch, root, hub):
    fetched = fetch().model_dump()
    folder = root / "var/lib/robot/policies" / REPO / "main"
    assert files_in(folder) == bow()
    assert len(fetched.pop("commit")) == 40
    assert fetched == {
        "path": f"{folder}/policy.onnx",
        "repo": REPO,
        "revision": "main",
        "file": "policy.onnx",
        "origin": "community",
        "name": "bow",
        "description": "Bows.",
        "kind": "perpetual",
        "duration_s": None,
        "action_scale": None,
        "unwind_s": 1.5,
        "idle": (1, 0, 0),
        "encoding": None,
        "chain": False,
        "schema_version": 2,
    }
    assert (fetch().path, hub.downloads) == (fetched["path"], ["policy.onnx"])


def test_only_the_maker_s_policies_are_fetched_until_the_owner_allows_others(fetch, hub):
    with pytest.raises(RpcError, match="allow_community=true"):
        fetch(allow_community=False)
    assert hub.requests == []
    hub.publish("main", {"bow.onnx": b"no manifest"}, "pollen-robotics/bow")
    assert fetch("pollen-robotics/bow", allow_community=False).origin == "official"


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (bow(obs_len=48), "obs_len 48, not 61"),
        (bow(robot={"model": "goose"}), "'goose'"),
        (bow(model_api=3), "model API 3"),
        ({**bow(), "b.onnx": b""}, "several policies: name one of policy.onnx, b.onnx"),
        ({".hidden.onnx": b"", "runs/a.onnx": b""}, r"no \.onnx file"),
    ],
)
def test_an_unsuitable_repository_is_refused_before_its_network_is_downloaded(
    fetch, hub, root, files, words
):
    hub.publish("main", files, REPO)
    with pytest.raises(RpcError, match=words):
        fetch()
    assert (hub.downloads, list(root.iterdir())) == ([], [])


def test_a_missing_repository_is_named(fetch):
    with pytest.raises(RpcError, match="club/typo has no public revision main"):
        fetch("club/typo")


def test_files_of_one_revision_share_its_folder(fetch, hub):
    hub.publish("main", files := {**bow(), "b.onnx": b"second"}, REPO)
    fetch(file="b.onnx")
    assert files_in(Path(fetch(file="policy.onnx").path).parent) == files


def test_a_branch_that_moves_replaces_its_file_unless_the_robot_uses_that(fetch, hub):
    path = Path(fetch().path)
    hub.publish("main", bow(b"second"), REPO)
    assert (fetch().path, path.read_bytes()) == (str(path), b"second")
    hub.publish("main", bow(b"third"), REPO)
    newer = Path(fetch(walk=str(path)).path)
    assert (path.read_bytes(), newer.read_bytes()) == (b"second", b"third")


def test_two_revisions_are_kept_with_any_in_use(fetch, hub):
    first = Path(fetch().path)
    for tag in ("v1", "v2", "v3"):
        hub.publish(tag, bow(tag.encode()), REPO)
        fetch(revision=tag, skill=({"name": "bow", "path": str(first)},))
    assert sorted(path.name for path in first.parents[1].iterdir()) == ["main", "v2", "v3"]


def test_a_power_cut_at_any_step_never_pairs_a_network_with_another_s_manifest(fetch, hub, root):
    newer = bow(b"second", unwind_s=2)
    for at in itertools.count():
        shutil.rmtree(root / "var", ignore_errors=True)
        hub.publish("main", bow(), REPO)
        folder = Path(fetch().path).parent
        hub.publish("main", newer, REPO)
        try:
            fetch(disk=FailingDisk(at))
            break
        except PowerCut:
            assert not folder.exists() or files_in(folder) in (bow(), newer)
        assert files_in(Path(fetch().path).parent) == newer
    assert at > 10


def test_a_search_lists_what_can_be_fetched_with_the_descriptions_that_it_finds(hub):
    hub.publish("main", bow(description="x" * 999), REPO)
    hub.publish("main", {"manifest.json": b"\xff"}, "pollen-robotics/microduck-broken")
    for repo in ("club/microduck-bare", "../microduck", "club/goose"):
        hub.publish("main", {}, repo)
    assert [(m.id, m.origin, m.likes, m.description) for m in search(Hub(60), "duck").models] == [
        (REPO, "community", 3, "x" * 300),
        ("pollen-robotics/microduck-broken", "official", 3, None),
        ("club/microduck-bare", "community", 3, None),
    ]


def test_an_error_of_the_hub_does_not_send_the_owner_to_a_github_token(hub, monkeypatch):
    hub.fixed_replies["/api/models"] = (429, "", {"Retry-After": 120})
    with pytest.raises(RpcError, match=r"a rate limit: try again in 2 min$"):
        search(Hub(60), "bow")
    monkeypatch.setenv("HF_ENDPOINT", f"{hub.url}/a space")
    with pytest.raises(RpcError, match="the address is malformed"):
        search(Hub(60), "bow")
