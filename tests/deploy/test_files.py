"""Checks of deploy/'s scripts, units and settings that need no booted machine."""

import pkgutil
import re
import subprocess
from pathlib import Path

import pytest

from protocols.services import SERVICES, Layout
from tests.support.waiting import require_program

DEPLOY = Path(__file__).parents[2] / "deploy"


def test_every_script_passes_shellcheck():
    files = [path for path in DEPLOY.rglob("*") if path.is_file()]
    scripts = [path for path in files if path.read_bytes().startswith(b"#!/bin/sh")]
    assert DEPLOY / "install.sh" in scripts
    command = [require_program("shellcheck"), "--external-sources", "--check-sourced", *scripts]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("name", SERVICES)
def test_every_service_has_a_unit_with_a_watchdog_and_time_to_stop(name):
    text = "".join((DEPLOY / "units" / f).read_text() for f in ("defaults.conf", f"{name}.service"))
    unit = dict(re.findall(r"^(\w+)=(.*)$", text.replace("%N", name), re.MULTILINE))
    service = SERVICES[name]
    assert int(unit["TimeoutStopSec"]) > service.stop_s * len(service.workers)
    assert int(unit["WatchdogSec"]) > service.ping_s * service.max_missed_pings
    # Only systemd notices a hung main process. It must then kill the workers too, and restart.
    assert (unit["Type"], unit["KillMode"], unit["Restart"]) == ("notify", "mixed", "always")


@pytest.mark.parametrize("name", ["robotd", "configd", "updaterd"])
def test_the_installers_settings_allow_the_admins_and_keep_the_default_users(name, tmp_path):
    load = pkgutil.resolve_name(SERVICES[name].settings)
    layout = Layout(tmp_path)
    default = load(layout).access
    layout.config.parent.mkdir()
    layout.config.symlink_to(DEPLOY / "config")
    assert load(layout).access.allow_groups == ("robot-admin",)
    assert set(load(layout).access.allow_users) == set(default.allow_users)
