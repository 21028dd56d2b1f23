"""Going back to a release that ignores the owner's settings, or the calibration, says so."""

import pytest

from protocols.release import CALIBRATION, OWNER_SETTINGS
from protocols.update import Exact
from tests.support.releases import script

LIMITS = """\ufeffformat_version = 1\r
safety.max_vx = 0.1\r
audio.volume = 50\r
[media.web]\r
turn_password = "s3cret"\r
"""


def install_reading(board, version, *reads, files=()):
    text = f'version = "{version}"\nreads = {list(reads)}\n'
    return board.install(version, {"version.toml": text, **dict(files)})


def store(board, name, text):
    (board.layout.state / name).parent.mkdir(exist_ok=True)
    (board.layout.state / name).write_text(text)


@pytest.mark.parametrize("target", ["rollback", "golden", "1.0.0", Exact(exact="1.0.0")])
def test_every_way_back_names_the_limits_and_the_calibration(board, target):
    store(board, OWNER_SETTINGS, LIMITS)
    store(board, CALIBRATION, '{"version": 1, "current": {"imu_roll": 0.02}}')
    assert install_reading(board, "1.1.0", OWNER_SETTINGS, CALIBRATION).warnings is None
    outcome = board.engine().switch(target) if isinstance(target, str) else board.apply(target)
    limits, calibration = outcome.warnings
    assert ": safety.max_vx, media.web.turn_password: copy" in limits
    assert "1.0.0 ignores the calibration" in calibration
    assert board.component.history.entries()[0].outcome.reason == f"{limits}; {calibration}"
    assert "s3cret" not in limits


@pytest.mark.parametrize(
    ("text", "lost"),
    [("audio.volume = 50", "its settings are lost"), ("[safety", "any limits in it are lost")],
)
def test_a_file_with_no_readable_limit_is_still_named(board, text, lost):
    store(board, OWNER_SETTINGS, text)
    install_reading(board, "1.1.0", OWNER_SETTINGS)
    (warning,) = board.engine().switch("rollback").warnings
    assert lost in warning


def test_there_is_no_warning_if_nothing_is_lost(board):
    store(board, OWNER_SETTINGS, LIMITS)
    for version in ("1.1.0", "1.2.0"):
        install_reading(board, version, OWNER_SETTINGS, CALIBRATION)
    assert board.engine().switch("rollback").warnings is None
    store(board, OWNER_SETTINGS, "format_version = 1")
    store(board, CALIBRATION, '{"version": 1, "current": {}, "previous": {"imu_roll": 0.02}}')
    assert board.engine().switch("golden").warnings is None


def test_an_automatic_rollback_to_such_a_release_warns_too(board):
    store(board, OWNER_SETTINGS, LIMITS)
    failing = {"hooks/postinstall": script("exit 3")}
    outcome = install_reading(board, "1.1.0", OWNER_SETTINGS, files=failing)
    assert (outcome.reverted_to, "safety.max_vx" in outcome.reason) == ("1.0.0", True)
