"""What the updater refuses: bad signatures, unsafe archives and incompatible releases."""

import contextlib
import subprocess
import tarfile

import minisign
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from protocols import robot
from protocols.errors import RpcError
from protocols.release import is_older
from protocols.update import Exact
from tests.support.releases import NoFlushDisk, contents, files_of, member, tar_of
from tests.support.waiting import require_program
from updater import archive

ARTIFACT = "daemon-1.1.0.tar.zst"
MANIFEST = "1.1.0.manifest.json"
WHOLE_TAR = tar_of(member(*file) for file in files_of("1.1.0").items())


def link(name, target, kind=tarfile.SYMTYPE):
    return member(name, type=kind, linkname=target)


def with_members(*members):
    return lambda board: board.publish("1.1.0", extra=members)


def with_manifest(**manifest):
    return lambda board: board.publish("1.1.0", **manifest)


def altered(name, change):
    def publish(board):
        board.publish("1.1.0")
        path = board.publisher.folder / name
        path.write_bytes(change(path.read_bytes()))

    return publish


def resigned(name, *, prehash=True, stranger=False):
    def publish(board):
        board.publish("1.1.0")
        if stranger:
            board.publisher.keys = minisign.KeyPair.generate()
        board.publisher.sign(name, prehash)

    return publish


def unsigned(board):
    board.publish("1.1.0")
    (board.publisher.folder / f"{MANIFEST}.minisig").unlink()


def older(board):
    (board.publisher.folder / "1.0.0.manifest.json").unlink()
    board.publish("0.9.0")


def replayed(board):
    board.publish("0.9.0")
    for end in ("json", "json.minisig"):
        folder = board.publisher.folder
        (folder / f"0.9.0.manifest.{end}").rename(folder / f"1.1.0.manifest.{end}")


def long_window():
    parameters = zstandard.ZstdCompressionParameters(window_log=27)
    compressor = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
    return compressor.compress(WHOLE_TAR) + compressor.flush()


def flipped(data):
    return data[:40] + bytes([data[40] ^ 1]) + data[41:]


UNVERIFIED = {
    "wrong key on the manifest": resigned(MANIFEST, stranger=True),
    "wrong key on the artifact": resigned(ARTIFACT, stranger=True),
    "legacy signature on the manifest": resigned(MANIFEST, prehash=False),
    "legacy signature on the artifact": resigned(ARTIFACT, prehash=False),
    "no signature": unsigned,
    "cut signature": altered(f"{MANIFEST}.minisig", lambda data: data[:60]),
    "changed byte in the manifest": altered(MANIFEST, flipped),
    "changed byte in the artifact": altered(ARTIFACT, flipped),
    "cut artifact": altered(ARTIFACT, lambda data: data[:-20]),
    "lengthened artifact": altered(ARTIFACT, lambda data: data + b"more"),
    "old manifest under a new name": replayed,
    "version that is a path": with_manifest(min_supported="../../x"),
    "tar cut between entries": with_manifest(artifact=zstandard.compress(WHOLE_TAR[:2048])),
    "tar damaged midway": with_manifest(
        artifact=zstandard.compress(WHOLE_TAR[:1024] + b"x" * 2048)
    ),
    "not zstd": with_manifest(artifact=WHOLE_TAR),
    "dot-dot": with_members(member("../escaped", "x")),
    "inner dot-dot": with_members(member("lib/../../escaped", "x")),
    "absolute name": with_members(member("/escaped", "x")),
    "absolute link": with_members(link("out", "/escaped")),
    "climbing link": with_members(link("lib/out", "../../escaped")),
    "link through a link": with_members(link("lib/up", ".."), link("out", "lib/up/..")),
    "write through a link": with_members(link("in", "lib"), member("in/escaped", "x")),
    "hard link": with_members(link("out", "../1.0.0/version.toml", tarfile.LNKTYPE)),
    "file twice": with_members(member("version.toml", "x")),
    "pipe": with_members(member("pipe", type=tarfile.FIFOTYPE)),
}
TOO_LARGE = {
    "bomb of bytes": with_members(member("zeros", bytes(2_000_000))),
    "bomb of entries": with_members(*(member(f"f{n}") for n in range(101))),
    "bomb of folders": with_members(member("a/" * 200 + "f")),
    "bomb of a header": with_members(member("f", pax_headers={"comment": "x" * 100_000})),
    "bomb of a window": with_manifest(artifact=long_window()),
    "more than it declares": with_manifest(unpacked_size=10),
    "declares too much": with_manifest(unpacked_size=10**9),
}
INCOMPATIBLE = {
    "channel": with_manifest(channel="models"),
    "hardware": with_manifest(min_hw_rev=2),
    "python": with_manifest(python_abi="cpython-27"),
    "platform": with_manifest(platform="linux-riscv64"),
    "format": with_manifest(format_version=2),
    "model API while robotd is silent": with_manifest(model_api=1),
}
REFUSALS = [
    pytest.param(publish, code, id=name)
    for cases, code in [
        (UNVERIFIED, 6),
        (INCOMPATIBLE, 7),
        ({"downgrade": older}, 12),
        (TOO_LARGE, 13),
    ]
    for name, publish in cases.items()
]


@pytest.mark.parametrize(("publish", "code"), REFUSALS)
def test_a_bad_release_is_refused_with_its_code_and_changes_nothing(board, publish, code):
    def everything():
        scratch = ("published/", "var/lib/robot/updater/", "opt/robot/daemon/downloads/")
        return {k: v for k, v in contents(board.root).items() if not k.startswith(scratch)}

    board.configure("max_uncompressed_bytes = 1_000_000\nmax_archive_entries = 100")
    before = everything()
    publish(board)
    with pytest.raises(RpcError) as caught:
        board.apply()
    assert caught.value.code == code, caught.value
    assert (everything(), board.calls) == (before, [])
    assert board.component.history.entries()[0].outcome.reason == caught.value.message
    assert board.log()[0][2] == "aborted"


def test_a_named_version_may_be_older(board):
    board.publish("0.9.0")
    assert board.apply(Exact(exact="0.9.0")).to == "0.9.0"


def test_a_model_api_that_robotd_serves_is_accepted(board):
    board.answers[robot.MODEL_API.name] = robot.ModelApi(model_api=2)
    board.publish("1.1.0", model_api=3)
    assert "robotd serves 2" in board.engine().check().reason
    assert board.install("1.1.0", model_api=2).to == "1.1.0"


def test_links_that_stay_inside_are_kept_and_odd_modes_are_not(board):
    members = [link("bin/so", "../lib/dependency.so"), link("twin", "bin/robot", tarfile.LNKTYPE)]
    board.publish("1.1.0", extra=[*members, member("./suid", "x", mode=0o4777)])
    board.apply()
    live = board.install_dir / "current"
    assert (live / "bin/so").read_text() == "the same in every release"
    assert (live / "twin").samefile(live / "bin/robot")
    assert (live / "suid").stat().st_mode & 0o7777 == 0o755


def test_a_development_key_counts_only_where_it_is_allowed(board):
    (board.keys / "release.pub").rename(board.keys / "me.dev.pub")
    with pytest.raises(RpcError, match=r"no trusted key.*allow_dev_keys"):
        board.install("1.1.0")
    board.configure("allow_dev_keys = true")
    assert board.apply().to == "1.1.0"


def test_a_key_saved_by_a_windows_editor_works_beside_a_damaged_one(board):
    key = board.keys / "release.pub"
    key.write_bytes(b"\xef\xbb\xbf" + key.read_bytes().replace(b"\n", b"\r\n") + b" \r\n\r\n")
    (board.keys / "a.pub").write_bytes(b"\xff damaged")
    assert board.install("1.1.0").to == "1.1.0"


def test_signatures_pass_both_ways_with_the_minisign_program(board):
    program = require_program("minisign")
    folder = board.publisher.folder

    def run(*arguments):
        subprocess.run([program, *arguments], cwd=folder, check=True, capture_output=True)

    board.publish("1.1.0")
    run("-V", "-H", "-p", board.keys / "release.pub", "-m", ARTIFACT)
    (board.keys / "release.pub").unlink()
    run("-G", "-W", "-p", board.keys / "theirs.pub", "-s", "secret.key")
    run("-S", "-l", "-s", "secret.key", "-m", MANIFEST, ARTIFACT)
    with pytest.raises(RpcError, match="legacy"):
        board.apply()
    run("-S", "-s", "secret.key", "-m", MANIFEST, ARTIFACT)
    assert board.apply().to == "1.1.0"


def test_an_archive_made_by_gnu_tar_unpacks(board, root):
    require_program("zstd")
    (deep := root / "tree" / ("long" * 40)).mkdir(parents=True)
    (deep / "naïve file").write_text("x")
    subprocess.run(
        ["tar", "--zstd", "-cf", root / "a.tar.zst", "-C", root / "tree", "."], check=True
    )
    archive.unpack(root / "a.tar.zst", root / "out", archive.Limits(100, 100), NoFlushDisk())
    assert contents(root / "out") == contents(root / "tree")


PATHS = st.lists(st.sampled_from(["a", "b", "..", ".", ""]), min_size=1, max_size=4).map("/".join)


@given(st.lists(st.tuples(PATHS, st.none() | PATHS), max_size=5))
def test_no_arrangement_of_names_and_links_leads_outside(tmp_path_factory, entries):
    outer = tmp_path_factory.mktemp("tree").resolve()
    folder = outer / "1/2/3/4/release"
    members = [member(name) if target is None else link(name, target) for name, target in entries]
    (outer / "a.zst").write_bytes(zstandard.compress(tar_of(members)))
    with contextlib.suppress(RpcError):
        archive.unpack(outer / "a.zst", folder, archive.Limits(100, 100), NoFlushDisk())
    for name in contents(outer / "1"):
        if (outer / "1" / name).exists():  # A loop of links leads nowhere.
            assert (outer / "1" / name).resolve().is_relative_to(folder)


def test_versions_are_in_semvers_order():
    order = ["1.0.0-2", "1.0.0-10", "1.0.0-a", "1.0.0-a.1", "1.0.0-b", "1.0.0", "1.2.0", "1.10.0"]
    assert all(map(is_older, order, order[1:]))
    assert not is_older("1.0.0+a", "1.0.0+b")


def test_a_prerelease_number_may_have_leading_zeros_as_a_commit_hash_can():
    assert is_older("1.0.0-dev.0123456", than="1.0.0-dev.123457")
    assert not is_older("1.0.0-dev.0123456", than="1.0.0-dev.123456")


def test_a_paths_length_is_counted_in_bytes(board):
    path = "/".join(["é" * 100] * 6)
    board.publish("1.1.0", {path: "606 characters, and 1,205 bytes"})
    with pytest.raises(RpcError, match="longer than 1024 bytes"):
        board.apply()
