"""Passes the depth guard's clearance to the control actor, and subscribes to tofd when needed.

It runs in the socket actor. It subscribes at the start, to learn whether there is a sensor, and
whenever the robot is told to move. In between, tofd may exit.
"""

from actors.robot.depth_guard import EXPIRED, STANDBY, UNDECIDED, Clearance, DepthGuard
from actors.robot.order_relay import CONTROL_ROLE
from actors.robot.settings import LoadedSettings
from actors.runtime.inline_handlers import InlineHandlers
from protocols import tof
from protocols.actor_messages import Message
from protocols.base_models import NoParams
from protocols.errors import RpcError
from protocols.services import TOFD

CHECK_S = 1.0


class DepthCheckDue(Message):
    pass


class DepthFeed:
    def __init__(self, handlers: InlineHandlers[LoadedSettings]) -> None:
        self.guard = DepthGuard(handlers.settings.depth_guard)
        self._handlers = handlers
        self._enabled = handlers.settings.depth_guard.mode != "off"
        self._has_seen_socket = False
        self._has_answered = False
        self._connected = False
        self._subscribed_at: float | None = None
        self._sent: Clearance | None = None
        self.on_motion()

    def on_motion(self) -> None:
        """The robot is about to move, or is moving."""
        self._needed_at = self._handlers.now()
        if self._enabled and self._subscribed_at is None:
            self._subscribed_at = self._needed_at
            self._arm_if_sensor_was_found()
            self._handlers.host.subscribe(tof.STREAM, NoParams(), self._on_event)
            self._handlers.send_after(CHECK_S, DepthCheckDue())

    def on_timer(self) -> None:
        now = self._handlers.now()
        guard = self.guard
        self._arm_if_sensor_was_found()
        if guard.clearance == STANDBY and self._start_is_overdue():
            guard.clearance = EXPIRED
        # A sensor that does not work is watched, so that health says why, and when it is back.
        failing = guard.clearance == STANDBY or now > guard.clearance.until
        unneeded = now - self._needed_at > self._handlers.launch.idle_s
        if self._connected and unneeded and not failing:
            self._subscribed_at = None
            self._connected = False
            self._handlers.host.unsubscribe(tof.STREAM)
            if guard.armed:
                guard.clearance = STANDBY
        else:
            self._handlers.send_after(CHECK_S, DepthCheckDue())
        if self._clearance() != self._sent:
            self.send_clearance()

    def status(self) -> str:
        waking = self.guard.clearance == STANDBY and self._subscribed_at is not None
        undecided = self._clearance() == UNDECIDED
        if undecided and self._start_is_overdue():
            return "stale: tofd is not answering; remote drivers cannot go forward"
        if waking or undecided:
            return "starting: remote drivers cannot go forward until tofd is ready"
        return self.guard.status(self._handlers.now())

    def send_clearance(self) -> None:
        self._sent = self._clearance()
        if self._handlers.host.is_up(CONTROL_ROLE):
            self._handlers.tell(CONTROL_ROLE, self._sent)

    def _start_is_overdue(self) -> bool:
        began_at = self._subscribed_at
        return began_at is not None and self._handlers.now() - began_at > tof.START_TIMEOUT_S

    def _arm_if_sensor_was_found(self) -> None:
        """tofd may have found one for another caller, or one that it cannot start."""
        if not self.guard.armed and self._handlers.launch.layout.found_sensor.exists():
            self.guard.clearance = STANDBY
            self.send_clearance()

    def _clearance(self) -> Clearance:
        undecided = self._enabled and not (self._has_answered or self.guard.armed)
        if not undecided:
            return self.guard.clearance
        # systemd removes the socket for a moment whenever it restarts tofd.
        self._has_seen_socket |= self._handlers.launch.socket(TOFD).exists()
        return UNDECIDED if self._has_seen_socket else self.guard.clearance

    def _on_event(self, event: tof.Streaming | tof.DepthFrame | RpcError) -> None:
        self._connected = not isinstance(event, RpcError)
        self._has_answered |= self._connected
        self.guard.on_event(event)
        self.send_clearance()
