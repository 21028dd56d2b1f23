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

log = logging.getLogger(__name__)


class ButtonAction:
    """Carries out a button press, as a chain of callbacks from robotd's replies."""

    def __init__(self, robotd: ServiceClient) -> None:
        self._robotd = robotd

    def start(self, action: Action) -> None:
        match action:
            case robot.Do():
                self._call(robot.DO, action)
            case Gesture.WAKE:
                self._call(robot.POLICIES, NoParams(), self._wake)
            case Gesture.HOME:
                self._call(robot.ENABLE, robot.Enable(on=False), self._go_home)
            case Gesture.REST:
                self._call(robot.REST, NoParams())
            case Gesture.POWER_OFF:
                self._call(robot.SHUTDOWN, NoParams())

    def _wake(self, policies: robot.Policies) -> None:
        if policies.enabled or policies.homed:
            self._call(robot.ENABLE, robot.Enable(toggle=True))
        else:
            self._go_home()

    def _go_home(self, _: object = None) -> None:
        self._call(robot.INIT, NoParams())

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

        self._robotd.request(method, params, on_reply)
