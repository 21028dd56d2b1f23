"""The committed policies are the ones that `ducksim.policies.make` generates."""

import numpy as np
import pytest

from actors.robot.policy import observation_layout
from actors.robot.policy.onnx_model import OnnxModel
from ducksim.policies import FOLDER, gait
from ducksim.policies.make import make

FILES = sorted(path.name for path in FOLDER.glob("*.onnx"))


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand-ins")
    make(folder)
    return folder


def test_the_committed_manifest_is_the_generated_one(fresh):
    assert sorted(path.name for path in fresh.glob("*.onnx")) == FILES
    assert (fresh / "manifest.json").read_text() == (FOLDER / "manifest.json").read_text()


@pytest.mark.parametrize("file", FILES)
def test_a_committed_file_behaves_as_the_generated_one(fresh, file):
    committed, made = OnnxModel(FOLDER / file), OnnxModel(fresh / file)
    random = np.random.default_rng(0)
    for obs in random.uniform(-1.5, 1.5, (600, observation_layout.OBS_LEN)).tolist():
        assert np.allclose(committed.act(obs), made.act(obs), atol=1e-5)


def test_the_gait_keeps_time_through_its_last_action_however_the_head_rolls():
    network = OnnxModel(FOLDER / "gait.onnx")
    random = np.random.default_rng(0)
    obs = np.zeros(observation_layout.OBS_LEN)
    obs[observation_layout.TWIST] = 0.1, 0, 0
    obs[observation_layout.LAST_ACTION] = random.uniform(-1, 1, observation_layout.ACTION_LEN)
    legs = []
    for roll in random.uniform(-0.5, 0.5, 40 * gait.CYCLE_TICKS):
        obs[observation_layout.HEAD.stop - 1] = roll
        action = network.act(obs)
        obs[observation_layout.LAST_ACTION] = action
        assert gait.SCALE * action[gait.CLOCK_ACTION] == pytest.approx(roll, abs=0.002)
        legs.append(action[gait.LEFT])
    cycles = np.reshape(legs, (40, gait.CYCLE_TICKS, -1))
    assert np.ptp(cycles[0], axis=0).max() > 0.5
    assert np.allclose(cycles, cycles[0], atol=1e-5)
