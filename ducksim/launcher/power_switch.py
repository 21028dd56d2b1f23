"""Carries out a simulated duck's reboot or power-off, which its configd asks for in a file."""

import logging

from actors.config.backends import Power
from ducksim.board.host import power_request
from ducksim.launcher.service_process import STOP_TIMEOUT_S, ServiceProcess
from ducksim.service_setup import Duck
from protocols.services import SERVICES, Layout

log = logging.getLogger(__name__)


def clear_runtime_files(layout: Layout) -> None:
    """Remove what a board's reboot removes from `/run`. No daemon may be running."""
    power_request(layout).unlink(missing_ok=True)
    for daemon, service in SERVICES.items():
        if service.on_demand:
            layout.socket(service).unlink(missing_ok=True)
            layout.idle_marker(daemon).unlink(missing_ok=True)
        for path in layout.runtime(daemon).glob("*.json"):
            path.unlink()


class PowerSwitch:
    """Stops and restarts only the duck's daemons.

    The servos keep their power, as on a real robot, so a duck that has sat down stays seated.
    """

    def __init__(self, duck: Duck, processes: list[ServiceProcess]) -> None:
        self._name = duck.name
        self._layout = duck.layout
        self._file = power_request(duck.layout)
        self._daemons = [each for each in processes if each.root == duck.layout.root]
        self._kill_at: float | None = None

    def poll(self, now: float) -> None:
        try:
            request = self._file.read_bytes().strip()
        except FileNotFoundError:
            request = None
        stays_off = request == Power.OFF.encode()
        if self._kill_at is None and request is not None:
            powering_off = f"is powering off: to switch it on, delete {self._file}"
            log.info("%s %s", self._name, powering_off if stays_off else "is rebooting")
            self._kill_at = now + STOP_TIMEOUT_S
            for daemon in self._daemons:
                daemon.stop()
        if self._kill_at is None:
            return
        if now > self._kill_at:
            for daemon in self._daemons:
                daemon.kill()
        if not stays_off and not any(daemon.running for daemon in self._daemons):
            log.info('%s is booting: it keeps its pose until "robotctl robot enable"', self._name)
            clear_runtime_files(self._layout)
            self._kill_at = None
            for daemon in self._daemons:
                daemon.boot()
