"""Stages a release's `runtime/`: Debian's Python with its C libraries, and the zstd program.

The files are copied out of Debian's packages. None of them is run, so any machine can stage a
runtime for any architecture.
"""

import os
import shutil
import tempfile
from pathlib import Path

from updater.release.build_spec import (
    ARCHITECTURES,
    BuildSpec,
    ReleaseError,
    compile_bytecode,
    run_tool,
)

MIRROR_VARIABLE = "DUCK_DEBIAN_MIRROR"
INTERPRETER = "runtime/bin/python3"
UNPACKER_FILES = (
    "runtime/libexec/zstd",
    *(f"runtime/lib/{name}" for name in ("ld.so", "libc.so.6", "libz.so.1")),
    *(f"runtime/lib/{name}" for name in ("liblz4.so.1", "liblzma.so.5", "libxxhash.so.0")),
)
"""What the installer needs to unpack a release on a board that has no zstd."""
_LEFT_OUT = shutil.ignore_patterns(
    *("__pycache__", "test", "_test*", "_ctypes_test*", "_xx*", "xx*", "sitecustomize.py"),
    # Nothing needs these, and their licences would ask more of whoever publishes a release.
    *("readline.*", "libreadline*", "libhistory*", "_dbm.*", "libdb-*", "*-gdb.py"),
)


def stage_runtime(spec: BuildSpec, layer: Path) -> None:
    if spec.debian_suite is None:
        (layer / INTERPRETER).parent.mkdir(parents=True)
        (layer / INTERPRETER).write_text(f'#!/bin/sh\nexec python{spec.python} "$@"\n')
        (layer / INTERPRETER).chmod(0o755)
    else:
        fetch_runtime(spec, layer)
        compile_bytecode(spec, layer, "runtime")


def fetch_runtime(spec: BuildSpec, layer: Path) -> Path:
    """Stage the runtime without its bytecode, and return its interpreter's path."""
    runtime = layer / "runtime"
    python = f"python{spec.python}"
    for folder in ("bin", "lib", "libexec", "licenses"):
        (runtime / folder).mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        debian = Path(scratch, "debian")
        extract_packages(str(spec.debian_suite), spec.arch, (python, "libstdc++6", "zstd"), debian)
        shutil.copy(debian / "usr/bin" / python, runtime / "libexec/python")
        shutil.copy(debian / "usr/bin/zstd", runtime / "libexec/zstd")
        shutil.copytree(debian / "usr/lib" / python, runtime / "lib" / python, ignore=_LEFT_OUT)
        for libraries in debian.glob(f"**/lib/{spec.arch}-linux-gnu"):
            _copy_libraries(libraries, runtime / "lib")
        for notice in debian.glob("usr/share/doc/*/copyright"):
            shutil.copy(notice, runtime / "licenses" / notice.parent.name)
    # Behaviours may import the board's packages. The daemons run with -S, and do not read this.
    board_packages = f"/usr/local/lib/{python}/dist-packages\n/usr/lib/python3/dist-packages\n"
    (runtime / "lib" / python / "dist-packages").mkdir()
    (runtime / "lib" / python / "dist-packages/board.pth").write_text(board_packages)
    shutil.copyfile(spec.source / "deploy/launcher/python.sh", layer / INTERPRETER)
    (layer / INTERPRETER).chmod(0o755)
    return layer / INTERPRETER


def extract_packages(suite: str, arch: str, packages: tuple[str, ...], folder: Path) -> None:
    if shutil.which("mmdebstrap") is None:
        advice = "sudo apt install mmdebstrap debian-archive-keyring"
        raise ReleaseError(f"mmdebstrap is missing, and it fetches the release's Python: {advice}")
    mirror = os.environ.get(MIRROR_VARIABLE)
    run_tool(
        # These two checks guard packages' scripts, and the "extract" variant runs none.
        *("mmdebstrap", "--variant=extract", "--skip=check/chrootless", "--skip=check/qemu"),
        *("--mode=chrootless", f"--architectures={ARCHITECTURES[arch]}"),
        *(f"--include={','.join(packages)}", suite, folder),
        *([mirror] if mirror else []),
    )


def _copy_libraries(source: Path, destination: Path) -> None:
    """Copy each library under the name that programs ask for, which is often a link's."""
    names = {path.name for path in source.glob("*.so*")}
    libraries = [source / name for name in names - _LEFT_OUT(source, list(names))]
    link_targets = {path.resolve() for path in libraries if path.is_symlink()}
    for path in libraries:
        if path.is_symlink() or path.resolve() not in link_targets:
            name = "ld.so" if path.name.startswith("ld-linux") else path.name
            shutil.copy(path, destination / name)
