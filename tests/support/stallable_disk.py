"""A real ext4 disk over a folder, which a test can also stall. It needs root."""

import subprocess
import tempfile
import threading

from tests.support.small_disk import SmallDisk
from tests.support.waiting import require


class StallableDisk(SmallDisk):
    _stalled = False
    _repairing = threading.Lock()

    def __enter__(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile() as image:
            image.truncate(64 * 2**20)
            subprocess.run(["mkfs.ext4", "-q", "-m", "0", image.name], check=True)
            mounted = subprocess.run(["mount", "-o", "loop", image.name, self.folder])
        require(mounted.returncode == 0, "not allowed to mount a loop device")
        return self

    def __exit__(self, *_):
        self.repair()
        super().__exit__()

    def stall(self):
        """Every write then blocks in the kernel, where not even SIGKILL ends it."""
        subprocess.run(["fsfreeze", "--freeze", self.folder], check=True)
        self._stalled = True

    def repair(self):
        with self._repairing:
            if self._stalled:
                self._stalled = False
                subprocess.run(["fsfreeze", "--unfreeze", self.folder], check=True)
            super().repair()
