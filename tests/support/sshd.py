"""A real OpenSSH server on a loopback port of its own, which admits this user by a new key."""

import contextlib
import getpass
import os
import subprocess
import sys
from pathlib import Path

from robotctl.testing.simulator_process import free_port
from tests.support.waiting import require_program, wait_for

os.environ["PATH"] += os.pathsep + "/usr/sbin"  # Debian installs sshd there.


@contextlib.contextmanager
def sshd(folder):
    """Yields its `ssh://` address, and a value for ROBOT_SSH that uses no file of the user's."""
    port = free_port()
    for key in ("host", "user"):
        keygen = [require_program("ssh-keygen"), "-q", "-t", "ed25519", "-N", ""]
        subprocess.run([*keygen, "-f", folder / key], check=True)
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "ssh_config").write_text(
        f"IdentityFile {folder}/user\nIdentitiesOnly yes\nIdentityAgent none\n"
        f"UserKnownHostsFile {folder}/known\n"
    )
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nPidFile none\n"
        f"AuthorizedKeysFile {folder}/user.pub\nStrictModes no\nUsePAM no\n"
        "PasswordAuthentication no\nKbdInteractiveAuthentication no\nDisableForwarding yes\n"
        f"SetEnv HOME={folder} PATH={Path(sys.executable).parent}:/usr/bin:/bin\n"
    )
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # Root's sshd refuses to start without it.
    log = folder / "sshd.log"
    command = [require_program("sshd"), "-D", "-E", log, "-f", folder / "sshd_config"]
    with subprocess.Popen(["setpriv", "--pdeathsig=KILL", *command]) as server:
        try:
            wait_for(lambda: log.exists() and "listening" in log.read_text(), "sshd")
            yield f"ssh://{getpass.getuser()}@127.0.0.1:{port}", f"ssh -F {folder}/ssh_config"
        finally:
            server.kill()
            print(log.read_text()[-2000:])
