"""The gamepad's tables in robotd.toml, as padd and robotd each read them."""

import pytest

from actors.robot import settings as robotd
from protocols.file_parsing import DocumentError
from protocols.services import Layout
from transports.gamepad import settings as padd

UPSTREAM = """
[board]
[policy]
enabled = true
roulade_gain_ratio = 1.0
[audio]
greet = false
[pickup]
[theremin]
[duck_detector]
[head_imu]
[chorale]
[media]
[pad]
x = "roulade"
[pad_axes.drive.vyaw]
gain = 0.7
"""


def write_settings(root, text):
    layout = Layout(root)
    layout.config.mkdir(parents=True)
    (layout.config / "robotd.toml").write_text(text)
    return layout


def test_an_upstream_file_loads_and_its_unused_settings_are_logged(root, caplog):
    layout = write_settings(root, UPSTREAM)
    assert robotd.load(layout).policy.enabled
    assert caplog.messages[0].endswith("unsupported here: policy.roulade_gain_ratio, audio.greet")
    tables = padd.load(layout).tables
    assert (tables.pad.x, tables.pad_axes.drive.vyaw.gain) == ("roulade", 0.7)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pad_drive.vx_min = 0.2", "pad_drive.vx_min: Input should be less than or equal to 0"),
        ("pad_axes.deadzone = 2", "pad_axes.deadzone: Input should be less than 1"),
    ],
)
def test_a_mistake_in_the_pad_tables_stops_padd_but_not_robotd(root, text, message):
    layout = write_settings(root, text)
    assert robotd.load(layout).policy.enabled
    with pytest.raises(DocumentError, match=message):
        padd.load(layout)
