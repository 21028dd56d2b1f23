"""Machines on one LAN: network namespaces on a bridge, with no route to anywhere else.

with Lan() as lan:
    laptop, duck = lan.host(), lan.host(clock_ahead_s=300)
    subprocess.run(duck.command("ping", "-c1", laptop.address))
    Daemon("flockd", root, prefix=duck.command())

They share the file system, so a unix socket is reachable from all of them.
"""

import itertools
import os
import subprocess

from tests.support.waiting import require, require_program

_ROOT = os.geteuid() == 0
_HOLD = ("sh", "-c", "echo up && exec cat")


class _Namespace:
    """A namespace, held open by a process that exits when the test closes its stdin or dies."""

    def __init__(self, *unshare):
        self._holder = subprocess.Popen(
            [*unshare, *_HOLD], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        require(self._holder.stdout.readline(), f"not allowed here: {' '.join(unshare)}")
        self.pid = self._holder.pid
        self._nsenter_flags = ["--net"] if _ROOT else ["--net", "--user", "--preserve-credentials"]

    def command(self, *words):
        """A command line that runs `words` in this namespace. nsenter execs, so the pid is kept."""
        return ["nsenter", f"--target={self.pid}", *self._nsenter_flags, *map(str, words)]

    def ip(self, *lines):
        script = "\n".join(lines)
        subprocess.run(self.command("ip", "-batch", "-"), input=script, text=True, check=True)

    def close(self):
        self._holder.communicate()


class Host(_Namespace):
    def __init__(self, switch, number, clock_ahead_s):
        clock = ["--time", "--fork", f"--monotonic={clock_ahead_s}"] if clock_ahead_s else []
        super().__init__(*switch.command("unshare", "--net", *clock))
        self._nsenter_flags += [f"--time=/proc/{self.pid}/ns/time_for_children"] if clock else []
        self._switch = switch
        self._port = f"port{number}"
        switch.ip(
            f"link add name {self._port} type veth peer name eth0 netns {self.pid}",
            f"link set {self._port} master br0 up",
        )
        self.ip("link set lo up", "link set eth0 up")
        self.move(f"10.77.0.{number}")

    def move(self, address):
        """Change to another address in 10.77.0.0/24, as DHCP might. None removes the address."""
        self.address = address
        added = [f"address add {address}/24 dev eth0"] if address else []
        self.ip("address flush dev eth0", *added)

    def unplug(self):
        """Drop all of this host's packets at the switch, while its own interface stays up."""
        self._switch.ip(f"link set {self._port} nomaster")

    def plug(self):
        self._switch.ip(f"link set {self._port} master br0")


class Lan:
    def __init__(self):
        require_program("ip")
        require_program("nsenter")
        self._switch = _Namespace("unshare", "--net", *([] if _ROOT else ["--map-root-user"]))
        self._switch.ip("link add name br0 type bridge mcast_snooping 0", "link set br0 up")
        self._numbers = itertools.count(1)
        self._hosts = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for namespace in (*self._hosts, self._switch):
            namespace.close()

    def host(self, clock_ahead_s=0):
        """A new machine, whose monotonic clock runs this many whole seconds ahead of ours."""
        self._hosts.append(Host(self._switch, next(self._numbers), clock_ahead_s))
        return self._hosts[-1]
