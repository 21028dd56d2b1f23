"""Lays out a container as the maker ships a robot: on Armbian, or as the read-only image.

The paths, units and accounts are the maker's. The daemons are scripts that only sleep.
"""

import hashlib
import os
import shutil
import stat
from pathlib import Path

from tests.rigs.robot import BASE, ROBOTD_SETTINGS
from tests.support.waiting import require_program

DAEMONS = (
    *("robotd", "updaterd", "configd", "btd", "padd", "mediad", "tofd"),
    *("nfcd", "netpadd", "autod", "mapd", "duck-gateway"),
)
KEY = "RWQf6LRCGA9i53mlYecO4IzT51TGPpvWucNSCh1CBM0QTaLn73Y7GFO3"
OVERLAYS = "/boot/dtb/rockchip/overlay"
_SOFTWARE = f"""
groupadd --system robot; usermod --append --groups robot owner
for user in btd padd mediad tofd nfcd netpadd autod mapd; do useradd --system -U $user; done
release={BASE}/releases/0.23.0
mkdir -p $release/bin /etc/robot/trusted_keys /var/lib/robot/config /var/lib/robot/updater
ln -s releases/0.23.0 {BASE}/current; ln -s releases/0.23.0 {BASE}/golden
script() {{ printf '#!/bin/sh\\n%s\\n' "$2" > $1; chmod +x $1; }}
for name in {" ".join(DAEMONS)}; do
    script $release/bin/$name 'exec sleep 99999'
    printf '[Service]\\nExecStart={BASE}/current/bin/%s\\n' $name > $units/$name.service
    printf '[Install]\\nWantedBy=multi-user.target\\n' >> $units/$name.service
    systemctl enable --quiet --now $name
done
script $release/bin/robotctl 'echo the original robotctl'
ln -s {BASE}/current/bin/robotctl $commands/robotctl
script /usr/local/sbin/robot-rescue 'echo the original rescue'
script /usr/local/sbin/robot-boot-check 'echo the original boot check'
printf '[Service]\\nExecStart=/usr/local/sbin/robot-boot-check\\n' > $units/robot-boot-check.service
printf '[Timer]\\nOnActiveSec=1h\\n[Install]\\nWantedBy=timers.target\\n' \
    > $units/robot-boot-check.timer
systemctl enable --quiet --now robot-boot-check.timer
mkdir -p /etc/systemd/journald.conf.d; echo '[Journal]' > /etc/systemd/journald.conf.d/10-robot.conf
printf 'untrusted comment: theirs\\n{KEY}\\n' > /etc/robot/trusted_keys/release-1.pub
printf '[component.daemon.source]\\ntype = "github_releases"\\nrepo = "maker/duck"\\n' \
    > /etc/robot/updater.toml
printf '[bus]\\nport = "/dev/ttyS2"\\n%s' '{ROBOTD_SETTINGS}' > /etc/robot/robotd.toml
echo '{{"name": "theirs"}}' > /var/lib/robot/config/config.json
echo '{{"daemon": "0.23.0"}}' > /var/lib/robot/updater/pins.json
printf '[audio]\\nvolume = 50\\n' > /var/lib/robot/robotd.toml
"""
_ARMBIAN = f"""
mkdir -p {OVERLAYS} /etc/systemd/system/robotd.service.d
cd {OVERLAYS}; touch rk3568-uart2-m0.dtbo rk3568-i2c3-pihat.dtbo radxa-zero3-rpi-camera-v2.dtbo
printf 'overlay_prefix=rk35xx\\noverlays=mine' >> /boot/armbianEnv.txt
printf '[Service]\\nEnvironment=DUCK_LOG=their_syntax\\n' > $units/robotd.service.d/log.conf
systemctl daemon-reload; chgrp robot /var/lib/robot; chmod 751 /var/lib/robot
"""
# This does what the image's own units do at boot. The data partition is the container's /data.
_MOUNTS = """[Unit]
DefaultDependencies=no
Before=local-fs.target systemd-journald.service systemd-tmpfiles-setup.service
After=systemd-remount-fs.service
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=sh -ec 'mkdir /run/lib /run/lib-work; \\
    mount -t overlay -o lowerdir=/var/lib,upperdir=/run/lib,workdir=/run/lib-work none /var/lib; \\
    mount --bind /data /var/lib/robot; \\
    for folder in /var/log /var/tmp; do mount -t tmpfs none $$folder; done; \\
    mount -o remount,ro /'
[Install]
WantedBy=sysinit.target
"""
# Where the image has no such program, or may have only BusyBox's.
_ABSENT = ("minisign", "zstd", "python3", "python3.11", "python3.13", "systemd-sysusers", "install")
_KEPT_BESIDE_BUSYBOX = ("setpriv", "mount", "umount", "ps", "nsenter", "reboot", "poweroff", "init")
_IMAGE = f"""
cp -a /var/lib/robot/. /data; systemctl enable --quiet rig-mounts.service
systemctl mask --quiet polkit.service systemd-sysusers.service
cd /usr/bin; rm -f {" ".join(_ABSENT)} /boot/armbianEnv.txt
for applet in $(busybox --list); do
    case " {" ".join(_KEPT_BESIDE_BUSYBOX)} " in *" $applet "*) continue ;; esac
    [ ! -e $applet ] || busybox ln -sf busybox $applet
done
"""


def as_armbian(board):
    folders = "units=/etc/systemd/system commands=/usr/local/bin"
    board.run(f"{folders}\n{_SOFTWARE}{_ARMBIAN}")


def as_read_only_image(board):
    """It has no Python, minisign, zstd or polkit, and BusyBox in place of the usual commands."""
    shutil.copy(require_program("busybox"), board.path("/usr/bin/busybox"))
    board.path("/etc/systemd/system/rig-mounts.service").write_text(_MOUNTS)
    board.run(f"units=/usr/lib/systemd/system commands=/usr/bin\n{_SOFTWARE}{_IMAGE}")
    board.reboot()
    board.run("systemctl start multi-user.target")
    assert "Read-only" in board.attempt("touch /etc/written").stderr


def set_device_tree(board, compatible):
    board.run(f"""
        mount -o remount,rw,bind /sys; mkdir -p /sys/firmware/devicetree/base
        printf '{compatible}\\0rockchip,rk3566\\0' > /sys/firmware/devicetree/base/compatible
    """)


def running(board):
    """Those of the maker's units that are running the maker's programs."""
    timer = "robot-boot-check.timer"
    names = {timer} if board.unit(timer, "ActiveState") == "active" else set()
    pids = board.unit(" ".join(DAEMONS), "MainPID").split()
    for name, pid in zip(DAEMONS, pids, strict=True):
        if board.attempt(f"cat /proc/{pid}/cmdline").stdout == "sleep\x0099999\x00":
            names.add(name)
    return names


def snapshot(board, folders=("/boot", "/etc", "/home", "/opt", "/usr", "/var/lib/robot")):
    """Each path's mode, owner and contents. For speed, a packaged file's are its size and time."""
    root = str(board.path("/"))
    found = {}
    for top in folders:
        for folder, subfolders, files in os.walk(f"{root}{top}"):
            for path in (Path(folder), *(Path(folder, name) for name in (*subfolders, *files))):
                inside = str(path).removeprefix(root)
                found[inside] = _describe(path, is_packaged=top == "/usr" and "local" not in inside)
    return found


def _describe(path, is_packaged):
    status = path.lstat()
    contents = None
    if stat.S_ISLNK(status.st_mode):
        contents = str(path.readlink())
    elif stat.S_ISREG(status.st_mode) and is_packaged:
        contents = (status.st_size, status.st_mtime_ns)
    elif stat.S_ISREG(status.st_mode):
        contents = hashlib.sha256(path.read_bytes()).hexdigest()
    return stat.filemode(status.st_mode), status.st_uid, status.st_gid, contents


def changes(before, after):
    return sorted(
        path for path in before.keys() | after.keys() if before.get(path) != after.get(path)
    )
