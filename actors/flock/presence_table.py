"""Who is present in the flock, judged by when their messages arrive."""

from dataclasses import dataclass

from actors.flock.timing import SILENCE_S
from protocols.flock import MemberStatus
from protocols.flock_messages import MAX_MEMBERS, Presence

_MAX_NODES_A_NAME = 4


@dataclass
class _Node:
    first_at: float
    last_at: float
    presence: Presence


class PeerTable:
    def __init__(self) -> None:
        self._names: dict[str, dict[str, _Node]] = {}

    def hear(self, presence: Presence, now: float) -> None:
        if presence.src not in self._names and len(self._names) >= MAX_MEMBERS:
            return
        nodes = self._names.setdefault(presence.src, {})
        if node := nodes.get(presence.node):
            node.last_at, node.presence = now, presence
        elif len(nodes) < _MAX_NODES_A_NAME:
            nodes[presence.node] = _Node(now, now, presence)

    def forget_the_silent(self, now: float) -> None:
        heard = {
            name: {key: node for key, node in nodes.items() if now - node.last_at <= SILENCE_S}
            for name, nodes in self._names.items()
        }
        self._names = {name: nodes for name, nodes in heard.items() if nodes}

    def sharing(self, name: str) -> int:
        """How many nodes use a name. One that restarted is not heard after its successor."""
        nodes = self._names.get(name, {}).values()
        newest = max((node.first_at for node in nodes), default=0.0)
        return sum(node.last_at >= newest for node in nodes)

    def twins(self) -> set[str]:
        return {
            name for name, nodes in self._names.items() if len(nodes) > 1 and self.sharing(name) > 1
        }

    def present(self) -> tuple[MemberStatus, ...]:
        latest = {
            name: max(nodes.values(), key=lambda node: node.last_at).presence
            for name, nodes in sorted(self._names.items())
        }
        return tuple(
            MemberStatus(
                name=name, nodes=self.sharing(name), in_run=bool(last.task_id), unfit=last.unfit
            )
            for name, last in latest.items()
        )
