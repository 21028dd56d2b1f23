"""The updater's use of systemctl, with shell scripts in place of systemctl and journalctl."""

import re
from pathlib import Path

import pytest

from protocols.services import Layout
from tests.support.daemon import PROJECT, Daemon
from tests.support.releases import script
from updater import subprocesses
from updater.injected_dependencies import UnitError, UnitSettingsError
from updater.systemd import RESTART_TIMEOUT_S, Systemd

UNITS = PROJECT / "deploy/units"
SYSTEMCTL = """
case "$*" in
restart*) echo "Job for tofd.service failed"; exit 1 ;;
*ExecMainStatus*) echo {status} ;;
esac"""


@pytest.mark.parametrize("unit", sorted(UNITS.glob("*.service")), ids=lambda path: path.name)
def test_the_updater_waits_for_a_restart_longer_than_systemd_does(unit):
    text = (UNITS / "defaults.conf").read_text() + unit.read_text()
    timeouts = dict(re.findall(r"^Timeout(Start|Stop)Sec=(\d+)$", text, re.MULTILINE))
    assert int(timeouts["Stop"]) + int(timeouts["Start"]) < RESTART_TIMEOUT_S


def restart_error(root, monkeypatch, status, journal):
    programs = {"systemctl": SYSTEMCTL.format(status=status), "journalctl": f"/bin/cat {root}/log"}
    for name, body in programs.items():
        (root / name).write_text(script(body))
        (root / name).chmod(0o755)
    (root / "log").write_text(journal)
    monkeypatch.setattr(subprocesses, "PATH", str(root))
    with pytest.raises(UnitError) as caught:
        Systemd(Layout(Path("/"))).restart("tofd.service")
    return caught.value


def test_a_daemon_that_refuses_its_settings_is_quoted(root, monkeypatch):
    (root / "etc/robot").mkdir(parents=True)
    (root / "etc/robot/tofd.toml").write_text("rnage = 1\n")
    tofd = Daemon("tofd", root)
    status = tofd.process.wait()
    journal = f"cannot start: an earlier cause\n{tofd.log}"
    tofd.close()
    error = restart_error(root, monkeypatch, status, journal)
    assert isinstance(error, UnitSettingsError)
    assert re.fullmatch(r"it refuses its settings: \S+tofd.toml: unknown key 'rnage'.*", str(error))


def test_any_other_failure_is_reported_in_systemctls_words(root, monkeypatch):
    error = restart_error(root, monkeypatch, 1, "")
    assert (type(error), str(error)) == (UnitError, "Job for tofd.service failed")


def test_no_unit_that_restarts_with_a_service_has_a_start_limit():
    units = (Path(__file__).parents[2] / "deploy/etc/systemd/system").iterdir()
    parts = [text for unit in units if "\nPartOf=" in (text := unit.read_text())]
    assert parts
    assert all("\nStartLimitIntervalSec=0\n" in text for text in parts)
