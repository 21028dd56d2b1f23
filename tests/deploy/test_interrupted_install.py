"""A signal ends the installer in mid-step. The programs that would change the machine are fakes."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.deploy.test_files import DEPLOY
from tests.deploy.test_recovery import script
from tests.support.waiting import require

FAKES = ("minisign", "mount", "sync", "systemctl", "udevadm", "umount")
# It records its call. At the chosen one it signals the whole process group, as a terminal does.
FAKE = """
call="${0##*/} $*"
echo "$call" >> "$BOARD/calls"
case $call in
"$SIGNAL_AT"*) kill -s "$SIGNAL" 0 ;;
"systemctl is-enabled robotd.service") echo enabled ;;
esac
"""
# robot-setup writes to absolute paths, so a mount namespace gives it the test's own folders there.
ON_THE_IMAGE = """
for folder in /run /var/lib /opt /usr/local /etc; do mount --bind "$BOARD$folder" $folder; done
mount --bind -o ro "$BOARD/etc/systemd/system" /etc/systemd/system
PATH=$BOARD/fakes:$PATH LAYOUT=image RECORD=/var/lib/robot/ducktroupe DRY_RUN=false exec sh "$@"
"""
NAMESPACE = ("unshare", "--map-root-user", "--mount")
ACTIVE = "run/ducktroupe-on-image"
START_THE_MAKERS = "systemctl start --no-block robotd.service"


class Board:
    def __init__(self, root, signal):
        self.root = root
        self._signal = signal
        for folder in ("run", "var/lib", "opt", "usr/local", "etc/systemd/system"):
            (root / folder).mkdir(parents=True)
        for name in FAKES:
            script(root / "fakes" / name, FAKE)

    def interrupt(self, *command, at):
        """Returns the calls of the fakes, from the interrupted one on."""
        environment = {"BOARD": str(self.root), "SIGNAL": self._signal, "SIGNAL_AT": at}
        done = subprocess.run(
            ["env", "--default-signal", *command],  # A shell cannot trap a signal that is ignored.
            env={"PATH": os.defpath, **environment},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            start_new_session=True,
        )
        assert done.returncode == 1, done.stderr
        calls = (self.root / "calls").read_text()
        return calls[calls.index(at) :].splitlines()

    def interrupt_setup(self, action, *, at):
        require(subprocess.run([*NAMESPACE, "true"]).returncode == 0, "no mount namespace")
        command = (*NAMESPACE, "sh", "-ec", ON_THE_IMAGE, "sh", "./robot-setup", action)
        return self.interrupt(f"--chdir={DEPLOY}/installer", *command, at=at)


@pytest.fixture(params=["HUP", "INT", "TERM"])
def board(request, tmp_path):
    return Board(tmp_path, request.param)


def test_the_scratch_folder_is_deleted(board):
    key = board.root / "owner.pub"
    key.write_text("RW" + "A" * 54)
    manifest = board.root / "1.0.0.manifest.json"
    manifest.touch()
    Path(f"{manifest}.minisig").touch()
    install = (DEPLOY / "install.sh", "--key", key, manifest)
    (call,) = board.interrupt(f"PATH={board.root}/fakes:{os.defpath}", *install, at="minisign")
    assert not Path(re.search(r"/tmp/install\.\w+", call)[0]).exists()


def test_the_makers_software_runs_again(board):
    assert START_THE_MAKERS in board.interrupt_setup("activate", at="mount --bind")
    assert not (board.root / ACTIVE).exists()


def test_ours_is_stopped_first_if_it_was_already_running(board):
    (board.root / ACTIVE).touch()
    calls = board.interrupt_setup("activate", at="mount --bind")
    assert calls.index("systemctl stop robotd.service") < calls.index(START_THE_MAKERS)


def test_the_root_is_made_read_only_again(board):
    (board.root / "etc/systemd/system/ducktroupe.service").touch()
    calls = board.interrupt_setup("uninstall", at="mount -o remount,rw /")
    assert calls[-1] == "mount -o remount,ro /"
