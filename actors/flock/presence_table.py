"""Tracks which members are present in the flock, by the arrival time of their presence messages."""

from dataclasses import dataclass

from actors.flock.timing import SILENCE_TIMEOUT_S
from protocols.flock import MemberStatus
from protocols.flock_messages import MAX_MEMBERS, Presence

_MAX_NODES_PER_NAME = 4


@dataclass
class _Entry:
    first_at: float
    last_at: float
    presence: Presence


class PresenceTable:
    def __init__(self) -> None:
        self._entries: dict[str, dict[str, _Entry]] = {}  # By member's name and then by node id.

    def on_presence(self, presence: Presence, now: float) -> None:
        if presence.src not in self._entries and len(self._entries) >= MAX_MEMBERS:
            return
        nodes = self._entries.setdefault(presence.src, {})
        if entry := nodes.get(presence.node):
            entry.last_at = now
            entry.presence = presence
        elif len(nodes) < _MAX_NODES_PER_NAME:
            nodes[presence.node] = _Entry(now, now, presence)

    def forget_silent_nodes(self, now: float) -> None:
        recent = {
            name: {key: e for key, e in nodes.items() if now - e.last_at <= SILENCE_TIMEOUT_S}
            for name, nodes in self._entries.items()
        }
        self._entries = {name: nodes for name, nodes in recent.items() if nodes}

    def node_count(self, name: str) -> int:
        """How many nodes (running flockd processes, each with a random id) use this name.

        A node that has been silent since the newest one appeared is not counted: the newest is
        assumed to be the same robot after a restart.
        """
        entries = self._entries.get(name, {}).values()
        newest_at = max((entry.first_at for entry in entries), default=0.0)
        return len([entry for entry in entries if entry.last_at >= newest_at])

    def duplicate_names(self) -> set[str]:
        reused = (name for name, nodes in self._entries.items() if len(nodes) > 1)
        return {name for name in reused if self.node_count(name) > 1}

    def members(self) -> tuple[MemberStatus, ...]:
        return tuple(map(self._status, sorted(self._entries)))

    def _status(self, name: str) -> MemberStatus:
        latest = max(self._entries[name].values(), key=lambda entry: entry.last_at).presence
        nodes = self.node_count(name)
        return MemberStatus(name=name, nodes=nodes, in_run=bool(latest.task_id), unfit=latest.unfit)
