"""A laptop on a `Lan` that resolves `.local` names as Linux desktops do: by Avahi and nss-mdns."""

import contextlib
import os
import subprocess
import tempfile
from pathlib import Path

from tests.support.daemon import PROJECT
from tests.support.waiting import require, require_program, wait_for

_START = "mount -t tmpfs none /run && exec avahi-daemon --no-chroot --no-rlimits --file=$0"


class Laptop:
    """It has its own /run, which holds Avahi's socket."""

    def __init__(self, pid):
        self.inside = ("nsenter", f"--target={pid}", "--net", "--mount", f"--wd={PROJECT}")
        """A prefix that runs a command on the laptop."""

    @classmethod
    @contextlib.contextmanager
    def on(cls, host, name="laptop"):
        require(os.geteuid() == 0, "Avahi needs root")
        require_program("avahi-daemon")
        require("mdns" in Path("/etc/nsswitch.conf").read_text(), "libnss-mdns is not installed")
        with tempfile.TemporaryDirectory() as folder:
            settings = Path(folder, "avahi.conf")
            settings.write_text(f"[server]\nhost-name={name}\nenable-dbus=no\nuse-ipv6=no\n")
            log = Path(folder, "log")
            command = host.command("unshare", "--mount", "sh", "-c", _START, settings)
            with log.open("w") as out, subprocess.Popen(command, stderr=out) as avahi:
                try:
                    wait_for(lambda: "startup complete" in log.read_text(), "Avahi to start")
                    yield cls(avahi.pid)
                finally:
                    avahi.kill()
                    print(log.read_text())

    def run(self, *command, **options):
        words = [*self.inside, *map(str, command)]
        return subprocess.run(words, capture_output=True, text=True, timeout=120, **options)

    def resolve(self, name):
        """The name's address. None takes Avahi 5 s."""
        return next(iter(self.run("getent", "ahostsv4", name).stdout.split()), None)

    def wait_until_resolved(self, name, address):
        wait_for(lambda: self.resolve(name) == address, f"{name} to be {address}", every_s=0.3)
