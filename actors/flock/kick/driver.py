"""Connects a member of a kick to robotd and mediad."""

from collections.abc import Callable
from functools import partial
from typing import Any

from actors.flock.kick.member import KickMember
from actors.flock.kick.role_actions import Action, robot_calls
from actors.flock.member import Member
from actors.flock.rejoin_guard import RejoinGuard
from actors.runtime.asyncio_actor import AsyncioActor
from protocols import media, robot, state
from protocols.errors import RpcError, UnreachableError

STATE_HZ = 10
MAX_COMMAND_GAP_S = 0.75
"""robotd refuses a stopped driver only until it has paused for a second."""


class KickDriver:
    """Uses the actor's own connections, as a frozen relay would deliver a kick after a stop."""

    def __init__(
        self, actor: AsyncioActor[Any], flock_time: Callable[[], float], guard: RejoinGuard
    ) -> None:
        self._actor = actor
        self._time = flock_time
        self._guard = guard
        self._member: KickMember | None = None
        self._states_are_current = False
        self._commanded_at = actor.now()
        self._driving = False
        self._pending_calls = 0

    def prepare(self, member: Member | None) -> None:
        """Subscribe only during a run, because a subscription to detections opens the camera."""
        was_in_run = self._member is not None
        self._member = member if isinstance(member, KickMember) else None
        if self._member is None:
            self._actor.unsubscribe(state.SUBSCRIBE)
            self._actor.unsubscribe(media.FEATURES)
        elif not was_in_run:
            self._subscribe_to_states()
            self._actor.subscribe(media.FEATURES, media.Sample(), self._on_sensor_event)
        elif self._actor.now() - self._commanded_at > MAX_COMMAND_GAP_S:
            # After a gap, only a state from a new subscription shows that nobody stopped the robot.
            self._member.estimator.state_is_late = True
            if self._states_are_current:
                self._subscribe_to_states()

    def perform(self, asked: object) -> None:
        action = asked if isinstance(asked, Action) else None
        member = self._member if action else None
        if member and member.estimator.state_is_late:
            return
        if action and not action.skill and self._pending_calls:
            return  # robotd has not answered yet. More commands would queue up and go stale.
        self._commanded_at = self._actor.now()
        if action is None and not self._driving:
            return
        self._driving = action is not None
        for method, params in robot_calls(action):
            self._pending_calls += 1
            self._actor.request(method, params, partial(self._on_reply, member, action))

    def _subscribe_to_states(self) -> None:
        self._states_are_current = False
        self._actor.subscribe(state.SUBSCRIBE, state.Subscribe(hz=STATE_HZ), self._on_sensor_event)

    def _on_sensor_event(self, event: object) -> None:
        member = self._member
        if isinstance(event, state.Subscribed):
            self._states_are_current = True
            self._commanded_at = self._actor.now()
        elif member and isinstance(event, state.State) and self._states_are_current:
            self._guard.on_state(member, event)
            member.estimator.on_state(event, self._time())
        elif member and isinstance(event, media.Features):
            member.estimator.on_features(event, self._time())

    def _on_reply(
        self,
        member: KickMember | None,
        action: Action | None,
        reply: robot.CommandResult | RpcError,
    ) -> None:
        self._pending_calls -= 1
        if not (member and action) or member.withdrawn or isinstance(reply, UnreachableError):
            return
        if isinstance(reply, RpcError):
            member.on_command_refused(reply.message)
        else:
            member.on_robot_reply(action, reply)
        if member.withdrawn and member is self._member:
            self._guard.on_withdrawn(member.withdrawn, self._actor.now())
