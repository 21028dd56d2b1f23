"""The part of robotd's I/O worker that serves an owner's choices of policies, skills and buttons.

A change of policies takes four steps, each of which can refuse it: read the settings files, have
the control actor load and check the new policies, have configd save the keys, and switch.
"""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from actors.robot import choice_rules
from actors.robot.arbiter import CommandRefusedError
from actors.robot.choice_rules import Stored, Values
from actors.robot.order_relay import CONTROL_ROLE
from actors.robot.policy_change import (
    CheckPolicies,
    GetPolicySettings,
    ListSkills,
    UseCheckedPolicies,
)
from actors.runtime.asyncio_actor import AsyncioActor
from actors.runtime.dispatch import serves
from actors.runtime.rpc_messages import Call
from ducklib.rate_limiter import RateLimiter
from protocols import policy_choice, settings_change
from protocols.actor_messages import WorkerRequest
from protocols.errors import Code, RpcError
from protocols.file_parsing import DocumentError
from protocols.robot import CommandResult, Refusal
from protocols.robot_settings import PolicySettings, RobotSettings
from protocols.via_and_priority import Priority

MAX_WAITING = 8
CONTROL_TIMEOUT_S = 15.0

T = TypeVar("T")


class ChoiceHandlers(AsyncioActor[RobotSettings]):
    """Serves one call at a time, as each starts from the settings that the last one saved."""

    def on_start(self) -> None:
        self._calls = deque[Call[Any]]()
        # Loading takes CPU from the control loop, and needs no lease.
        self._remote_loads = RateLimiter(per_s=0.2, burst=3)

    def in_thread(self, work: Callable[[], T], then: Callable[[T], None]) -> None:
        self.loop.run_in_executor(None, work).add_done_callback(lambda done: then(done.result()))

    def save_settings(self, values: Values, then: Callable[[object], None]) -> None:
        self.request(settings_change.CHANGE, settings_change.Change(values=values), then)

    @serves(
        *(policy_choice.LOAD, policy_choice.RELOAD, policy_choice.SET_SKILL),
        *(policy_choice.REMOVE_SKILL, policy_choice.BINDINGS, policy_choice.BIND),
    )
    def _on_choice(self, call: Call[Any]) -> None:
        if len(self._calls) >= MAX_WAITING:
            raise RpcError(Code.BUSY, "earlier changes of settings are still under way: try again")
        self._calls.append(call)
        if len(self._calls) == 1:
            self._begin()

    def _begin(self) -> None:
        is_for_pad = self._calls[0].method.startswith("pad.")
        next_step = self._list_skills if is_for_pad else self._get_settings_in_use
        self.in_thread(partial(choice_rules.read, self.launch.layout), self._step(next_step))

    def _finish(self, outcome: object) -> None:
        self.answer(self._calls.popleft(), outcome)
        if self._calls:
            self._begin()

    def _step(self, next_step: Callable[[Any], None]) -> Callable[[object], None]:
        """A callback that ends the call if the last step failed, and else takes the next."""

        def on_outcome(outcome: object) -> None:
            if isinstance(outcome, DocumentError):
                outcome = RpcError(Code.PREFLIGHT_FAILED, str(outcome))
            if isinstance(outcome, RpcError):
                self._finish(outcome)
                return
            try:
                next_step(outcome)
            except CommandRefusedError as refusal:
                self._finish(refusal.as_result())

        return on_outcome

    def _ask_control(self, request: WorkerRequest, next_step: Callable[[Any], None]) -> None:
        self.request_worker(CONTROL_ROLE, request, self._step(next_step), CONTROL_TIMEOUT_S)

    def _get_settings_in_use(self, stored: Stored) -> None:
        self._ask_control(GetPolicySettings(), partial(self._check_policies, stored))

    def _check_policies(self, stored: Stored, in_use: PolicySettings) -> None:
        asked = self._calls[0].params
        match asked:
            case policy_choice.LoadPolicy():
                values = choice_rules.load_policy(asked, stored)
            case policy_choice.Skill():
                values = choice_rules.set_skill(asked, stored)
            case policy_choice.SkillName():
                values = choice_rules.remove_skill(asked.name, stored)
            case _:
                values = choice_rules.reload(stored)
        settings = choice_rules.policy_after(stored, values)
        is_saved = settings.model_dump() == stored.merged.policy.model_dump()
        if values and is_saved and settings.model_dump() == in_use.model_dump():
            self._finish(CommandResult(accepted=True, reason="nothing to do: it is so already"))
            return
        is_remote = Priority.APP.outranks(self._calls[0].caller.peer.rank)
        if is_remote and not self._remote_loads.allow(self.now()):
            raise CommandRefusedError(Refusal.BUSY, "policies were just loaded: try again in 5 s")
        self._ask_control(CheckPolicies(settings), partial(self._save_policies, values))

    def _save_policies(self, values: Values, fault: str | None) -> None:
        if fault:
            raise CommandRefusedError(Refusal.UNSUPPORTED, fault)
        if values:
            self.save_settings(values, self._step(self._switch_policies))
        else:
            self._switch_policies(None)

    def _switch_policies(self, _: object) -> None:
        self._ask_control(UseCheckedPolicies(), self._finish)

    def _list_skills(self, stored: Stored) -> None:
        self._ask_control(ListSkills(), partial(self._serve_pad, stored))

    def _serve_pad(self, stored: Stored, skills: tuple[str, ...]) -> None:
        asked = self._calls[0].params
        if isinstance(asked, policy_choice.Bind):
            accept = self._step(lambda _: self._finish(CommandResult(accepted=True)))
            self.save_settings(choice_rules.bind(asked, stored, skills), accept)
        else:
            self._finish(choice_rules.bindings(stored, skills))
