"""Gives behaviours the camera only with the owner's consent, and tracks when one is using it."""

from actors.runtime.inline_handlers import Clients
from actors.runtime.rpc_messages import Caller
from protocols.errors import Code, RpcError
from protocols.robot import Refusal

LINGER_S = 3.0
"""A single picture counts as use of the camera for this long."""


class BehaviourViewers:
    def __init__(self, clients: Clients) -> None:
        self._clients = clients
        self._consent = False
        self._asked_at: dict[Caller, float] = {}

    def admit(self, caller: Caller, now: float) -> None:
        if not self._consent:
            raise _refusal()
        self._asked_at[caller] = now

    def set_consent(self, granted: bool) -> None:
        self._consent = granted
        while self._asked_at and not granted:
            self._clients.evict(self._asked_at.popitem()[0], _refusal())

    def any_watching(self, now: float) -> bool:
        self._asked_at = {
            caller: at
            for caller, at in self._asked_at.items()
            if now - at < LINGER_S or self._clients.is_subscribed(caller)
        }
        return bool(self._asked_at)


def _refusal() -> RpcError:
    reason = 'a behaviour gets the camera only with consent: run "robotctl consent on"'
    return RpcError(Code.PERMISSION_DENIED, reason, Refusal.NO_CONSENT)
