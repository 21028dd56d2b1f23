"""Stores which flock the robot has joined. The file is private: it holds the broker's password."""

from ducklib.files import read_record, replace_file
from protocols.flock_membership_record import Membership, MembershipRecord
from protocols.services import Layout


class MembershipStore:
    def __init__(self, layout: Layout) -> None:
        self.folder = layout.state / "flockd"
        self._path = self.folder / "membership.json"

    def load(self) -> Membership | None:
        """None if the robot is in no flock. Raises DocumentError if the file is damaged."""
        record = read_record(MembershipRecord, self._path)
        return record.membership if record else None

    def save(self, membership: Membership | None) -> None:
        if membership is None:
            self._path.unlink(missing_ok=True)
            return
        record = MembershipRecord(membership=membership)
        replace_file(self._path, record.model_dump_json(indent=2).encode() + b"\n", mode=0o600)
