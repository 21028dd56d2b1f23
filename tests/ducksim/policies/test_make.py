"""The committed policies are the ones that `ducksim.policies.make` generates."""

from functools import partial

import numpy as np
import pytest

from actors.body.joints import SIMULATED_IMU_MODEL
from actors.robot.policy.observation_layout import OBS_LEN
from actors.robot.policy.onnx_model import OnnxModel
from ducksim.policies import FOLDER, OFFICIAL_SHAPED, gait, keyframe_network
from ducksim.policies.gait_weights import load_weights
from ducksim.policies.make import make
from ducksim.policies.mirror import MIRROR_JOINTS, MIRROR_OBS

SETS = (".", OFFICIAL_SHAPED.name)
FILES = [f"{each}/{path.name}" for each in SETS for path in sorted((FOLDER / each).glob("*.onnx"))]


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    folder = tmp_path_factory.mktemp("policies")
    make(folder)
    return folder


def observations(count):
    return np.random.default_rng(0).uniform(-1, 1, (count, OBS_LEN))


@pytest.mark.parametrize("name", SETS)
def test_the_committed_manifest_is_the_generated_one(fresh, name):
    committed, made = FOLDER / name, fresh / name
    assert {path.name for path in made.glob("*.onnx")} == {p.name for p in committed.glob("*.onnx")}
    assert (made / "manifest.json").read_text() == (committed / "manifest.json").read_text()


@pytest.mark.parametrize("file", FILES)
def test_a_committed_file_behaves_as_the_generated_one_and_is_for_the_simulator_only(fresh, file):
    committed, made = OnnxModel(FOLDER / file), OnnxModel(fresh / file)
    assert committed.imu_model == SIMULATED_IMU_MODEL
    for obs in observations(300).tolist():
        assert np.allclose(committed.act(obs), made.act(obs), atol=1e-5)


@pytest.mark.parametrize("file", ["gait.onnx", "get_up.onnx"])
def test_a_file_computes_what_its_numpy_code_does(file):
    weights = load_weights()
    step, state_len = {
        "gait.onnx": (partial(gait.step, weights), gait.STATE_LEN),
        "get_up.onnx": (
            keyframe_network.KeyframePolicy(keyframe_network.get_up, weights),
            keyframe_network.STATE_LEN,
        ),
    }[file]
    model = OnnxModel(FOLDER / file)
    state = np.zeros((1, state_len))
    for obs in observations(300):
        action, state = step(obs[None], state)
        assert model.act(obs) == pytest.approx(action[0], abs=2e-3)


def test_the_gait_is_its_own_mirror_image():
    step = partial(gait.step, load_weights())
    state = mirrored_state = np.zeros((1, gait.STATE_LEN))
    for obs in observations(50)[:, None]:
        action, state = step(obs, state)
        mirrored_action, mirrored_state = step(obs @ MIRROR_OBS, mirrored_state)
        assert mirrored_action == pytest.approx(action @ MIRROR_JOINTS, abs=1e-6)
