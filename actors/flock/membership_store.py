"""The membership on disk. It holds the broker's password, so only flockd's user may read it."""

from ducklib.files import read_record, replace_file
from protocols.flock_membership import Membership, MembershipRecord
from protocols.services import Layout


class MembershipStore:
    def __init__(self, layout: Layout) -> None:
        self.folder = layout.state / "flockd"
        self._path = self.folder / "membership.json"

    def load(self) -> Membership | None:
        """Raises DocumentError."""
        record = read_record(MembershipRecord, self._path)
        return record.membership if record else None

    def save(self, membership: Membership | None) -> None:
        if membership is None:
            self._path.unlink(missing_ok=True)
            return
        record = MembershipRecord(membership=membership)
        replace_file(self._path, record.model_dump_json(indent=2).encode() + b"\n", mode=0o600)
