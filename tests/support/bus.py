"""Runs the real servo driver on the emulated bus in virtual time, in memory or through a pty."""

import errno
import os
import select
import threading
import tty

from actors.body.joints import HOME
from actors.robot.bus.driver import ServoBus
from actors.robot.bus_data import Drive
from ducksim.bus.baud import line_baud
from ducksim.bus.emulator import EmulatedBus
from ducksim.virtual.serial_port import InMemoryPort
from protocols.robot_settings import BusSettings

TICK_S = 0.02


class ObservedPort(InMemoryPort):
    """Keeps what was sent, and can be unplugged. Waits only add to `waited_s`."""

    def __init__(self, emulator, clock):
        super().__init__(emulator, clock)
        self.plugged = True
        self.waited_s = 0.0
        self.sent = []

    def open(self):
        self._check_plugged()
        super().open()

    def send(self, data):
        self._check_plugged()
        self.sent.append(data)
        return super().send(data)

    def receive(self, wait_s):
        self._check_plugged()
        data = super().receive(wait_s)
        self.waited_s += 0 if data else wait_s
        return data

    def _check_plugged(self):
        if not self.plugged:
            raise OSError(errno.ENOENT, os.strerror(errno.ENOENT))


class Pty:
    """Serves an emulator on a pty, from a thread. `path` becomes a symlink to the pty."""

    def __init__(self, emulator, clock, path):
        self.emulator = emulator
        self.clock = clock
        self.path = path
        self.plug()

    def plug(self):
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        self.path.symlink_to(os.ttyname(self._slave))
        self._stop = os.eventfd(0)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def unplug(self):
        if self._thread.is_alive():
            os.eventfd_write(self._stop, 1)
            self._thread.join()
            self.path.unlink()
            for fd in (self._master, self._slave, self._stop):
                os.close(fd)

    def _serve(self):
        while self._stop not in select.select([self._master, self._stop], [], [])[0]:
            request = os.read(self._master, 4096)
            reply = self.emulator.receive(request, self.clock(), line_baud(self._master))
            os.write(self._master, reply)


class BusRig:
    """Connects `bus`, a servo driver, to `emulator`: in memory, or through a pty at path `pty`.

    Use `tick` and `run`, or call `bus` yourself and keep `now` up to date.
    """

    def __init__(self, seed=0, pty=None, **settings):
        self.now = 100.0
        self.emulator = EmulatedBus(seed)
        self.drive = Drive(HOME, gain=200, torque=None)
        if pty:
            self.pty = Pty(self.emulator, lambda: self.now, pty)
            self.port = None
            self.settings = BusSettings(port=str(pty), **settings)
        else:
            self.pty = None
            self.port = ObservedPort(self.emulator, lambda: self.now)
            self.settings = BusSettings(**settings)
        self.bus = ServoBus(self.settings, self.port)

    def restart(self):
        """Start a new servo driver on the same servos."""
        self.bus.close()
        self.bus = ServoBus(self.settings, self.port)

    def plug(self, plugged):
        if self.port:
            self.port.plugged = plugged
        else:
            (self.pty.plug if plugged else self.pty.unplug)()

    def close(self):
        self.bus.close()
        if self.pty:
            self.pty.unplug()

    def tick(self):
        self.now += TICK_S
        sample = self.bus.read(self.now)
        self.bus.write(self.drive, self.now)
        return sample

    def run(self, seconds):
        return [self.tick() for _ in range(round(seconds / TICK_S))]

    def until(self, condition, within_s=30):
        """Tick until `condition(sample)` holds, and return that sample."""
        for _ in range(round(within_s / TICK_S)):
            if condition(sample := self.tick()):
                return sample
        raise AssertionError(f"not within {within_s} s: {self.bus.status}")

    @property
    def faults(self):
        return [str(fault) for fault in self.bus.status.faults]
