"""Reads the systemd unit files of a release."""

import re
from pathlib import Path

from protocols.release import CURRENT

RESTARTED_LAST = {"btd.service", "updaterd.service"}
"""These restart only after the update ends: updaterd runs the update, and btd may have to relay
the result to a phone over BLE."""
UNIT_FOLDER = "/etc/systemd/system"
OVERRIDING_UNIT_FOLDER = "/run/systemd/system.control"
"""On the maker's image, our units and masks go here. They hide those of the same name above."""


def unit_name(name: str) -> str:
    return name if "." in name else f"{name}.service"


def services_in(release: Path) -> set[str]:
    """The long-running services that the release enables."""
    return {
        path.name
        for path in release.glob("systemd/*.service")
        if "[Install]" in (text := path.read_text("utf-8", "replace"))
        and not re.search(r"^\s*Type\s*=\s*oneshot", text, re.MULTILINE)
    }


def programs_of(unit: Path, install_dir: str) -> list[str]:
    """The live release's programs that a unit starts, as paths relative to the release."""
    live = re.escape(f"{install_dir.rstrip('/')}/{CURRENT}/")
    pattern = rf"^\s*ExecStart(?:Pre|Post)?\s*=\s*[@+!:]*{live}([^\s%]+)(?:\s|$)"
    return re.findall(pattern, unit.read_text("utf-8", "replace"), re.MULTILINE)
