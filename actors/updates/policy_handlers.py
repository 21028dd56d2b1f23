"""The part of updaterd's actor that serves `policy.*`, by starting a worker for each call.

Queries have a worker of their own. Anyone may make one, so they must never delay a download.
"""

import logging
import os
from collections import Counter
from functools import partial
from typing import Any

from actors.runtime.actor import Actor
from actors.runtime.dispatch import serves
from actors.runtime.rpc_messages import Call
from actors.updates.messages import PolicyCall, RecoverPolicies
from actors.updates.settings import LoadedSettings
from protocols import policy_channel
from protocols.errors import Code, RpcError, UnreachableError
from protocols.services import POLICY_UNDO_LINK

MAX_QUERIES = 4
_DOWNLOAD_ROLE = "policy"
_QUERY_ROLE = "policy_query"

log = logging.getLogger(__name__)


class PolicyHandlers(Actor[LoadedSettings]):
    def on_start(self) -> None:
        self._policy_calls = Counter[str]()
        self._undo_unfinished_install()

    @serves(policy_channel.CHECK, policy_channel.SEARCH)
    def _on_policy_query(self, call: Call[Any]) -> None:
        if self._policy_calls[_QUERY_ROLE] >= MAX_QUERIES:
            raise RpcError(Code.BUSY, f"{MAX_QUERIES} calls already wait for the Hub: try again")
        self._start_policy_call(_QUERY_ROLE, call)

    @serves(policy_channel.INSTALL, policy_channel.FETCH)
    def _on_policy_download(self, call: Call[Any]) -> None:
        if self._policy_calls[_DOWNLOAD_ROLE]:
            raise RpcError(Code.BUSY, "other policies are being downloaded: try again after that")
        log.info("%s (%s), for %s", call.method, call.params, call.caller)
        self._start_policy_call(_DOWNLOAD_ROLE, call)

    def _start_policy_call(self, role: str, call: Call[Any]) -> None:
        self._policy_calls[role] += 1
        self.spawn_worker(role, PolicyCall(call.params), partial(self._on_policy_done, role, call))

    def _on_policy_done(self, role: str, call: Call[Any], outcome: object) -> None:
        self._policy_calls[role] -= 1
        if isinstance(outcome, UnreachableError):
            message = f"the worker for {call.method} died, and what it left unfinished is undone"
            outcome = RpcError(Code.INTERNAL, f'{message}: see "robotctl system logs updaterd"')
        if role == _DOWNLOAD_ROLE and isinstance(outcome, RpcError):
            log.warning("%s: %s", call.method, outcome.message)
            self._undo_unfinished_install()
        self.answer(call, outcome)

    def _undo_unfinished_install(self) -> None:
        def report(outcome: object) -> None:
            if isinstance(outcome, RpcError):
                log.error("cannot undo an unfinished installation of policies: %s", outcome.message)

        layout = self.launch.layout
        links = (layout.policies, layout.policies_in_state)
        if any(os.path.lexists(link.with_name(POLICY_UNDO_LINK)) for link in links):
            self.spawn_worker(_DOWNLOAD_ROLE, RecoverPolicies(), report)
