"""Installing sets of policies from a local Hub, judged by robotd's real loader."""

import itertools
import json
import os
import shutil
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from actors.robot.policy.registry import PolicyRegistry, why_set_is_unusable
from ducklib.policy_folder import installed_set
from protocols import policy_channel
from protocols.errors import Code, RpcError, UnreachableError
from protocols.robot import CommandResult
from protocols.robot_settings import PolicySettings
from protocols.services import Layout
from tests.support import onnx_files
from tests.support.hub import OFFICIAL, files_in
from tests.support.releases import NoFlushDisk
from tests.support.small_disk import SmallDisk
from tests.updater.test_crashes import FailingDisk, PowerCut
from updater.policies import hub as hub_module
from updater.policies import set_installer
from updater.policies.hub import Hub, version_numbers
from updater.policies.set_installer import SetInstaller
from updater.policies.set_store import SetSource

GAIT = "velstand.onnx"
KICK = "ball_kick_left.onnx"
TREE = f"/api/models/{OFFICIAL}/tree/v3"


def manifest(*files, **members):
    return json.dumps({"policies": [{"file": file} for file in files], **members}).encode()


class Robot:
    """`answers` are robotd's next answers to a reload. `reloads` has the version at each."""

    def __init__(self, root, hub):
        self.layout = Layout(root)
        self.releases = self.layout.policies.with_name("releases")
        self.answers = []
        self.reloads = []
        for number in (1, 2, 3):
            network = onnx_files.probe(root / "network.onnx", offset=number).read_bytes()
            files = {"manifest.json": manifest(GAIT, KICK), GAIT: network, KICK: network}
            hub.publish(f"v{number}", {**files, "README.md": b"Hello"})

    @property
    def live(self):
        source = SetSource.of(installed_set(self.layout))
        return source and source.version

    @property
    def kept(self):
        return sorted(path.name for path in self.releases.iterdir())

    def reload(self):
        self.reloads.append(self.live)
        answer = self.answers.pop(0) if self.answers else CommandResult(accepted=True)
        if isinstance(answer, Exception):
            raise answer
        return answer

    def install(self, version=None, disk=None, timeout_s=60, **settings):
        hub = Hub(timeout_s, sleep=lambda _: None)
        why_unusable = partial(why_set_is_unusable, self.layout)
        installer = SetInstaller(hub, self.layout, disk or NoFlushDisk(), why_unusable, self.reload)
        return installer.install(version, PolicySettings(**settings))

    def check(self):
        return set_installer.check(Hub(60), self.layout)

    def gait(self):
        registry = PolicyRegistry(PolicySettings(), self.layout)
        return registry.policies["walk"].model.path.read_bytes()


@pytest.fixture
def robot(root, hub):
    return Robot(root, hub)


def test_a_bare_robot_gets_the_newest_numbered_version_in_the_original_layout(robot, hub):
    for tag in ("v10", "nightly", "v11-rc", "../v12"):
        hub.publish(tag, hub.repos[OFFICIAL]["v1"])
    assert robot.check().model_dump() == {
        "repo": OFFICIAL,
        "installed": None,
        "available": "v10",
        "versions": ("v10", "v3", "v2", "v1", "nightly", "v11-rc"),
        "unreachable": None,
    }
    assert robot.install().model_dump() == {"installed": "v10", "previous": None, "reloaded": True}
    assert str(robot.layout.policies.readlink()) == "releases/seed-v10"
    files = files_in(robot.layout.policies)
    assert files.pop(".source").startswith(f"repo={OFFICIAL}\nversion=v10\n".encode())
    assert {**files, "README.md": b"Hello"} == hub.repos[OFFICIAL]["v10"]


def test_two_sets_are_kept_with_any_in_use_and_the_previous_returns_with_no_network(robot, hub):
    hub.publish("v4", hub.repos[OFFICIAL]["v1"])
    robot.install("v1")
    (robot.releases / "mine").mkdir()
    for version in ("v2", "v3", "v4"):
        robot.install(version, stand=str(robot.releases / "seed-v1" / GAIT))
    assert robot.kept == ["mine", "seed-v1", "seed-v3", "seed-v4"]
    hub.shutdown()
    hub.server_close()
    assert "cannot fetch" in robot.check().unreachable
    assert (robot.install("v3").previous, robot.gait()) == ("v4", hub.repos[OFFICIAL]["v3"][GAIT])


def test_an_installed_set_is_downloaded_again_only_if_it_differs_from_the_hub_s(robot, hub):
    robot.install()
    hub.requests.clear()
    assert (robot.install().previous, hub.downloads) == (None, [])
    (robot.layout.policies / GAIT).write_bytes(b"damaged")
    robot.install()
    assert robot.gait() == hub.repos[OFFICIAL]["v3"][GAIT]


def test_a_set_that_the_original_software_left_is_updated_from_its_own_repository(robot, hub):
    hub.publish("v7", {GAIT: hub.repos[OFFICIAL]["v1"][GAIT]}, "club/gaits")
    (robot.releases / "seed-v6").mkdir(parents=True)
    source = "\ufeffrepo=club/gaits\r\nversion=v6\r\nfetched=never\r\n"
    (robot.releases / "seed-v6/.source").write_text(source)
    robot.layout.policies.symlink_to("releases/seed-v6")
    assert (robot.check().available, robot.install().previous, robot.live) == ("v7", "v6", "v7")


def test_a_folder_that_the_owner_filled_by_hand_is_left_as_it_is(robot, hub):
    onnx_files.install(robot.layout.policies)
    by_hand = files_in(robot.layout.policies)
    assert robot.check() == policy_channel.SetVersions()
    robot.install()
    assert robot.gait() == hub.repos[OFFICIAL]["v3"][GAIT]
    assert files_in(robot.layout.policies) == by_hand


def test_a_name_in_a_manifest_never_leaves_the_set_s_folder(robot, hub):
    names = ["../../evil.onnx", "/evil.onnx", ".source", "evil\0.onnx", "evil\n", "evil" * 99]
    files = hub.repos[OFFICIAL]["v3"]
    files |= dict.fromkeys(names, files[GAIT])
    files["manifest.json"] = manifest(GAIT, GAIT, *names)
    robot.install()
    assert sorted(files_in(robot.layout.policies)) == [".source", "manifest.json", GAIT]
    assert (robot.live, list(robot.layout.root.rglob("*evil*"))) == ("v3", [])


def tree_of(count, size):
    entries = [{"type": "file", "path": f"{n}.onnx", "size": size, "oid": ""} for n in range(count)]
    return 200, json.dumps(entries)


def narrow_network(root):
    return onnx_files.mlp(root / "narrow.onnx", widths=(48, 14)).read_bytes()


BAD_SETS = {
    "hash that the Hub lists": lambda hub, files, root: hub.damage.update({KICK: b"other"}),
    "manifest.json does not have": lambda hub, *_: hub.damage.update({"manifest.json": b"{}"}),
    "is longer than": lambda hub, files, root: hub.damage.update({KICK: files[KICK] * 2}),
    "bytes early": lambda hub, *_: hub.cut_after_bytes.extend([5] * 3),
    r"ball_kick_left.onnx: obs has shape \[1, 48\]": lambda hub, files, root: files.update(
        {KICK: narrow_network(root)}
    ),
    "not a usable ONNX model": lambda hub, files, root: files.update({GAIT: b"text"}),
    "has no velstand": lambda hub, files, root: files.update({"manifest.json": manifest(KICK)}),
    "lacks ball_kick_left": lambda hub, files, root: files.pop(KICK),
    "needs model API 9": lambda hub, files, root: files.update(
        {"manifest.json": manifest(GAIT, model_api=9)}
    ),
    "^manifest.json": lambda hub, files, root: files.update({"manifest.json": b"{"}),
    "captive portal": lambda hub, *_: hub.fixed_replies.update({TREE: (200, "<html>")}),
    "larger than 64 MiB": lambda hub, *_: hub.fixed_replies.update({TREE: tree_of(1, 2**26 + 1)}),
    "or 256 MiB": lambda hub, *_: hub.fixed_replies.update({TREE: tree_of(5, 2**26)}),
    "64 files": lambda hub, *_: hub.fixed_replies.update({TREE: tree_of(65, 1)}),
    "has no public revision v3": lambda hub, *_: hub.repos[OFFICIAL].pop("v3"),
}


@pytest.mark.parametrize("words", BAD_SETS)
def test_a_bad_set_is_refused_before_robotd_hears_of_it(robot, hub, root, words):
    robot.install("v1")
    BAD_SETS[words](hub, hub.repos[OFFICIAL]["v3"], root)
    with pytest.raises(RpcError, match=words) as raised:
        robot.install("v3")
    assert raised.value.code == Code.NETWORK
    assert (robot.live, robot.kept, robot.reloads) == ("v1", ["seed-v1"], ["v1"])


def test_a_cut_download_resumes_and_a_late_one_ends(robot, hub):
    with pytest.raises(RpcError, match="not finished within"):
        robot.install(timeout_s=0)
    hub.cut_after_bytes = [50] * (hub_module.TRIES - 1)
    robot.install()
    assert robot.gait() == hub.repos[OFFICIAL]["v3"][GAIT]
    assert "bytes=100-" in [headers["Range"] for _, headers in hub.requests]


@pytest.mark.parametrize("before", [None, "v1"])
@pytest.mark.parametrize(
    "answer", [CommandResult(accepted=False, reason="no"), UnreachableError(Code.INTERNAL, "no")]
)
def test_a_set_that_robotd_refuses_or_dies_of_is_taken_back(robot, before, answer):
    if before:
        robot.install(before)
    robot.answers = [answer, answer]
    with pytest.raises(RpcError, match="did not take v3, so nothing has changed: no"):
        robot.install()
    assert (robot.live, robot.reloads[-2:]) == (before, ["v3", before])
    assert robot.kept == ([f"seed-{before}"] if before else [])


def test_the_result_says_why_robotd_has_not_reloaded(robot):
    robot.answers = [None]
    for done, words in (
        (robot.install("v1"), "not running"),
        (robot.install("v2", folder="/srv/mine"), "uses /srv/mine"),
    ):
        assert (done.reloaded, words in done.reason) == (False, True)
    assert robot.live == "v2"


@pytest.mark.parametrize("full", [False, True], ids=["crash", "full disk"])
@pytest.mark.parametrize("refused", [False, True], ids=["taken", "refused"])
def test_a_fault_at_any_step_leaves_a_whole_set_that_robotd_has_taken(robot, hub, full, refused):
    robot.install("v1")
    robot.install("v2")
    opt = robot.layout.root / "opt"
    saved = shutil.copytree(opt, opt.with_name("saved"), symlinks=True)
    ends = set()
    for at in itertools.count():
        shutil.rmtree(opt)
        shutil.copytree(saved, opt, symlinks=True)
        robot.answers = [CommandResult(accepted=not refused)]
        robot.reloads = []
        disk = FailingDisk(at, full)
        try:
            robot.install("v3", disk)
        except (PowerCut, OSError, RpcError):
            assert refused or len(disk.steps) > at
        if len(disk.steps) <= at:
            break
        robot.answers = []
        if not full:  # A full disk needs no restart.
            set_installer.recover(robot.layout, NoFlushDisk(), robot.reload)
        taken = ["v2", *robot.reloads[1:]] if refused else ["v2", *robot.reloads]
        assert robot.live == taken[-1], disk.steps[at]
        assert robot.gait() == hub.repos[OFFICIAL][robot.live][GAIT]
        ends.add(robot.live)
        assert robot.install("v3").installed == robot.live == "v3"
    assert at > 15
    assert ends == ({"v2"} if refused else {"v2", "v3"})


def test_the_files_and_the_way_back_are_flushed_before_the_link_moves(robot):
    robot.install("v1")
    disk = FailingDisk()
    robot.install("v2", disk)
    steps = [(action, path.name) for action, path in disk.steps]
    expected = [
        *[("flush", GAIT), ("flush", ".staging"), ("rename", "seed-v2"), ("flush", "releases")],
        *[("symlink", ".undo"), ("flush", "policies"), ("rename", "current")],
    ]
    remaining = iter(steps)
    assert all(step in remaining for step in expected), steps


@pytest.mark.rig
def test_a_read_only_opt_is_left_alone_and_its_set_can_be_chosen_again(robot, hub):
    with SmallDisk(robot.layout.root / "opt", "64m") as opt:
        robot.install("v1")
        opt.make_read_only()
        assert (robot.install("v2").previous, robot.check().installed) == ("v1", "v2")
        assert robot.gait() == hub.repos[OFFICIAL]["v2"][GAIT]
        hub.requests.clear()
        assert (robot.install("v1").previous, robot.live, hub.downloads) == ("v2", "v1", [])


@pytest.mark.rig
def test_a_nearly_full_disk_is_not_filled(robot, hub):
    with SmallDisk(robot.layout.root / "opt", "1m"), pytest.raises(OSError, match="No space"):
        robot.install()
    assert hub.downloads == []


@given(st.text("./-\n\0av1\\é٣ "))
def test_no_accepted_name_can_leave_its_folder_or_upset_the_sorting(name):
    assert all(number >= 0 for number in version_numbers(name[:128]))
    for member in ("revision", "file"):
        try:
            policy_channel.FETCH.decode_params({"repo": "a/b", member: name})
        except RpcError:
            continue
        assert os.path.split(os.path.normpath(f"/a/{name}")) == ("/a", name)
        assert name.isprintable()
        assert not name.startswith(".")
