"""A Debian machine with systemd as its first process, in namespaces of its own.

Its disk is an overlay in memory, which survives a reboot and vanishes with the container.
"""

import contextlib
import os
import signal
import subprocess
import uuid
from pathlib import Path

import psutil

from tests.support.waiting import wait_for

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"
# The tree's own nspawn: installing one would upgrade the host's systemd. 133 asks for a reboot.
_BOOT = """
tree=$1 cgroup=/sys/fs/cgroup$2; shift 2
mount -t tmpfs none /run; mkdir /run/upper /run/work /run/rig
mount -t overlay none -o "lowerdir=$tree,upperdir=/run/upper,workdir=/run/work" /run/rig
mount -t cgroup2 none /sys/fs/cgroup
export LD_LIBRARY_PATH="$tree/usr/lib/$(uname -m)-linux-gnu/systemd"
for boot in $(seq 20); do
    mkdir -p "$cgroup/$boot"; echo $$ > "$cgroup/$boot/cgroup.procs"
    "$tree/usr/bin/systemd-nspawn" -D /run/rig -b --register=no --keep-unit --private-network \
        --link-journal=no --resolv-conf=off --console=pipe "$@" || [ $? = 133 ] || exit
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
            self._keeper = subprocess.Popen(
                ["unshare", "-m", "-n", "sh", "-ec", _BOOT, "sh", tree, self._cgroup, *options],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={"PATH": PATH},
                start_new_session=True,
            )
        self._init = None

    def __enter__(self):
        try:
            self._await_boot()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self._keeper.poll() is None:
            family = psutil.Process(self._keeper.pid).children(recursive=True)
            os.killpg(self._keeper.pid, signal.SIGKILL)
            for process in family:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        self._keeper.wait()
        remove = ["unshare", "-m", "sh", "-ec", _REMOVE_CGROUP, "sh", self._cgroup]
        wait_for(lambda: not subprocess.run(remove, capture_output=True).returncode, "the cgroup")

    def attempt(self, script, user="root"):
        """Run shell inside, as a fresh login of `user` would."""
        command = ["nsenter", "-t", str(self._init.pid), "-a"]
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
        """How the host reaches a path of the container's."""
        return Path(f"/proc/{self._init.pid}/root{inside}")

    def reboot(self, command="systemctl reboot", user="root"):
        self.attempt(command, user)  # The shutdown may kill it before it can report success.
        self._await_boot()

    def _await_boot(self):
        self._init = wait_for(self._new_init, "systemd to start", 120)
        wait_for(lambda: not self.attempt("systemctl is-active basic.target").returncode, "boot")

    def _new_init(self):
        assert self._keeper.poll() is None, f"the container ended:\n{self._log.read_text()}"
        with contextlib.suppress(psutil.NoSuchProcess):
            for nspawn in psutil.Process(self._keeper.pid).children():
                for child in nspawn.children():
                    if child.name() == "systemd" and child != self._init:
                        return child
        return None
