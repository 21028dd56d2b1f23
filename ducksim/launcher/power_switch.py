"""Carries out a simulated duck's reboot or power-off, which its configd asks for in a file."""

from collections.abc import Callable

from actors.config.backends import Power
from ducksim.board.host import power_request
from ducksim.launcher.service_process import STOP_S, ServiceProcess
from protocols.services import Layout


class PowerSwitch:
    """The servos keep their power, as on a robot, so a duck that has sat down stays seated."""

    def __init__(
        self, layout: Layout, units: list[ServiceProcess], say: Callable[[str], None]
    ) -> None:
        self._request, self._units, self._say = power_request(layout), units, say
        self._kill_at: float | None = None

    def tend(self, now: float) -> None:
        try:
            request = self._request.read_bytes().strip()
        except FileNotFoundError:
            request = None
        stays_off = request == Power.OFF.encode()
        if self._kill_at is None:
            if request is not None:
                self._shut_down(stays_off, now)
        elif any(unit.running for unit in self._units):
            if now > self._kill_at:
                for unit in self._units:
                    unit.kill()
        elif not stays_off:
            self._boot()

    def _shut_down(self, stays_off: bool, now: float) -> None:
        off = f"is powering off: to switch it on, delete {self._request}"
        self._say(off if stays_off else "is rebooting")
        self._kill_at = now + STOP_S
        for unit in self._units:
            unit.stop()

    def _boot(self) -> None:
        self._say('is booting: it keeps its pose until "robotctl robot enable"')
        self._request.unlink(missing_ok=True)
        self._kill_at = None
        for unit in self._units:
            unit.boot()
