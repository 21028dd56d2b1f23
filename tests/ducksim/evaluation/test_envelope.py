import json

import pytest

from ducksim.evaluation import envelope
from ducksim.evaluation.gait_file import EvaluationError
from ducksim.evaluation.report import AxisResponse
from protocols.policy_manifest import PolicyManifest, SafeRange

SAFE = SafeRange(vx=(-0.1, 0.2))
WRITTEN = {"vx": [-0.1, 0.2], "poses": True}


@pytest.mark.parametrize(
    ("achieved", "furthest"),
    [
        pytest.param((0.1, 0.2, 0.3, 0.4), 0.4, id="follows"),
        pytest.param((0.1, 0.2, 0.2, 0.2), 0.2, id="saturates"),
        pytest.param((0.1, None, 0.3, 0.4), 0.1, id="falls"),
        pytest.param((0, 0, 0.12, 0.16), 0.4, id="slow, with a dead band"),
        pytest.param((0, 0, 0, 0), 0, id="ignores it"),
    ],
)
def test_a_range_ends_where_the_weakest_voltage_stops_following(achieved, furthest):
    responses = []
    for asked, weak in zip((0.1, 0.2, 0.3, 0.4), achieved, strict=True):
        responses.append(AxisResponse(volts=7.9, axis="vx", asked=asked, achieved=asked))
        responses.append(AxisResponse(volts=6.8, axis="vx", asked=asked, achieved=weak))
    derived = envelope.derive(responses, SafeRange(vy=(-1.0, 1.0), head_slew=2.0), 1.0)
    assert derived.vx == (0, furthest)
    assert (derived.vy, derived.head_slew, derived.poses) == ((0, 0), 2, False)


def test_writing_changes_only_this_gait_s_envelope(tmp_path):
    entries = [{"file": "other.onnx"}, {"file": "a.onnx", "eval": {"by": "Zoë"}}]
    before = {"envelope": {"vx": [0, 0.1]}, "unknown": [1, None], "policies": entries}
    path = tmp_path / "manifest.json"
    path.write_text(json.dumps(before))
    path.chmod(0o600)
    envelope.write(tmp_path / "a.onnx", SAFE)
    entries[1]["envelope"] = WRITTEN
    assert json.loads(path.read_text()) == before
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("text", [None, "{}", '{"file": "a.onnx"}', '{"policies": [{}]}'])
def test_robotd_reads_what_is_written_into_any_form_of_manifest(tmp_path, text):
    if text:
        (tmp_path / "manifest.json").write_text(text)
    path = envelope.write(tmp_path / "a.onnx", SAFE)
    assert PolicyManifest.model_validate_json(path.read_text()).entry("a.onnx").envelope == SAFE


def test_the_manifest_of_another_file_is_left_alone(tmp_path):
    (tmp_path / "manifest.json").write_text('{"file": "other.onnx"}')
    with pytest.raises(EvaluationError, match="describes only other"):
        envelope.write(tmp_path / "a.onnx", SAFE)
