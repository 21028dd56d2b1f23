"""The latest status of each member. Every member keeps one, as any may become the coordinator."""

from protocols.flock import MemberResult
from protocols.flock_messages import BehaviourStatus, Phase

ENDED = (Phase.FINISHED, Phase.FAILED)
_ORDER = list(Phase)


class StatusTable:
    def __init__(self, member_names: tuple[str, ...]) -> None:
        self._member_names = member_names
        self.statuses: dict[str, BehaviourStatus] = {}

    def add(self, status: BehaviourStatus) -> bool:
        """True if the member has reached a new phase. A late message never takes it back."""
        known = self.phase(status.src)
        if known in ENDED or (known and _ORDER.index(status.phase) < _ORDER.index(known)):
            return False
        self.statuses[status.src] = status
        return status.phase is not known

    def phase(self, name: str) -> Phase | None:
        return self.statuses[name].phase if name in self.statuses else None

    def results(self) -> tuple[MemberResult, ...]:
        return tuple(self._result(index, name) for index, name in enumerate(self._member_names))

    def _result(self, index: int, name: str) -> MemberResult:
        status = self.statuses.get(name)
        if status is None:
            return MemberResult(name=name, index=index)
        detail = status.detail or None
        return MemberResult(
            name=name, index=index, phase=status.phase, detail=detail, result=status.result
        )
