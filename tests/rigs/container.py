"""A Debian machine with systemd as its first process, in namespaces of its own.

Its disk is an overlay in memory, which survives a reboot and vanishes with the container.
"""

import contextlib
import os
import subprocess
import uuid
from pathlib import Path

import psutil

from tests.support.netns import socket_made_by
from tests.support.waiting import wait_for

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"
_NAMESPACES = {"mount": "mnt", **{name: name for name in ("cgroup", "ipc", "net", "pid", "uts")}}
# The container dies with this wrapper process, and the wrapper with the tests, however they end.
_WRAPPER = "setpriv --pdeathsig=KILL unshare --mount --net --pid --mount-proc --kill-child sh -ec"
_POWERED_OFF = "rig: powered off"
# This runs the tree's own systemd-nspawn, because installing one would upgrade the host's systemd.
# nspawn exits with 133 to ask for a reboot. After a power-off, a line on stdin boots it again.
_BOOT = f"""
tree=$1 cgroup=/sys/fs/cgroup$2; shift 2
mount -t tmpfs none /run; mkdir /run/upper /run/work /run/rig
mount -t overlay none -o "lowerdir=$tree,upperdir=/run/upper,workdir=/run/work" /run/rig
mount -t cgroup2 none /sys/fs/cgroup
libs=$tree/usr/lib/$(uname -m)-linux-gnu
for boot in $(seq 20); do
    mkdir -p "$cgroup/$boot"; echo 0 > "$cgroup/$boot/cgroup.procs"
    "$libs"/ld-linux-*.so.? --library-path "$libs:$libs/systemd" "$tree/usr/bin/systemd-nspawn" \
        -D /run/rig -b --register=no --keep-unit --private-network \
        --link-journal=no --resolv-conf=off --console=pipe "$@" < /dev/null \
        && status=0 || status=$?
    if [ $status = 0 ]; then echo "{_POWERED_OFF}"; read -r _; else [ $status = 133 ]; fi
done
"""
_REMOVE_CGROUP = """
mount -t cgroup2 none /sys/fs/cgroup
[ ! -d "/sys/fs/cgroup$1" ] || find "/sys/fs/cgroup$1" -depth -type d -exec rmdir {} +
"""


class Container:
    def __init__(self, tree, log, binds):
        """`binds` maps a path on the host to where the container sees it."""
        own = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()
        self._cgroup = f"{own.rstrip('/')}/rig-{uuid.uuid4().hex[:8]}"
        self._log = log
        options = [f"--bind={host}:{inside}" for host, inside in binds.items()]
        with log.open("w") as output:
            self._wrapper = subprocess.Popen(
                [*_WRAPPER.split(), _BOOT, "sh", tree, self._cgroup, *options],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env={"PATH": PATH},
                start_new_session=True,
            )
        self._init = None
        self._proc = None
        self._power_offs = 0
        self._open_folders = contextlib.ExitStack()

    def __enter__(self):
        try:
            self._await_boot()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._wrapper.kill()
        self._wrapper.communicate()
        self._open_folders.close()
        remove = ["unshare", "-m", "sh", "-ec", _REMOVE_CGROUP, "sh", self._cgroup]
        wait_for(lambda: not subprocess.run(remove, capture_output=True).returncode, "the cgroup")

    def attempt(self, script, user="root"):
        """Run a shell script in the container as `user`, and return the finished process."""
        command = [
            "nsenter",
            *(f"--{flag}={self._proc}/ns/{ns}" for flag, ns in _NAMESPACES.items()),
        ]
        command += ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"]
        return subprocess.run(
            [*command, "sh", "-ec", script],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            env={"PATH": PATH, "LANG": "C.UTF-8"},
        )

    def run(self, script, user="root"):
        done = self.attempt(script, user)
        assert done.returncode == 0, f"{script}\n{done.stdout}{done.stderr}"
        return done.stdout.strip()

    def unit(self, name, member):
        return self.run(f"systemctl show --value --property={member} {name}")

    def path(self, inside):
        """The path at which the host can reach this path of the container."""
        return Path(f"{self._proc}/root{inside}")

    def socket(self):
        return socket_made_by(("nsenter", f"--net={self._proc}/ns/net"))

    def reboot(self, command="systemctl reboot", user="root"):
        self.attempt(command, user)  # The shutdown may kill it before it can report success.
        self._await_boot()

    def await_power_off(self):
        def is_off():
            console = self._log.read_text(errors="replace")
            assert self._wrapper.poll() is None, f"the container ended:\n{console}"
            return console.count(_POWERED_OFF) > self._power_offs

        wait_for(is_off, "the power-off", 120, every_s=0.2)
        self._power_offs += 1

    def power_on(self):
        self._wrapper.stdin.write(b"\n")
        self._wrapper.stdin.flush()
        self._await_boot()

    def _await_boot(self):
        self._init = wait_for(self._new_init, "systemd to start", 120)
        self._proc = self._open_proc_folder(self._init)
        booted = "systemctl is-active basic.target"
        wait_for(lambda: not self.attempt(booted).returncode, "boot", 120, every_s=0.2)

    def _open_proc_folder(self, init):
        """A path to init's /proc folder by descriptor: the host might reuse a bare pid."""
        folder = os.open(f"/proc/{init.pid}", os.O_DIRECTORY)
        self._open_folders.callback(os.close, folder)
        proc = Path(f"/proc/{os.getpid()}/fd/{folder}")
        for ns in _NAMESPACES.values():
            assert not (proc / "ns" / ns).samefile(f"/proc/self/ns/{ns}"), f"it has the host's {ns}"
        return proc

    def _new_init(self):
        assert self._wrapper.poll() is None, f"the container ended:\n{self._log.read_text()}"
        with contextlib.suppress(psutil.NoSuchProcess):
            family = [psutil.Process(self._wrapper.pid)]
            for _generation in ("the shell", "nspawn", "systemd"):
                family = [child for parent in family for child in parent.children()]
            return next((p for p in family if p.name() == "systemd" and p != self._init), None)
        return None
