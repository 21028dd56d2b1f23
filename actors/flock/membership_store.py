"""Stores which flock the robot has joined. The file is private: it holds the broker's password."""

import asyncio

from ducklib.files import fsync_path, read_record, replace_file
from ducklib.runtime_file import RuntimeFile
from protocols.flock_membership_record import Membership, MembershipRecord
from protocols.flock_runtime_record import LeftRecord
from protocols.services import FLOCKD, Layout

ERASE_TIMEOUT_S = 2.0


class MembershipStore:
    """A robot can leave its flock on a bad disk: a file under `/run` then overrides it."""

    def __init__(self, layout: Layout) -> None:
        self.folder = layout.state / "flockd"
        self.unsaved_leave: str | None = None
        """A warning for the owner, while the disk still names a flock that the robot has left."""
        self._path = self.folder / "membership.json"
        self._left_file = RuntimeFile(layout.runtime(FLOCKD.name) / "left.json")
        self._erasing: asyncio.Task[None] | None = None

    def load(self) -> Membership | None:
        """None if the robot is in no flock. Raises DocumentError if the file is damaged."""
        if self._left_file.path.exists():
            self.mark_left()
            return None
        record = read_record(MembershipRecord, self._path)
        return record.membership if record else None

    def save(self, membership: Membership) -> None:
        record = MembershipRecord(membership=membership)
        replace_file(self._path, record.model_dump_json(indent=2).encode() + b"\n", mode=0o600)
        self._left_file.path.unlink(missing_ok=True)
        self.unsaved_leave = None

    def mark_left(self) -> None:
        """Does not use the disk. Keep calling `erase_if_left` afterwards."""
        self._left_file.write(LeftRecord())
        self._warn("the disk has not answered yet")

    def erase_if_left(self) -> None:
        """Start to delete the membership, in a thread, as a card can stall for minutes."""
        if self.unsaved_leave and (self._erasing is None or self._erasing.done()):
            self._erasing = asyncio.create_task(asyncio.to_thread(self._erase))

    async def wait_for_erasing(self) -> bool:
        """False if the disk has stalled."""
        if self._erasing:
            await asyncio.wait([self._erasing], timeout=ERASE_TIMEOUT_S)
        return self._erasing is None or self._erasing.done()

    def _erase(self) -> None:
        try:
            if self._path.exists():
                self._path.unlink()
                fsync_path(self.folder)
            self._left_file.path.unlink(missing_ok=True)
            self.unsaved_leave = None
        except OSError as error:
            self._warn(error.strerror)

    def _warn(self, cause: str | None) -> None:
        lost_by = "a restart of flockd" if self._left_file.problem else "a reboot"
        self.unsaved_leave = (
            f"the robot has left its flock, but that will not survive {lost_by} until "
            f"{self._path} can be deleted ({cause})"
        )
