"""Loading policy files and manifests, and the reasons given for those that are refused."""

import json
import os
import shutil
import subprocess
import sys
from math import inf

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from actors.body.joints import SIMULATED_IMU_MODEL
from actors.robot.policy.registry import PolicyRegistry
from actors.robot.policy.runner import PolicyRunner
from ducksim.policies import FOLDER as SIMULATOR_POLICIES
from protocols.policy_manifest import PolicyEntry
from protocols.policy_slots import SLOTS
from protocols.robot_settings import PolicySettings
from protocols.services import Layout
from tests.support import onnx_files
from tests.support.onnx_files import OFFICIAL_SET

REAL_IMU = 1


@pytest.fixture
def layout(tmp_path):
    return Layout(tmp_path)


def load(layout, **keys):
    return PolicyRegistry(PolicySettings(**keys), layout)


def slot(registry, name):
    return next(each for each in registry.slots if each.slot == name)


def errors(registry):
    return registry.gait_error, registry.fallbacks, registry.why_no_gait


def test_a_set_laid_out_as_upstream_does_fills_the_slots(layout):
    onnx_files.install(layout.policies, network=onnx_files.mlp)
    registry = load(layout)
    assert errors(registry) == (None, (), None)
    assert registry.skills == ("sit_toggle", "ground_pick", "kick_left", "kick_right", "roulade")
    assert registry.files["walk"] == "velstand.onnx"
    assert slot(registry, "stand").path is None
    assert registry.has_mode("roller")
    assert not registry.has_mode("roulade")
    walk = registry.envelopes["walk"]
    assert walk.twist[0] == (-0.4, 0.4)
    assert (walk.dead_band.starts_at, walk.dead_band.stops_below) == (0.25, 0.12)
    assert registry.envelopes["roller"].twist == ((-0.5, 0.6), (0, 0), (-0.3, 0.3))
    assert registry.imu_mismatch(REAL_IMU) is None


@pytest.mark.parametrize("batch", [1, "batch"])
@pytest.mark.parametrize("network", [onnx_files.mlp, onnx_files.lstm])
def test_either_model_api_loads_without_a_manifest(layout, network, batch):
    network(layout.policies / "velstand.onnx", batch=batch)
    registry = load(layout)
    assert errors(registry) == (None, (), None)
    assert registry.skills == ()


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda p: onnx_files.mlp(p, (51, 14)), "obs has shape [1, 51], but must be [1, 61]"),
        (lambda p: onnx_files.mlp(p, (61, 15)), "has shape [1, 15], but must be [1, 14]"),
        (lambda p: onnx_files.mlp(p, (61, 14), batch=8), "[8, 61], but must be [1, 61]"),
        (lambda p: onnx_files.mlp(p, (61, 14), obs="input"), "maps input to"),
        (lambda p: onnx_files.mlp(p, (61, 14), dtype=np.float64), "must be float32"),
        (lambda p: onnx_files.lstm(p, batch=2), "[2, 61], but must be [1, 61]"),
        (lambda p: onnx_files.probe(p, offset=inf), "not finite"),
        (lambda p: p.write_bytes(b""), "not a usable ONNX model"),
        (lambda p: p.write_text("version lfs-pointer\noid sha256:00\n"), "not a usable ONNX"),
        (lambda p: os.truncate(onnx_files.probe(p), 2**27), "larger than"),
        (lambda p: p.symlink_to("gone"), "No such file"),
        (lambda p: p.mkdir(), "not a file"),
        (os.mkfifo, "not a file"),
    ],
)
def test_a_gait_that_breaks_the_contract_is_refused_by_name(layout, write, cause):
    layout.policies.mkdir(parents=True)
    write(layout.policies / "velstand.onnx")
    registry = load(layout)
    assert str(layout.policies / "velstand.onnx") in registry.gait_error
    assert cause in registry.gait_error
    assert cause in slot(registry, "walk").error
    assert not registry.has_mode("walk")


@pytest.mark.parametrize(
    ("claim", "cause"),
    [
        ({"model_api": 3}, "needs model API 3, but this robotd serves 2"),
        ({"obs_len": 51}, "obs_len 51, not 61"),
        ({"action_len": 10}, "action_len 10, not 14"),
        ({"robot": {"model": "goose"}}, "robot.model 'goose', not 'microduck'"),
        ({"obs_len": "many"}, "manifest.json: obs_len"),
        ({"envelope": {"vx": [0.1, 0.2]}}, "vx must be [lowest, highest]"),
        ({"envelope": {"vxx": [0, 0.2]}}, "the nearest valid one is 'envelope.vx'"),
    ],
)
def test_a_wrong_claim_in_the_manifest_is_refused(layout, claim, cause):
    onnx_files.install(layout.policies, OFFICIAL_SET | claim)
    assert cause in load(layout).gait_error


def test_a_manifest_saved_on_windows_reads_the_same(layout):
    onnx_files.install(layout.policies)
    clean = load(layout)
    text = json.dumps(OFFICIAL_SET, indent=2).replace("\n", "\r\n")
    (layout.policies / "manifest.json").write_bytes(text.encode("utf-8-sig"))
    assert load(layout).slots == clean.slots


def test_no_policies_at_all_is_not_a_load_error(layout):
    registry = load(layout)
    assert registry.gait_error is None
    assert str(layout.policies) in registry.why_no_gait


@pytest.mark.parametrize("keys", [{"enabled": False}, {"walk": "none"}])
def test_policies_can_be_switched_off(layout, keys):
    onnx_files.install(layout.policies)
    registry = load(layout, **keys)
    assert registry.gait_error is None
    assert "switched off" in registry.why_no_gait
    assert not registry.has_mode("walk")


def test_a_set_without_the_wanted_gait_is_a_load_error(layout):
    onnx_files.probe(layout.policies / "velstand.onnx")
    assert "has no roller.onnx" in load(layout, mode="roller").gait_error


def test_an_override_needs_no_set(layout):
    mine = onnx_files.lstm(layout.root / "mine/policy.onnx")
    registry = load(layout, walk=str(mine))
    assert errors(registry) == (None, (), None)
    assert (slot(registry, "walk").origin, slot(registry, "walk").overridden) == ("local", True)


@pytest.mark.parametrize("override", ["missing.onnx", "nul\0/x.onnx", "x" * 5000, ""])
def test_a_bad_override_falls_back_to_stock_and_says_so(layout, override):
    onnx_files.install(layout.policies)
    registry = load(layout, walk=override)
    assert registry.gait_error is None
    assert registry.files["walk"] == "velstand.onnx"
    (fallback,) = registry.fallbacks
    assert "using velstand.onnx instead" in fallback


def test_a_policy_in_a_slot_that_would_feed_it_wrongly_is_refused(layout):
    onnx_files.install(layout.policies)
    (fallback,) = load(layout, kick_left="alpha_ground_pick.onnx").fallbacks
    assert "command.encoding 'phase', not 'constant'" in fallback


@pytest.mark.parametrize("mode", ["walk", "roller"])
def test_a_broken_file_that_does_not_drive_costs_only_its_own_slot(layout, mode):
    onnx_files.install(layout.policies)
    other = {"walk": "roller.onnx", "roller": "velstand.onnx"}[mode]
    for file in (other, "roulade.onnx"):
        (layout.policies / file).unlink()
    registry = load(layout, mode=mode)
    assert registry.gait_error is None
    assert "roulade" not in registry.skills
    assert other in registry.fallbacks[0]
    assert "roulade.onnx: No such file" in registry.fallbacks[1]


def test_extra_episodic_entries_become_skills_or_the_log_says_why_not(layout, caplog):
    one_shot = {"kind": "episodic", "duration_s": 1}
    extra = [
        one_shot | {"file": "bow.onnx"},
        one_shot | {"file": "b.onnx", "name": "wave"},
        one_shot | {"file": "c.onnx", "name": "walk"},
        one_shot | {"file": "../outside.onnx"},
        one_shot | {"file": "d.onnx", "command": {"encoding": "from the future"}},
        one_shot | {"file": "e.onnx", "kind": "episodc"},
        {"file": "f.onnx", "kind": "episodic"},
        {"file": "flamingo.onnx", "kind": "perpetual"},
    ]
    onnx_files.install(layout.policies, {"policies": [{"file": "velstand.onnx"}, *extra]})
    registry = load(layout)
    assert registry.skills == ("bow", "wave")
    causes = {"c": "is taken", "d": "from the future", "e": "episodc", "f": "no duration_s"}
    for line, (file, cause) in zip(caplog.messages, causes.items(), strict=True):
        assert f"/{file}.onnx" in line
        assert cause in line
    assert registry.files["walk"] == "velstand.onnx"


def test_the_envelope_is_what_the_manifest_allows_in_each_mode(layout):
    gaits = [
        {"file": "velstand.onnx", "envelope": {"vx": [-0.1, 0.3], "head_slew": 2}},
        {"file": "roller.onnx", "envelope": {"vx": [-0.2, 0.2], "poses": False}},
    ]
    onnx_files.install(layout.policies, {"policies": gaits})
    walk, roller = load(layout).envelopes.values()
    assert (walk.twist[:2], walk.head_slew, walk.poses) == (((-0.1, 0.3), (-0.3, 0.3)), 2, True)
    assert (roller.twist[0], roller.head_slew, roller.poses) == ((-0.2, 0.2), inf, False)


def test_the_simulator_s_policies_run_only_on_its_bus(layout):
    registry = load(layout, folder=str(SIMULATOR_POLICIES))
    assert errors(registry) == (None, (), None)
    assert registry.imu_mismatch(SIMULATED_IMU_MODEL) is None
    assert "for the simulator only" in registry.imu_mismatch(REAL_IMU)
    assert "for the simulator only" in registry.imu_mismatch(None)


@pytest.mark.parametrize("file", sorted(path.name for path in SIMULATOR_POLICIES.glob("*.onnx")))
def test_a_stand_in_copied_away_from_its_manifest_is_still_refused(layout, file):
    onnx_files.install(layout.policies)
    shutil.copy(SIMULATOR_POLICIES / file, layout.root / "mine.onnx")
    registry = load(layout, kick_left=str(layout.root / "mine.onnx"))
    assert "mine.onnx is a stand-in" in registry.imu_mismatch(REAL_IMU)


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)
feeds = st.dictionaries(st.sampled_from(["encoding", "idle", "period_s", "end_phase"]), scalars)
members = st.sampled_from([name for name in PolicyEntry.model_fields if name != "file"])


@pytest.mark.slow
@settings(max_examples=60)
@given(index=st.integers(0, 8), claims=st.dictionaries(members, scalars | feeds, max_size=2))
def test_no_manifest_makes_loading_raise(tmp_path_factory, index, claims):
    layout = Layout(tmp_path_factory.mktemp("set"))
    entries = list(OFFICIAL_SET["policies"])
    entries[index] = entries[index] | claims
    onnx_files.install(layout.policies, {"policies": entries})
    registry = load(layout)
    PolicyRunner(registry, 50)
    assert registry.has_mode("walk") != bool(registry.gait_error)


def test_loading_leaves_no_telemetry_behind(tmp_path):
    script = (
        "from actors.robot.policy.onnx_model import OnnxModel\n"
        "from ducksim.policies import FOLDER\n"
        "OnnxModel(FOLDER / 'gait.onnx')"
    )
    env = {"HOME": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", script], env=env, check=True)
    assert list(tmp_path.iterdir()) == []


def test_each_manifest_entry_that_is_not_loaded_is_listed_with_the_reason(layout):
    shutil.copytree(SIMULATOR_POLICIES, layout.policies)
    path = layout.policies / "manifest.json"
    manifest = json.loads(path.read_text())
    assert load(layout).not_loaded == ()
    manifest["policies"] += [
        {"file": "wave.onnx", "kind": "episodic"},
        {"file": "trot.onnx", "kind": "perpetual"},
        {"file": "gone.onnx", "kind": "episodic", "duration_s": 1},
        {"file": "../outside.onnx", "kind": "episodic", "duration_s": 1},
    ]
    path.write_text(json.dumps(manifest))
    reasons = {each.file: each.reason for each in load(layout, kick_left="none").not_loaded}
    assert "no duration_s" in reasons["wave.onnx"]
    assert "'perpetual'" in reasons["trot.onnx"]
    assert "gone.onnx" in reasons["gone.onnx"]
    assert "own folder" in reasons["../outside.onnx"]
    assert "the kick_left slot holds nothing instead" in reasons.values()


def test_every_slot_has_a_key_in_the_settings():
    assert SLOTS.keys() <= PolicySettings.model_fields.keys()
