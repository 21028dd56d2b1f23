"""Builds the QEMU guest's disk: Debian, with this checkout and its systemd units installed."""

import hashlib
import platform
import shutil
import subprocess
from pathlib import Path

from tests.rigs.tree import PYTHON, cache_folder, root_tree
from tests.support.daemon import PROJECT
from updater.release import code_layer, dependency_layer, runtime_layer
from updater.release.build_spec import LOCK_FILE, BuildSpec

PACKAGES = (
    *("bluez", "bluez-test-tools", "dnsmasq-base", "hostapd", "iproute2", "iw", "kmod"),
    *("linux-image-amd64", "network-manager", "tiny-initramfs", "udev", "wpasupplicant"),
    "v4l-utils",
)
ROBOT_ADAPTER = "hci2"
ROBOTD_ADDRESS = "10.0.2.100:1"
"""Where the guest reaches the host's robotd, on QEMU's isolated virtual network."""

_MASKED = (
    *("NetworkManager-wait-online", "apt-daily.timer", "apt-daily-upgrade.timer", "getty@tty1"),
    *("hostapd", "serial-getty@ttyS0", "e2scrub_reap"),
)
_FILES = {
    "etc/bluetooth/main.conf": "[General]\nControllerMode=le\nReverseServiceDiscovery=false\n",
    "etc/NetworkManager/conf.d/vm.conf": "[keyfile]\nunmanaged-devices=except:interface-name:wlan0",
    "etc/robot/btd.toml": f'radio.adapter = "{ROBOT_ADAPTER}"\n',
    "etc/systemd/system/agent.service": (
        "[Service]\nExecStart=python3 /rig/agent.py\nRestart=always\nRestartSec=2\n"
    ),
    "etc/systemd/system/host-robotd.socket": "[Socket]\nListenStream=/run/robotd.sock\n",
    "etc/systemd/system/host-robotd.service": (
        "[Service]\nExecStartPre=ip link set eth0 up\n"
        "ExecStartPre=ip address replace 10.0.2.15/24 dev eth0\n"
        f"ExecStart=/lib/systemd/systemd-socket-proxyd {ROBOTD_ADDRESS}\n"
    ),
}


def build(folder):
    """Write `vmlinuz`, `initrd` and `disk.img` into `folder`."""
    tree = folder / "tree"
    _run("cp", "--archive", root_tree(PACKAGES), tree)
    _install_release(tree)
    shutil.copytree(Path(__file__).with_name("inside"), tree / "rig")
    for name, text in _FILES.items():
        (tree / name).write_text(text)
    with (tree / "etc/robot/configd.toml").open("a") as settings:
        settings.write(f'\n[bluetooth]\nadapter = "{ROBOT_ADAPTER}"\n')
    _run("chroot", tree, "systemctl", "mask", *_MASKED)
    modules = "--include-modules=virtio_pci,virtio_blk,ext4,crc32c_generic"
    (kernel,) = (path.name for path in (tree / "lib/modules").iterdir())
    _run("chroot", tree, "mktirfs", "-o", "/initrd", "-m", "no", "-M", "no", modules, kernel)
    shutil.move(tree / "initrd", folder)
    shutil.copy(tree / "vmlinuz", folder)
    _run("mke2fs", "-q", "-t", "ext4", "-d", tree, folder / "disk.img", "2G")
    shutil.rmtree(tree)


def _install_release(tree):
    """Lay out the files that install.sh would. Running it under emulation would be too slow."""
    spec = BuildSpec(PROJECT, "0.1.0", platform.machine(), PYTHON)
    base = tree / "opt/robot/daemon"
    layer = base / "releases/0.1.0"
    code_layer.stage_code(spec, layer)
    shutil.copytree(_dependencies(spec), layer, dirs_exist_ok=True)
    (base / "current").symlink_to(layer.relative_to(base))
    for source, destination in {
        "setup/config": "etc/robot",
        "setup/etc": "etc",
        "setup/recovery": "usr/local/sbin",
        "systemd": "etc/systemd/system",
    }.items():
        shutil.copytree(layer / source, tree / destination, dirs_exist_ok=True)
    (tree / "usr/local/bin/robotctl").symlink_to("/opt/robot/daemon/current/bin/robotctl")
    _run("chroot", tree, "systemd-sysusers")


def _dependencies(spec):
    pins = b"".join((PROJECT / name).read_bytes() for name in (LOCK_FILE, "pyproject.toml"))
    layer = cache_folder() / f"wheels-and-python-{PYTHON}-{hashlib.sha256(pins).hexdigest()[:12]}"
    if not layer.exists():
        partial = layer.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        runtime_layer.stage_runtime(spec, partial)
        dependency_layer.stage_dependencies(spec, partial)
        partial.rename(layer)
    return layer


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, f"{command[0]} failed:\n{done.stderr}"
