"""`robotctl policy eval`, with few trials."""

import json
import math
from dataclasses import replace

import pytest
from PIL import Image
from typer.testing import CliRunner

from ducksim.evaluation import axes, trials
from ducksim.evaluation.report import DeadBandResult
from robotctl.cli import simulator_check
from robotctl.cli.command_tree import app
from robotctl.cli.exit_codes import CommandError
from tests.support import onnx_files


@pytest.fixture(autouse=True)
def known_dead_band(monkeypatch):
    """The search for it is slow, and has tests of its own."""
    band = DeadBandResult(volts=7.4, axis="vx", tried_up_to=0.4, starts_at=0.05, stops_below=0.03)
    monkeypatch.setattr(trials, "dead_band", lambda *_: band)


def invoke(*arguments):
    arguments = ["policy", "eval", "--jobs=1", *map(str, arguments)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


@pytest.mark.sweep
def test_a_seed_gives_the_same_results_on_any_number_of_cores(gait):
    flags = (gait, "--only=stillness", "--volts=7.4", "--json")
    report = json.loads(invoke("--jobs=2", *flags))
    assert [each["still"] for each in report["stillness"]] == [True, True]
    assert json.loads(invoke(*flags)) == report


@pytest.mark.sweep
def test_a_new_envelope_is_measured_beyond_the_old_one(gait, monkeypatch, tmp_path):
    few = {"vx": (0.1,), "head_yaw": (0.5,)}
    for group in (axes.TWIST, axes.HEAD, axes.POSE):
        for name, axis in group.items():
            monkeypatch.setitem(group, name, replace(axis, commands=few.get(name, ())))
    for name in ("SETTLE_S", "MEASURE_S", "RECOVER_S"):
        monkeypatch.setattr(trials, name, 1)
    monkeypatch.setattr(axes, "POSE", {})
    monkeypatch.setattr(axes, "SHOVE_TARGETS", {0.4: 0.95})
    path = gait.with_name("manifest.json")
    manifest = json.loads(path.read_text())
    entry = next(each for each in manifest["policies"] if each["file"] == gait.name)
    entry["envelope"] = {"vx": [0, 0.02], "head_slew": 1}
    path.write_text(json.dumps(manifest))

    assert "robotd clipped it to 0.02" in invoke(gait, "--only=speeds", "--volts=7.4")
    flags = ("--volts=7.4", "--minutes=0.05", "--shoves=1", "--plot", tmp_path / "plot.png")
    text = invoke(gait, "--write-envelope", *flags)
    assert "clipped" not in text
    assert "starts at +0.05 m/s" in text
    assert "falls in 0.05 min of random commands: 0" in text
    written = json.loads(path.read_text())["policies"][manifest["policies"].index(entry)]
    assert written["envelope"]["vx"] == [0, 0.1]
    assert written["envelope"]["head_yaw"] == [0, 0.5]
    assert written["envelope"]["head_slew"] == 1
    assert Image.open(tmp_path / "plot.png").width > 1000


def skill(path):
    onnx_files.probe(path)
    path.with_name("manifest.json").write_text('{"kind": "episodic"}')


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda _: None, "No such file"),
        (lambda path: path.write_text("text"), "not a usable ONNX model"),
        (lambda path: onnx_files.mlp(path, (48, 14)), r"must be \[1, 61\]"),
        (lambda path: onnx_files.probe(path, offset=math.nan), "not finite"),
        (lambda path: onnx_files.probe(path, offset=2), r"cannot stand with no command \(fell\)"),
        (skill, "a skill, not a gait"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, make, message):
    make(tmp_path / "bad.onnx")
    with pytest.raises(CommandError, match=rf"bad\.onnx.*{message}"):
        invoke(tmp_path / "bad.onnx")


def test_a_robot_says_to_use_a_computer(gait, monkeypatch):
    monkeypatch.setattr(simulator_check, "find_spec", lambda _: None)
    with pytest.raises(CommandError, match="on a computer"):
        invoke(gait)
