"""A QEMU guest, emulated in software, in a network namespace that has only loopback."""

import contextlib
import itertools
import json
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

from tests.support import waiting
from tests.vm.image import ROBOTD_ADDRESS

# QEMU reaches the bridge over loopback, which starts down.
_ISOLATED = ("unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh")
# numpy needs a newer CPU than the default one.
# With -icount the guest's clock counts instructions, so a busy host causes no timeouts in it.
_COMMAND = """
    qemu-system-x86_64 -accel tcg -cpu Nehalem -icount shift=1 -smp 1 -m 1024 -nodefaults
    -display none -no-reboot -serial file:console.log -kernel vmlinuz -initrd initrd
    -drive file=disk.img,format=raw,if=virtio,snapshot=on
    -chardev socket,id=agent,path=agent.sock,server=on,wait=off
    -device virtio-serial -device virtserialport,chardev=agent,name=agent
    -device virtio-net,netdev=far,romfile=
"""
_KERNEL_OPTIONS = (
    "root=/dev/vda rw console=ttyS0 quiet panic=-1 mitigations=off net.ifnames=0 "
    "systemd.wants=agent.service"
)

wait_for = partial(waiting.wait_for, timeout_s=600, every_s=0.2)
"""The timeout is long, because one second in the guest can take many on the host."""


class GuestError(Exception):
    pass


@contextlib.contextmanager
def booted(folder):
    """Boot the image in `folder`. The guest's robotd socket is relayed to `folder/robotd.sock`."""
    bridge = (
        f"{sys.executable} -S {Path(__file__).with_name('stdio_bridge.py')} {folder}/robotd.sock"
    )
    command = [*_ISOLATED, *_COMMAND.split()]
    network = f"user,id=far,restrict=on,ipv6=off,guestfwd=tcp:{ROBOTD_ADDRESS}-cmd:{bridge}"
    qemu = subprocess.Popen([*command, "-netdev", network, "-append", _KERNEL_OPTIONS], cwd=folder)
    try:
        wait_for((folder / "agent.sock").exists, "QEMU to start")
        with contextlib.closing(Guest(folder)) as guest:
            yield guest
    finally:
        qemu.kill()
        qemu.wait()


class Guest:
    def __init__(self, folder):
        self.folder = folder
        self._names = (f"object{number}" for number in itertools.count())
        self._sock = socket.socket(socket.AF_UNIX)
        wait_for(lambda: not self._sock.connect_ex(str(folder / "agent.sock")), "QEMU to listen")
        self._replies = self._sock.makefile("rb")

    def close(self):
        self._replies.close()
        self._sock.close()

    def ask(self, *request):
        self._sock.sendall(json.dumps(request).encode() + b"\n")
        reply = json.loads(self._replies.readline())
        if "error" in reply:
            raise GuestError(reply["error"])
        return reply["result"]

    def sh(self, script):
        status, output, errors = self.ask("shell", script)
        if status:
            raise GuestError(f"{script} exited {status}:\n{output}{errors}")
        return output

    def make(self, kind, *arguments):
        """Create a Link, Phone or Gamepad of `inside/` in the guest, and return a proxy for it."""
        name = next(self._names)
        self.ask("make", name, kind, *arguments)
        return _Proxy(self, name)


class _Proxy:
    def __init__(self, guest, name):
        self._guest = guest
        self._name = name

    def __getattr__(self, method):
        return partial(self._guest.ask, f"{self._name}.{method}")
