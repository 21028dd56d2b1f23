"""The robot under test, with the checks and the rescue that run between rounds of faults."""

import contextlib
import json
import math

import psutil

from ducklib.files import replace_file
from ducklib.idle_service import is_idle
from ducksim.ble_radio import phone_socket
from ducksim.board.host import power_request
from protocols.services import CONFIGD, FLOCKD, MEDIAD, PADD, ROBOTD, TOFD, UPDATERD
from protocols.services import SERVICES as SERVICE_TABLE
from protocols.system import WELL_KNOWN_PIN
from tests.support.remote import RemoteDuck
from tests.support.socket_client import CallError, SocketClient
from tests.support.waiting import wait_for

SERVICES = (ROBOTD, CONFIGD, UPDATERD, PADD, TOFD, MEDIAD, FLOCKD)
SERVICE_DOWN_ERRORS = (OSError, CallError, psutil.Error)
RECOVERY_TIMEOUT_S = 180
_MAX_FROM_CENTRE_M = 1.2
_IDLE_S = 3
"""Short, so that faults also meet padd and tofd as they start and exit."""


def eventually(check, what, timeout_s=RECOVERY_TIMEOUT_S):
    """Wait for `check()` to be true. Errors from a service that is down are retried."""
    failures = ["it stayed false"]

    def attempt():
        try:
            return check()
        except SERVICE_DOWN_ERRORS as error:
            failures.append(repr(error))

    try:
        return wait_for(attempt, what, timeout_s, every_s=0.2)
    except AssertionError as error:
        raise AssertionError(f"{error}: {failures[-1]}") from None


class ChaosRobot(RemoteDuck):
    """A simulated duck that runs every service, unless `services` names some."""

    def __init__(self, root, seed, services=None, **options):
        settings = {"updater.toml": {"job_nice": 0}}
        super().__init__(
            root, services=services, seed=seed, settings=settings, idle_s=_IDLE_S, **options
        )
        self.orders = []
        self.lasting_faults = {}
        """Heat and an empty battery, by kind. They last until the robot has responded to them."""

    @property
    def powered_off(self):
        with contextlib.suppress(FileNotFoundError):
            return power_request(self.layout()).read_text().strip() == "power-off"
        return False

    @property
    def halt_is_on_disk(self):
        return (self.layout().state / "robotd/halt.json").exists()

    def limits(self):
        return self.call("robot.health").get("limited_by", [])

    def clear_bus(self):
        self.clear()
        for fault in self.lasting_faults.values():
            self.inject(**fault)

    def make_movable(self):
        """Switch it on, resume it and reboot its failed servos. True once nothing limits it."""
        if self.powered_off:
            replace_file(power_request(self.layout()), b"reboot")
        if power_request(self.layout()).exists():
            return False
        self.call("robot.resume")
        health = self.call("robot.health")
        if any("lost torque" in fault["cause"] for fault in health.get("faults", ())):
            self.call("robot.rebootMotors")
        return "control_loop" in health and not health.get("limited_by")

    def processes(self, daemon):
        """A daemon's supervisor, which is its main process, and then its workers, oldest first.

        An idle daemon is started, so that a fault has a target.
        """
        if is_idle(self.layout(), SERVICE_TABLE[daemon]):
            self.call("hello", SERVICE_TABLE[daemon], api_version=41)
        main = psutil.Process(self.pid(daemon=daemon))
        return [main, *sorted(main.children(recursive=True), key=lambda each: each.pid)]

    def installed(self):
        return self.call("update.status", UPDATERD)[0]["installed"]

    def first_event(self, service, method, event):
        with SocketClient(self.socket(service), timeout_s=5) as client:
            client.call(method)
            return client.event(event)

    def call_over_ble(self, method):
        with SocketClient(phone_socket(self.layout()), timeout_s=10) as phone:
            phone.call("system.authenticate", pin=WELL_KNOWN_PIN)
            return phone.call(method)

    def liveness_checks(self, token):
        """Each check needs a service's workers to be working, and not only its socket."""
        return {
            "updaterd to be idle": lambda: (
                self.call("update.status", UPDATERD)[0]["phase"] == "idle"
            ),
            "every service to run the live release": self._runs_the_live_release,
            "robotd to be healthy": lambda: self.call("robot.health")["healthy"],
            "configd": lambda: self.call("net.status", CONFIGD),
            "btd": lambda: self.call_over_ble("robot.health"),
            "padd": lambda: self.call("pad.input", PADD)["accepted"],
            "a depth frame": lambda: self.first_event(TOFD, "tof.stream", "tof.frame"),
            "a picture over HTTP": lambda: self.get("/frame", token).status == 200,
            "flockd to reach its broker": lambda: self.call("flock.status", FLOCKD)["connected"],
        }

    def stand_again(self):
        """True once it balances, with room to walk. Only a fallen duck is picked up."""
        truth = self.truth()
        if truth["held"]:
            return False
        if not truth["upright"] or math.hypot(*truth["position"][:2]) > _MAX_FROM_CENTRE_M:
            self.call("robot.relax")
            self.world("placeDuck", x=0.0, y=0.0)
            return False
        policy = self.first_event(ROBOTD, "robot.subscribe", "robot.state")["policy"]
        if policy == "held":
            self.world("standUp")
        elif policy == "sit":
            self.call("robot.do", skill="sit_toggle")
        return policy in ("walk", "stand")

    def _runs_the_live_release(self):
        running = [name for name, row in SERVICE_TABLE.items() if not is_idle(self.layout(), row)]
        identities = (self.layout().identity(daemon).read_text() for daemon in running)
        return {json.loads(each)["version"] for each in identities} == {self.installed()}


def ignoring_down_services():
    """For an action on a process or socket that an earlier fault may have removed."""
    return contextlib.suppress(*SERVICE_DOWN_ERRORS)
