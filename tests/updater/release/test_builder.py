"""The release builder and `robotctl release`. Only the builds for the board stage real wheels."""

import hashlib
import json
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from dataclasses import replace

import pytest
import zstandard

from tests.rigs.releases import CHECKOUT, DAEMONS, with_compiler
from tests.support.waiting import require_program
from updater import archive
from updater.file_operations import Disk
from updater.release import code_layer, dependency_layer, packing, runtime_layer, signing
from updater.release.build_spec import BuildSpec, ReleaseError

PYTHON = f"3.{sys.version_info.minor}"
SPEC = BuildSpec(CHECKOUT, "1.2.3", platform.machine(), PYTHON, "abc123", "2026-01-02T03:04:05Z")
THEIRS = {"lib/dependency.py", runtime_layer.INTERPRETER, *runtime_layer.UNPACKER_FILES}


def release(*arguments, **environment):
    command = [sys.executable, "-m", "robotctl", "release", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def unpacked(artifact, folder):
    archive.unpack(artifact, folder, archive.Limits(2**31, 50_000), Disk())
    return folder


def digests(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(p.relative_to(folder)): hashlib.sha256(p.read_bytes()).hexdigest() for p in files}


def copy_checkout(folder):
    """Copy the checkout with another path, other times and modes, and an editor's swap file."""
    ignore = shutil.ignore_patterns(".*", "__pycache__", "tests", "dist", "runs")
    shutil.copytree(CHECKOUT, folder, ignore=ignore, copy_function=shutil.copy)
    (folder / "protocols/rpc.py").chmod(0o600)
    (folder / "protocols/.rpc.py.swp").write_text("litter")
    return folder


@pytest.fixture(scope="module")
def layers(tmp_path_factory):
    """This project, and stand-ins for a dependency and the runtime."""
    ours = tmp_path_factory.mktemp("code")
    theirs = tmp_path_factory.mktemp("dependencies")
    code_layer.stage_code(SPEC, ours)
    for name in THEIRS:
        (theirs / name).parent.mkdir(parents=True, exist_ok=True)
        (theirs / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
        (theirs / name).chmod(0o755)
    return ours, theirs


@pytest.fixture(scope="module")
def packed_once(layers, tmp_path_factory):
    return packing.pack(SPEC, *layers, tmp_path_factory.mktemp("dist"), level=1)


@pytest.fixture
def built(packed_once, tmp_path):
    """The manifest of an unsigned release that the test may change."""
    return shutil.copytree(packed_once.parent, tmp_path / "dist") / packed_once.name


@pytest.fixture
def signed(built, tmp_path):
    secret, _ = signing.generate_key(tmp_path / "main")
    signing.sign(built, signing.load_key(secret))
    return built


def test_a_release_holds_every_service_and_no_simulator(built, tmp_path):
    tree = unpacked(built.with_name("daemon-1.2.3.tar.zst"), tmp_path / "tree")
    assert {path.name for path in (tree / "bin").iterdir()} == {
        *DAEMONS,
        "robotctl",
        "robot-python",
    }
    assert {path.stem for path in (tree / "systemd").iterdir()} == set(DAEMONS)
    assert {"robotd", "configd", "updaterd", "btd"} <= set(DAEMONS)
    assert os.access(tree / "hooks/postinstall", os.X_OK)
    assert not list(tree.glob("lib/**/sim*/")) + list(tree.glob("lib/**/sim.*"))
    assert len(list(tree.glob("lib/actors/**/*.pyc"))) == len(list(tree.glob("lib/actors/**/*.py")))
    stamp = tomllib.loads((tree / "version.toml").read_text())
    assert stamp == SPEC.version_file.model_dump(mode="json")
    assert (tree / "lib/ducklib").is_dir()
    assert not (tree / "lib/ducksim").exists()
    requirements = " ".join(dependency_layer.requirements(CHECKOUT))
    assert ("mujoco" in requirements, "matplotlib" in requirements) == (False, False)


@pytest.mark.slow
def test_a_new_unit_file_brings_its_launcher_and_its_account(tmp_path):
    source = copy_checkout(tmp_path / "checkout")
    layer = tmp_path / "code"
    (source / "deploy/units/eard.service").write_text("[Service]\nExecStart=/bin/true\n")
    code_layer.stage_code(replace(SPEC, source=source), layer)
    assert os.access(layer / "bin/eard", os.X_OK)
    assert "User=%N" in (layer / "systemd/eard.service").read_text()
    lines = (layer / "setup/etc/sysusers.d/robot.conf").read_text().splitlines()
    accounts = {line.split()[1] for line in lines if line.startswith("u ")}
    assert accounts == {*DAEMONS, "eard"} - {"updaterd"}


def test_the_index_lists_every_file_and_the_code_archive_holds_ours(built, tmp_path):
    index = zstandard.decompress(built.with_name("daemon-1.2.3.index.zst").read_bytes())
    entries = [json.loads(line) for line in index.splitlines()]
    whole = digests(unpacked(built.with_name("daemon-1.2.3.tar.zst"), tmp_path / "whole"))
    ours = digests(unpacked(built.with_name("daemon-1.2.3.code.tar.zst"), tmp_path / "ours"))
    assert {entry["path"]: entry["sha256"] for entry in entries} == whole
    assert {entry["path"] for entry in entries if entry.get("in_code")} == set(ours)
    assert set(whole) - set(ours) == THEIRS


def test_a_launcher_runs_its_own_stamped_release_through_any_link(built, tmp_path):
    tree = unpacked(built.with_name("daemon-1.2.3.tar.zst"), tmp_path / "a folder/bin/1.2.3")
    for package in os.scandir(sysconfig.get_path("purelib")):
        (tree / "lib" / package.name).symlink_to(package.path)
    (tmp_path / "current").symlink_to(tree)
    for program in ("robotd", "robotctl"):
        output = subprocess.check_output([tmp_path / "current/bin" / program, "--version"])
        assert b"1.2.3 (rev abc123, built 2026-01-02T03:04:05Z)" in output


def test_a_release_for_python_3_12_asks_for_the_boards_own(layers, tmp_path):
    spec = replace(SPEC, python="3.12")
    runtime_layer.stage_runtime(spec, tmp_path / "runtime")
    assert "exec python3.12" in (tmp_path / "runtime" / runtime_layer.INTERPRETER).read_text()
    manifest = packing.pack(spec, layers[0], tmp_path / "runtime", tmp_path / "dist", level=1)
    assert json.loads(manifest.read_text())["python_abi"] == "cpython-312"


def test_the_hook_leaves_a_machine_that_is_no_robot_alone(layers, tmp_path):
    for program in ("dirname", "readlink"):  # With no other program, it could not do harm.
        (tmp_path / program).symlink_to(shutil.which(program))
    output = subprocess.check_output([layers[0] / "hooks/postinstall"], env={"PATH": str(tmp_path)})
    assert b"not installed on a robot" in output


@pytest.mark.slow
def test_the_projects_layer_is_the_same_from_any_checkout(built, layers, tmp_path):
    code_layer.stage_code(
        replace(SPEC, source=copy_checkout(tmp_path / "checkout")), tmp_path / "code"
    )
    again = packing.pack(SPEC, tmp_path / "code", layers[1], tmp_path / "again", level=1)
    assert digests(again.parent) == digests(built.parent)


def build_for_the_board(source, folder):
    spec = with_compiler(replace(SPEC, source=source, arch="aarch64", python="3.13"))
    code_layer.stage_code(spec, folder / "code")
    runtime_layer.stage_runtime(spec, folder / "wheels")
    dependency_layer.stage_dependencies(spec, folder / "wheels")
    return packing.pack(spec, folder / "code", folder / "wheels", folder / "dist", level=1).parent


@pytest.mark.sweep
@pytest.mark.rig
def test_a_build_for_the_board_has_its_wheels_and_none_for_a_computer(tmp_path):
    build_for_the_board(CHECKOUT, tmp_path)
    lib = tmp_path / "wheels/lib"
    names = {path.name for path in lib.iterdir()}
    assert not names & {"mujoco", "OpenGL", "pytest", "uv", "bin"}
    assert not names & {"matplotlib", "contourpy", "fontTools", "kiwisolver"}
    machines = {path.read_bytes()[18:20] for path in lib.rglob("*.cpython-*.so")}
    assert machines == {b"\xb7\x00"}, "ELF's number for aarch64"


@pytest.mark.sweep
def test_two_whole_builds_for_the_board_are_byte_identical(tmp_path):
    first = build_for_the_board(CHECKOUT, tmp_path / "first")
    second = build_for_the_board(copy_checkout(tmp_path / "checkout"), tmp_path / "second")
    assert digests(first) == digests(second)


def test_keygen_sign_and_verify_agree_with_the_minisign_program(built, tmp_path):
    minisign = require_program("minisign")
    assert release("keygen", tmp_path / "ours").returncode == 0
    assert (tmp_path / "ours.key").stat().st_mode & 0o777 == 0o600
    assert release("sign", built, "--key", tmp_path / "ours.key").returncode == 0
    for name in (built.name, "manifest.json", "daemon-1.2.3.tar.zst"):
        check = [minisign, "-VH", "-p", tmp_path / "ours.pub", "-m", built.with_name(name)]
        subprocess.run(check, check=True, capture_output=True)

    make = [minisign, "-GW", "-p", tmp_path / "theirs.pub", "-s", tmp_path / "theirs.key"]
    subprocess.run(make, check=True, capture_output=True)
    signing.sign(built, signing.load_key(tmp_path / "theirs.key"))
    assert "signed by theirs.pub" in release("verify", built, "--key", tmp_path).stdout
    refused = release("verify", built, "--key", tmp_path / "ours.pub")
    assert (refused.returncode, "none of the trusted keys" in refused.stderr) == (5, True)


@pytest.mark.parametrize("part", ["tar.zst", "index.zst", "code.tar.zst"])
def test_a_changed_part_is_neither_signed_nor_verified(signed, tmp_path, part):
    with signed.with_name(f"daemon-1.2.3.{part}").open("ab") as file:
        file.write(b"\0")
    with pytest.raises(Exception, match=f"daemon-1.2.3.{part} is cut short or changed"):
        signing.verify(signed, tmp_path)
    with pytest.raises(Exception, match="cut short or changed"):
        signing.sign(signed, signing.load_key(tmp_path / "main.key"))


def test_a_folders_manifest_stays_on_its_newest_release(signed, layers, tmp_path):
    older = packing.pack(replace(SPEC, version="1.2.3-rc.1"), *layers, signed.parent, level=1)
    signing.sign(older, signing.load_key(tmp_path / "main.key"))
    assert signed.with_name("manifest.json").read_bytes() == signed.read_bytes()


def test_neither_a_key_nor_a_signed_release_is_overwritten(signed, layers, tmp_path):
    with pytest.raises(ReleaseError, match="robots may trust it"):
        signing.generate_key(tmp_path / "main")
    with pytest.raises(ReleaseError, match="already holds a signed"):
        packing.pack(SPEC, *layers, signed.parent)


def test_a_secret_key_reads_as_an_editor_or_a_secret_store_leaves_it(tmp_path):
    secret, public = signing.generate_key(tmp_path / "main")
    text = secret.read_text()
    key = signing.load_key(secret)
    for saved in ("\ufeff" + text.replace("\n", "\r\n"), text + " \n\n", text.split()[-1]):
        secret.write_text(saved, "utf-8")
        assert signing.load_key(secret) == key
    with pytest.raises(ReleaseError, match="not a minisign secret key"):
        signing.load_key(public)


def test_an_encrypted_key_needs_its_password(tmp_path):
    secret, _ = signing.generate_key(tmp_path / "main")
    key = signing.load_key(secret)
    key.encrypt("right", opslimit=32768, memlimit=2**24)  # The default costs a gigabyte.
    secret.write_bytes(bytes(key))
    with pytest.raises(ReleaseError, match="put its password in DUCK_KEY_PASSWORD"):
        signing.load_key(secret)
    with pytest.raises(ReleaseError, match="is not the password"):
        signing.load_key(secret, "wrong")
    assert not signing.load_key(secret, "right").is_encrypted()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": "v1.0"}, "not a version"),
        ({"arch": "arm"}, "use aarch64 or x86_64"),
        ({"python": "3.9"}, "use 3.11, 3.12, 3.13"),
        ({"revision": 'a"\nb'}, "does not look like a commit"),
        ({"source": CHECKOUT / "tests"}, "not a ducktroupe checkout"),
    ],
)
def test_a_bad_build_spec_is_refused_with_the_cause(change, cause):
    with pytest.raises(ReleaseError, match=cause):
        replace(SPEC, **change)


def test_a_min_supported_above_the_release_itself_is_a_usage_error():
    refused = release("build", "--version=1.0.0", "--min-supported=2.0.0", "--source", CHECKOUT)
    assert (refused.returncode, "--min-supported" in refused.stderr) == (2, True)


def test_building_without_uv_names_the_extra(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "uv", None)
    with pytest.raises(ReleaseError, match=r"\[release\]"):
        dependency_layer.stage_dependencies(SPEC, tmp_path)
