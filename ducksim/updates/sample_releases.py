"""Three small releases for a simulated duck: the installed one, a good one and a broken one.

They are signed, verified, swapped and judged as any release is. Only their programs differ from
a robot's: they run the simulator's own installation, in place of a copy of it.
"""

import io
import shutil
import tarfile
import tempfile
from pathlib import Path

import zstandard

from ducksim import services
from ducksim.updates.boot import BROKEN_MARK
from protocols import build_info, release
from protocols.release import ReleaseManifest
from updater import archive
from updater.disk import Disk
from updater.release import signing
from updater.trust import sha256_of

_PROGRAM = '#!/bin/sh\nexec "${0%/opt/robot/daemon/*}/usr/bin/practice" "$0" "$@"\n'
_UNIT = "[Service]\nExecStart=/opt/robot/daemon/current/bin/{name}\n\n[Install]\n"


def publish(folder: Path, key_file: Path, install_dir: Path) -> None:
    """Start afresh: a new key, whose secret half is not kept, and the first release installed."""
    major, minor, patch, *_ = release.precedence(build_info.VERSION)
    for old in (folder, install_dir):
        shutil.rmtree(old, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        secret, public = signing.generate_key(Path(scratch, "practice"))
        key = signing.load_key(secret)
        key_file.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(public, key_file)
    good, broken = f"{major}.{minor}.{patch + 1}", f"{major}.{minor}.{patch + 2}-rc.1"
    signing.sign(_pack(folder / "staging", broken, "Its robotd crashes.", BROKEN_MARK), key)
    signing.sign(_pack(folder, good, "The same code under a new number, to practise on."), key)
    first = _pack(folder, build_info.VERSION, "The simulator's first release.")

    tree = install_dir / release.RELEASES / build_info.VERSION
    artifact = folder / release.artifact_name(build_info.VERSION)
    archive.unpack(artifact, tree, archive.Limits(1_000_000, 1000), Disk())
    shutil.copyfile(first, tree / release.KEPT_MANIFEST)
    for link in (release.CURRENT, release.LAST_GOOD, release.GOLDEN):
        (install_dir / link).symlink_to(tree.relative_to(install_dir))
    signing.sign(first, key)  # Last, as its signature is the sign that all of this is done.


def _pack(folder: Path, version: str, changelog: str, *marks: str) -> Path:
    files = {release.VERSION_FILE: f'version = "{version}"\n', **dict.fromkeys(marks, "")}
    for name in services.names():
        files |= {f"bin/{name}": _PROGRAM, f"systemd/{name}.service": _UNIT.format(name=name)}
    folder.mkdir(parents=True, exist_ok=True)
    artifact = folder / release.artifact_name(version)
    with zstandard.open(artifact, "wb") as stream, tarfile.open(fileobj=stream, mode="w|") as tar:
        for name, text in files.items():
            header = tarfile.TarInfo(name)
            header.size, header.mode = len(text), 0o755 if text is _PROGRAM else 0o644
            tar.addfile(header, io.BytesIO(text.encode()))
    manifest = ReleaseManifest(
        channel=release.DAEMON,
        version=version,
        url=artifact.name,
        sig_url=artifact.name + release.SIGNATURE_SUFFIX,
        sha256=sha256_of(artifact),
        size=artifact.stat().st_size,
        changelog=changelog,
    )
    path = folder / release.manifest_name(version)
    path.write_text(manifest.model_dump_json(indent=2))
    return path
