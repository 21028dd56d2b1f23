"""Stores which flock the robot has joined. The file is private: it holds the broker's password."""

from ducklib.files import fsync_path, read_record, replace_file
from ducklib.runtime_file import RuntimeFile
from protocols.flock_membership_record import Membership, MembershipRecord
from protocols.flock_runtime_record import LeftRecord
from protocols.services import FLOCKD, Layout


class MembershipStore:
    """A robot can leave its flock on a read-only disk: a file under `/run` then overrides it."""

    def __init__(self, layout: Layout) -> None:
        self.folder = layout.state / "flockd"
        self.unsaved_leave: str | None = None
        """A warning for the owner, while the disk still names a flock that the robot has left."""
        self._path = self.folder / "membership.json"
        self._left_file = RuntimeFile(layout.runtime(FLOCKD.name) / "left.json")

    def load(self) -> Membership | None:
        """None if the robot is in no flock. Raises DocumentError if the file is damaged."""
        if self._left_file.path.exists():
            self.erase()
            return None
        record = read_record(MembershipRecord, self._path)
        return record.membership if record else None

    def save(self, membership: Membership) -> None:
        record = MembershipRecord(membership=membership)
        replace_file(self._path, record.model_dump_json(indent=2).encode() + b"\n", mode=0o600)
        self._left_file.path.unlink(missing_ok=True)
        self.unsaved_leave = None

    def erase(self) -> None:
        """Never raises. Call it again for as long as `unsaved_leave` is set."""
        if not self._left_file.path.exists():
            self._left_file.write(LeftRecord())
        try:
            if self._path.exists():
                self._path.unlink()
                fsync_path(self.folder)
            self._left_file.path.unlink(missing_ok=True)
            self.unsaved_leave = None
        except OSError as error:
            lost_by = "a reboot" if self._left_file.path.exists() else "a restart of flockd"
            self.unsaved_leave = (
                f"the robot has left its flock, but that will not survive {lost_by} until "
                f"{self._path} can be deleted ({error.strerror})"
            )
