"""A real tmpfs over a folder, which a test can fill or make read-only. It needs root."""

import contextlib
import itertools
import os
import subprocess

from tests.support.waiting import require, wait_for


class SmallDisk:
    def __init__(self, folder, size="256k"):
        self.folder = folder
        self._options = f"size={size},nr_inodes=400"
        self._filler = folder / "filler"

    def __enter__(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        command = ["mount", "-t", "tmpfs", "-o", self._options, "none", self.folder]
        require(subprocess.run(command).returncode == 0, "not allowed to mount a tmpfs")
        return self

    def __exit__(self, *_):
        subprocess.run(["umount", "--lazy", self.folder], check=True)

    def hold(self, *paths):
        """Make each path a link to a new folder on this disk."""
        for path in paths:
            (self.folder / path.name).mkdir()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(self.folder / path.name)

    def fill(self):
        with contextlib.suppress(OSError), self._filler.open("ab", buffering=0) as file:
            while True:
                file.write(bytes(2**20))

    def fill_inodes(self):
        self._filler.touch()  # So that the blocks can still be filled afterwards.
        with contextlib.suppress(OSError):
            for number in itertools.count():
                (self.folder / f"filler-{number}").touch()
        assert os.statvfs(self.folder).f_ffree == 0

    def make_read_only(self):
        """Waits for every file that is open for writing to be closed."""
        command = ["mount", "-o", "remount,ro", self.folder]
        wait_for(lambda: subprocess.run(command).returncode == 0, "the remount")

    def repair(self):
        subprocess.run(["mount", "-o", "remount,rw", self.folder], check=True)
        for path in self.folder.glob("filler*"):
            path.unlink()
