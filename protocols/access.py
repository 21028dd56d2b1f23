"""Decides which local accounts may call which methods on a service's socket."""

from dataclasses import dataclass
from typing import Literal

from protocols.base_models import Section
from protocols.errors import Code, RpcError
from protocols.method import AnyMethod
from protocols.services import SERVICES, Service
from protocols.session import Peer
from protocols.via_and_priority import Priority

OWN_CALLS: dict[str, tuple[str, ...]] = {
    "robotd": ("system.powerOff", "system.changeSettings", "tof.stream", "media.features"),
    "configd": ("robot.safeToRestart", "robot.permitBehaviours"),
    "btd": ("system.pairingPin", "pad.watchRadio"),
    "padd": (
        *("robot.move", "robot.head", "robot.mouth", "robot.pose", "robot.do"),
        *("robot.init", "robot.enable", "robot.rest", "robot.shutdown"),
        *("robot.health", "robot.policies"),
    ),
    "tofd": (),
    "mediad": (
        "consent.subscribe",
        "robot.chime",
    ),
    "flockd": (
        *("robot.move", "robot.head", "robot.do", "robot.subscribe"),
        *("robot.goTo", "robot.turn", "robot.approach", "robot.keepGoal"),
        *("media.features", "system.info", "behaviour.runInFlock", "behaviour.stopInFlock"),
    ),
}
"""What each service's account may call on the other services' sockets. A gateway may also call the
methods that its transport carries. updaterd has no row, because it runs as root."""

_EXEMPT_FROM_ALLOW_LISTS = {
    "system.changeSettings",
    "robot.chime",
    "robot.permitBehaviours",
    "behaviour.runInFlock",
    "behaviour.stopInFlock",
}
"""A service need not be listed in `[access]` for these, as an owner's list may predate them."""

BEHAVIOUR_CALLS = (
    *("robot.move", "robot.goTo", "robot.turn", "robot.approach", "robot.keepGoal", "robot.do"),
    *("robot.head", "robot.look", "robot.mouth", "robot.pose", "robot.sound", "robot.play"),
    *("robot.stop", "robot.halt"),
    *("robot.health", "robot.mode", "robot.policies", "robot.subscribe", "tof.stream"),
    *("robot.skills", "robot.model"),
    *("media.get_frame", "media.features", "media.watch", "media.video", "media.status"),
    *("system.info", "consent.status"),
    *("behaviour.begin", "behaviour.fail", "behaviour.setResult"),
)
"""All that a behaviour may call."""


class Access(Section):
    """Who may move or change the robot. Root and the daemon's own user always may."""

    allow_users: tuple[str, ...] = ()
    allow_groups: tuple[str, ...] = ()
    allow_uids: tuple[int, ...] = ()
    allow_gids: tuple[int, ...] = ()


class DaemonSettings(Section):
    """The keys that the daemons' settings files share. `updater.toml` has its own format."""

    format_version: Literal[1] = 1
    access: Access = Access()


@dataclass(frozen=True)
class Account:
    """The process at the other end of a socket, as the kernel reports it."""

    pid: int
    uid: int
    user: str
    gids: frozenset[int]
    groups: frozenset[str]
    privileged: bool
    """True for root and the daemon's own user. They may call every method."""
    behaviour: str | None = None
    """The behaviour that the process belongs to. This overrides every other right."""

    def default_peer(self) -> Peer:
        if self.behaviour:
            return Peer.of_behaviour(self.behaviour)
        # Each service that does not run as root runs under a Unix account named after the service.
        service = SERVICES.get(self.user)
        priority = service.priority if service and service.priority else Priority.LOCAL
        return Peer(rank=priority, name=f"{self.user[:40]} (pid {self.pid})")

    def check_claim(self, peer: Peer) -> None:
        highest = Priority.GAMEPAD if self.privileged else self.default_peer().rank
        if peer.rank.outranks(highest):
            message = f"{self.user} may not claim {peer.rank} priority: its highest is {highest}"
            raise RpcError(Code.PERMISSION_DENIED, message)

    def check_call(self, method: AnyMethod, access: Access) -> None:
        if self.behaviour and method.service and method.name not in BEHAVIOUR_CALLS:
            raise RpcError(Code.PERMISSION_DENIED, f"a behaviour may not call {method.name}")
        if self.privileged or self.behaviour:
            return
        if self.user in SERVICES and not _service_may_call(SERVICES[self.user], method):
            raise RpcError(Code.PERMISSION_DENIED, f"{self.user} may never call {method.name}")
        if self.user in SERVICES and method.name in _EXEMPT_FROM_ALLOW_LISTS:
            return
        if not method.effect.open_to_all and not self._listed_in(access):
            # The message suggests allow_uids, because an owner who set allow_users would replace
            # its default value, which lists the daemons that need access.
            advice = f"add {self.uid} to [access] allow_uids in the service's settings"
            if access.allow_groups:
                advice = f'join the "{access.allow_groups[0]}" group and log in again'
            message = f"{self.user} (uid {self.uid}) may not call {method.name}: use sudo, or "
            raise RpcError(Code.PERMISSION_DENIED, message + advice)

    def _listed_in(self, access: Access) -> bool:
        return (
            self.uid in access.allow_uids
            or self.user in access.allow_users
            or not self.gids.isdisjoint(access.allow_gids)
            or not self.groups.isdisjoint(access.allow_groups)
        )


def _service_may_call(caller: Service, method: AnyMethod) -> bool:
    carried = caller.gateway_for is not None and caller.gateway_for in method.via
    return method.service is None or carried or method.name in OWN_CALLS.get(caller.name, ())
