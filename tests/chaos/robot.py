"""The robot under test, and what its owner does for it between faults."""

import contextlib
import json
import math

import psutil

from ducksim.ble_radio import phone_socket
from protocols.services import CONFIGD, FLOCKD, MEDIAD, PADD, ROBOTD, TOFD, UPDATERD
from protocols.system import DAEMONS, WELL_KNOWN_PIN
from tests.support.remote import RemoteDuck
from tests.support.socket_client import CallError, SocketClient
from tests.support.waiting import wait_for

SERVICES = (ROBOTD, CONFIGD, UPDATERD, PADD, TOFD, MEDIAD, FLOCKD)
UNANSWERED = (OSError, CallError, psutil.Error)
COME_BACK_S = 180
_ROOM_M = 1.2


def eventually(check, what, timeout_s=COME_BACK_S):
    """Wait for `check()` to be true. Until then, it may fail as a broken service makes it."""
    failures = ["it stayed false"]

    def attempt():
        try:
            return check()
        except UNANSWERED as error:
            failures.append(repr(error))

    try:
        return wait_for(attempt, what, timeout_s, every_s=0.2)
    except AssertionError as error:
        raise AssertionError(f"{error}: {failures[-1]}") from None


class ChaosRobot(RemoteDuck):
    """All eight services."""

    def __init__(self, root, seed):
        super().__init__(root, services=None, seed=seed, settings={"updater.toml": {"job_nice": 0}})

    def processes(self, daemon):
        """A daemon's main process, admin, supervisor and workers, oldest first."""
        main = psutil.Process(self.pid(daemon=daemon))
        return [main, *sorted(main.children(recursive=True), key=lambda each: each.pid)]

    def installed(self):
        return self.call("update.status", UPDATERD)[0]["installed"]

    def first_event(self, service, method, event):
        with SocketClient(self.socket(service), timeout_s=5) as wire:
            wire.call(method)
            return wire.event(event)

    def phone_gets_through(self, method):
        with SocketClient(phone_socket(self.layout()), timeout_s=10) as phone:
            phone.call("system.authenticate", pin=WELL_KNOWN_PIN)
            return phone.call(method)

    def signs_of_life(self, token):
        """Each proves that a service's workers work, and not only its socket."""
        return {
            "updaterd to be idle": lambda: (
                self.call("update.status", UPDATERD)[0]["phase"] == "idle"
            ),
            "every service to run the live release": self._runs_the_live_release,
            "robotd to be healthy": lambda: self.call("robot.health")["healthy"],
            "configd": lambda: self.call("net.status", CONFIGD),
            "btd": lambda: self.phone_gets_through("robot.health"),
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
        if not truth["upright"] or math.hypot(*truth["position"][:2]) > _ROOM_M:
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
        identities = (self.layout().identity(daemon).read_text() for daemon in DAEMONS)
        return {json.loads(each)["version"] for each in identities} == {self.installed()}


def unless_gone():
    """For a blow at something that an earlier blow may have taken away."""
    return contextlib.suppress(*UNANSWERED)
