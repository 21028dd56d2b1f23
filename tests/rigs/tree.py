"""The Debian root tree that the rigs boot: built once, as root, then kept and never changed.

`python -m tests.rigs.tree [PACKAGE...]` builds one ahead of time and prints where it is.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

CACHE_VARIABLE = "DUCK_RIG_CACHE"
SUITE = os.environ.get("DUCK_RIG_SUITE") or "bookworm"
PYTHON = {"bookworm": "3.11", "trixie": "3.13"}[SUITE]
PACKAGES = (
    "dbus",
    "polkitd",
    "procps",
    "python3",
    "systemd",
    "systemd-container",
    "systemd-sysv",
    "zstd",
)
_EXCLUDED_PATHS = ("/usr/share/doc/*", "/usr/share/locale/*", "/usr/share/man/*")


def cache_folder():
    default = Path(__file__).parents[2] / ".cache/rigs"
    return Path(os.environ.get(CACHE_VARIABLE) or default).absolute()


def root_tree(extra_packages=(), suite=SUITE):
    """The tree with these packages, built if it is missing. Copy or overlay it to change it."""
    packages = ",".join(sorted({*PACKAGES, *extra_packages}))
    tree = cache_folder() / f"{suite}-{hashlib.sha256(packages.encode()).hexdigest()[:12]}"
    tree.parent.mkdir(parents=True, exist_ok=True)
    with tree.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not tree.exists():
            _build(tree, suite, packages)
    return tree


def _build(tree, suite, packages):
    partial = tree.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    command = [
        # An interrupted build leaves nothing mounted, and no package's script can signal the host.
        *("unshare", "--mount", "--pid", "--kill-child", "--mount-proc"),
        *("mmdebstrap", "--variant=apt", f"--include={packages}"),
        "--dpkgopt=force-unsafe-io",
        *(f"--dpkgopt=path-exclude={pattern}" for pattern in _EXCLUDED_PATHS),
        *(suite, str(partial), f"deb {_mirror()} {suite} main"),
    ]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, f"mmdebstrap failed:\n{done.stderr[-4000:]}"
    for name in ("etc/resolv.conf", "etc/apt/sources.list"):  # A rig has no network.
        (partial / name).write_text("")
    partial.rename(tree)


def _mirror():
    """The Debian mirror that this machine's own apt uses."""
    command = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    mirrors = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert mirrors, "apt knows no Debian mirror: run apt-get update, on Debian"
    return mirrors[0]


if __name__ == "__main__":
    print(root_tree(sys.argv[1:]))
