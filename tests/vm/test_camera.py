"""Multi-planar capture, on a real kernel's vivid driver, which is found with the real media-ctl."""

import json

import pytest

pytestmark = [pytest.mark.vm, pytest.mark.timeout(3600)]

LUMA_OF_75_PERCENT_BARS = [180, 162, 131, 112, 84, 65, 35, 16]


def test_colour_bars_are_captured_and_a_control_changes_them(guest):
    guest.sh("modprobe vivid multiplanar=2 node_types=1; udevadm settle")
    python = "/opt/robot/daemon/current/bin/robot-python"
    seen = json.loads(guest.sh(f"runuser -u mediad -g robot -G video -- {python} /rig/capture.py"))
    usual, darker = seen["bars"]
    assert usual == pytest.approx(LUMA_OF_75_PERCENT_BARS, abs=3)
    assert darker[0] < usual[0] - 30
    # The clock is the monotonic one. vivid stamps a frame with its end, which can lie ahead.
    assert seen["ages_s"] == pytest.approx([0, 0], abs=60)
    assert "not 648x368 UYVY" in seen["refusal"]
