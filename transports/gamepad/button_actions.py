"""Makes the robotd calls for a gamepad button that starts a skill or a Gesture.

The robot's state is fetched from robotd and never cached, because other clients change it too.
"""

import logging
from collections.abc import Callable

from actors.runtime.service_client import ServiceClient
from protocols import robot
from protocols.base_models import NoParams
from protocols.errors import RpcError
from protocols.method import Method, P, R
from transports.gamepad.bindings import Gesture
from transports.gamepad.input_mapper import Action

SIT_DOWN_TIMEOUT_S = 8.0
"""The same time that robotd allows for sitting down before a shutdown."""
_POLL_S = 0.2
_STILL_STANDING = (
    robot.Refusal.HALTED,
    robot.Refusal.BUSY,
    robot.Refusal.LEASE_HELD,
    robot.Refusal.SHUTTING_DOWN,
)

log = logging.getLogger(__name__)


class ButtonAction:
    """Carries out one button press, as a chain of callbacks from robotd's replies and timers."""

    def __init__(
        self, robotd: ServiceClient, call_later: Callable[[float, Callable[[], None]], object]
    ) -> None:
        self.cancelled = False
        self._robotd = robotd
        self._call_later = call_later
        self._polls_left = round(SIT_DOWN_TIMEOUT_S / _POLL_S)

    def start(self, action: Action) -> None:
        match action:
            case robot.Do():
                self._call(robot.DO, action)
            case Gesture.WAKE:
                self._call(robot.POLICIES, NoParams(), self._wake)
            case Gesture.HOME:
                self._call(robot.ENABLE, robot.Enable(on=False), self._go_home)
            case Gesture.REST:
                self._call(robot.POLICIES, NoParams(), self._sit_down)
            case Gesture.POWER_OFF:
                self._call(robot.SHUTDOWN, NoParams())

    def _wake(self, policies: robot.Policies) -> None:
        if policies.enabled or policies.homed:
            self._call(robot.ENABLE, robot.Enable(toggle=True))
        else:
            self._go_home()

    def _go_home(self, _: object = None) -> None:
        self._call(robot.INIT, NoParams())

    def _sit_down(self, policies: robot.Policies) -> None:
        """Sit first if possible, because rebooting the motors makes a standing robot fall."""
        if policies.enabled and not policies.sitting:
            sit = robot.Do(skill="sit_toggle")
            self._call(robot.DO, sit, self._on_sit_reply)
        else:
            self._reboot(wait=policies.enabled)

    def _on_sit_reply(self, result: robot.CommandResult) -> None:
        if result.cause in _STILL_STANDING:
            log.info("the torque stays on, as the robot did not sit down")
        else:
            self._reboot(wait=result.accepted)

    def _reboot(self, *, wait: bool) -> None:
        """Reboot the motors now or, with `wait`, once the robot is seated or time runs out."""
        if wait and self._polls_left:
            self._polls_left -= 1
            self._call_later(_POLL_S, lambda: self._call(robot.POLICIES, NoParams(), self._on_poll))
        else:
            self._call(robot.REBOOT_MOTORS, robot.RebootMotors())

    def _on_poll(self, policies: robot.Policies) -> None:
        if policies.sitting:
            self._call(robot.SAFE_TO_RESTART, NoParams(), lambda r: self._reboot(wait=not r.safe))
        elif not policies.enabled:
            self._reboot(wait=False)  # It has fallen, or was disabled.
        else:  # A stop has cancelled the sitting down, and the robot is still on its feet.
            log.info("the torque stays on, as the robot did not sit down")

    def _call(
        self, method: Method[P, R], params: P, then: Callable[[R], None] = lambda _: None
    ) -> None:
        def on_reply(reply: R | RpcError) -> None:
            if isinstance(reply, RpcError):
                log.warning("a button did nothing: %s", reply)
                return
            if isinstance(reply, robot.CommandResult) and not reply.accepted:
                log.info("%s was refused: %s", method.name, reply.reason)
            then(reply)

        if not self.cancelled:
            self._robotd.request(method, params, on_reply)
