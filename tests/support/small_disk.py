"""A real tmpfs over a folder, which a test can fill or make read-only. It needs root."""

import contextlib
import subprocess

from tests.support.waiting import require


class SmallDisk:
    def __init__(self, folder):
        self._folder = folder
        self._filler = folder / "filler"

    def __enter__(self):
        self._folder.mkdir(parents=True, exist_ok=True)
        command = ["mount", "-t", "tmpfs", "-o", "size=256k", "none", self._folder]
        require(subprocess.run(command).returncode == 0, "not allowed to mount a tmpfs")
        return self

    def __exit__(self, *_):
        subprocess.run(["umount", "--lazy", self._folder], check=True)

    def fill(self):
        with contextlib.suppress(OSError):
            self._filler.write_bytes(bytes(512 * 1024))

    def make_read_only(self):
        subprocess.run(["mount", "-o", "remount,ro", self._folder], check=True)

    def repair(self):
        subprocess.run(["mount", "-o", "remount,rw", self._folder], check=True)
        self._filler.unlink(missing_ok=True)
