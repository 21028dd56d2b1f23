"""Three small releases for a simulated duck: the installed one, a good one and a broken one.

The updater verifies, installs and health-checks them like any release. They hold no code: each
daemon in them is a script that calls the duck's `/usr/bin/practice`, which runs
`run_sample_daemon.py`.
"""

import hashlib
import io
import shlex
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import zstandard

from ducklib.files import replace_file
from ducksim.updates import run_sample_daemon
from protocols import build_info, release
from protocols.services import SERVICES, Layout
from protocols.update_settings import ComponentSettings

FEED = "/srv/releases"
"""The folder, under a duck's root, in which its updater finds the releases."""

_DAEMON_SCRIPT = '#!/bin/sh\nexec "${0%/opt/robot/daemon/*}/usr/bin/practice" "$0" "$@"\n'
_UNIT = "[Service]\nExecStart=/opt/robot/daemon/current/bin/{name}\n\n[Install]\n"
_LAUNCHER_SCRIPT = f"""#!/bin/sh
module={run_sample_daemon.__name__}
# The module has another name if this installation has been rolled back to 0.1.0.
[ -e {shlex.quote(run_sample_daemon.__file__)} ] || module=actors.sim.updates.boot
exec {shlex.quote(sys.executable)} -P -m "$module" "$@"
"""


def write_launcher(layout: Layout) -> None:
    """Write the script through which the sample releases run this installation's code.

    The script holds absolute paths, which may have changed since the simulator last ran.
    """
    replace_file(layout.resolve("/usr/bin/practice"), _LAUNCHER_SCRIPT.encode(), 0o755)


def provision(layout: Layout) -> None:
    shutil.rmtree(run_sample_daemon.pid_folder(layout), ignore_errors=True)
    signature = release.manifest_name(build_info.VERSION) + release.SIGNATURE_SUFFIX
    if not (layout.resolve(FEED) / signature).exists():
        _publish_and_install(layout)


def _publish_and_install(layout: Layout) -> None:
    """Sign the releases with a new key, whose secret half is not kept, and install the first."""
    from updater import archive  # Imported late, as only a duck's first run needs the updater.
    from updater.file_operations import Disk
    from updater.release import signing

    feed = layout.resolve(FEED)
    install_dir = layout.resolve(ComponentSettings().install_dir)
    for old in (feed, install_dir):
        shutil.rmtree(old, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        secret, public = signing.generate_key(Path(scratch, "practice"))
        key = signing.load_key(secret)
        replace_file(layout.config / "trusted_keys/practice.pub", public.read_bytes())
    good = release.precedence(build_info.VERSION).bump_patch()
    broken = f"{good.bump_patch()}-rc.1"
    signing.sign(
        _pack(feed / "staging", broken, "Its robotd crashes.", run_sample_daemon.BROKEN_MARK), key
    )
    changelog = "The same code under a new number, to practise on."
    signing.sign(_pack(feed, str(good), changelog), key)
    first = _pack(feed, build_info.VERSION, "The simulator's first release.")

    tree = install_dir / release.RELEASES / build_info.VERSION
    artifact = feed / release.artifact_name(build_info.VERSION)
    archive.unpack(artifact, tree, archive.Limits(1_000_000, 1000), Disk())
    shutil.copyfile(first, tree / release.INSTALLED_MANIFEST)
    for link in (release.CURRENT, release.LAST_GOOD, release.GOLDEN):
        (install_dir / link).symlink_to(tree.relative_to(install_dir))
    signing.sign(first, key)  # Last, because `provision` takes this signature to mean "complete".


def _pack(folder: Path, version: str, changelog: str, *empty_files: str) -> Path:
    """Write a release's archive and manifest. Returns the manifest's path."""
    files = {release.VERSION_FILE: f'version = "{version}"\n', **dict.fromkeys(empty_files, "")}
    for name in sorted(SERVICES):
        files[f"bin/{name}"] = _DAEMON_SCRIPT
        files[f"systemd/{name}.service"] = _UNIT.format(name=name)
    folder.mkdir(parents=True, exist_ok=True)
    artifact = folder / release.artifact_name(version)
    with zstandard.open(artifact, "wb") as stream, tarfile.open(fileobj=stream, mode="w|") as tar:
        for name, text in files.items():
            header = tarfile.TarInfo(name)
            header.size = len(text)
            header.mode = 0o755 if name.startswith("bin/") else 0o644
            tar.addfile(header, io.BytesIO(text.encode()))
    manifest = release.ReleaseManifest(
        channel=release.DAEMON,
        version=version,
        url=artifact.name,
        sig_url=artifact.name + release.SIGNATURE_SUFFIX,
        sha256=hashlib.sha256(artifact.read_bytes()).hexdigest(),
        size=artifact.stat().st_size,
        changelog=changelog,
    )
    path = folder / release.manifest_name(version)
    path.write_text(manifest.model_dump_json(indent=2))
    return path
