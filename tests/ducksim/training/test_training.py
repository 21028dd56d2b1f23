"""`robotctl policy train`, and the arithmetic under it. Whole runs stay outside the tests."""

import json

import numpy as np
import pytest

from actors.robot.policy import observation_layout as layout
from ducksim.policies import gait
from ducksim.policies.gait_weights import load_weights
from ducksim.training import gait_trainer, keyframe_search, ppo, run, speed_calibration
from ducksim.training.checkpoint import Checkpoint, TrainingError
from ducksim.training.duck_batch import DuckBatch
from ducksim.training.keyframe_trials import MOVES
from ducksim.training.network import Network, random_weights
from ducksim.training.shove_curriculum import SIDES, ShoveCurriculum
from tests.support.command_line import robotctl
from tests.support.virtual_robot import VirtualRobot


@pytest.fixture
def few_ducks(monkeypatch):
    monkeypatch.setattr(gait_trainer, "DUCKS", 8)
    monkeypatch.setattr(speed_calibration, "DUCKS_PER_SPEED", 1)
    monkeypatch.setattr(run, "ROUNDS_PER_CHECKPOINT", 2)


@pytest.mark.sweep
def test_the_command_ends_in_a_gait_that_robotd_loads_for_the_simulator_only(root):
    done = robotctl(root, "policy", "train", root / "my gait", "--rounds", "2", "--seed", "5")
    assert "2/2" in done.stderr
    assert f"robotctl policy eval '{root}/my gait/gait.onnx'" in done.stderr
    manifest = json.loads((root / "my gait/manifest.json").read_text())
    assert manifest["training"]["command"].endswith("--seed 5 --rounds 2")
    duck = VirtualRobot(root, policy={"folder": str(root / "my gait")}).stand()
    assert duck.standing
    assert "for the simulator only" in duck.controller.registry.imu_mismatch(imu_model=1)


def test_an_interrupted_run_continues_from_its_checkpoint(root, few_ducks):
    first = run.open_run(root / "run", seed=3, rounds=4)
    rounds = run.train(root / "run", first, threads=1)
    next(rounds)
    next(rounds)
    rounds.close()
    with pytest.raises(TrainingError, match="--seed 3 --rounds 4"):
        run.open_run(root / "run", seed=4, rounds=None)
    second = run.open_run(root / "run", seed=None, rounds=None)
    assert (second.seed, second.rounds_done) == (3, 2)
    for saved, live in zip(second.actor + second.critic, first.actor + first.critic, strict=True):
        assert np.array_equal(saved, live)
    assert len(list(run.train(root / "run", second, threads=1))) == 2
    run.finish(root / "run", run.open_run(root / "run", seed=None, rounds=None), threads=1)
    with pytest.raises(TrainingError, match="already holds a policy"):
        run.open_run(root / "run", seed=3, rounds=4)


def test_a_run_keeps_its_flags_and_its_folder_from_the_start(root):
    (root / f".{run.CHECKPOINT_NAME}.new").write_bytes(b"left by a kill during a save")
    run.open_run(root, seed=7, rounds=3)
    again = run.open_run(root, seed=None, rounds=None)
    assert (again.seed, again.rounds) == (7, 3)
    with run.locked(root):
        assert "another run" in robotctl(root, "policy", "train", root, status=1).stderr


def test_a_checkpoint_with_other_layers_or_broken_weights_is_refused(root, few_ducks):
    path = root / run.CHECKPOINT_NAME
    weights = random_weights((2, 3, 1), np.random.default_rng(0))
    Checkpoint(0, rounds=4, rounds_done=2, actor=weights, critic=weights).save(path)
    with pytest.raises(TrainingError, match="other sizes"):
        next(run.train(root, Checkpoint.load(path), threads=1))
    Checkpoint(0, rounds=4, rounds_done=2, actor=weights).save(path)
    with pytest.raises(TrainingError, match="weights are missing"):
        Checkpoint.load(path)
    weights[0][0, 0] = np.nan
    with pytest.raises(TrainingError, match="diverged"):
        Checkpoint(0, rounds=4, actor=weights).save(path)


def test_a_correction_acts_on_the_commanded_vx_and_on_no_other_input():
    def network_inputs(vx):
        obs = np.zeros((1, layout.OBS_LEN))
        obs[0, layout.TWIST.start] = vx
        return gait.leg_inputs(obs, np.zeros((1, gait.STATE_LEN))).network

    inputs = network_inputs(0.2)
    corrected = speed_calibration.corrected(load_weights(), offset=-0.05, added_gain=0.5)
    outputs = gait.run_network(corrected, inputs)
    inputs[:, gait.VX_INPUT] = network_inputs(0.25)[:, gait.VX_INPUT]
    assert outputs == pytest.approx(gait.run_network(load_weights(), inputs), abs=1e-5)


def test_calibration_removes_most_of_a_gait_s_drift(monkeypatch):
    monkeypatch.setattr(speed_calibration, "DUCKS_PER_SPEED", 2)
    monkeypatch.setattr(speed_calibration, "MEASURE_S", 2)
    drifting = speed_calibration.corrected(load_weights(), offset=0.03, added_gain=0)
    before, after = (
        np.linalg.norm(speed_calibration.relative_errors(weights, seed=2, threads=1))
        for weights in (drifting, speed_calibration.calibrate(drifting, seed=1, threads=1))
    )
    assert after < 0.6 * before


def test_a_seed_gives_the_same_weights_on_any_number_of_threads(root, few_ducks):
    runs = [Checkpoint(seed, rounds=2) for seed in (1, 1, 2)]
    for threads, each in enumerate(runs, 1):
        list(run.train(root, each, threads))
    assert np.array_equal(runs[0].actor[0], runs[1].actor[0])
    assert not np.array_equal(runs[0].actor[0], runs[2].actor[0])


@pytest.mark.parametrize("name", ["notes.txt", run.CHECKPOINT_NAME])
@pytest.mark.parametrize("content", [b"", b"hello", b"PK\x03\x04cut short"])
def test_a_folder_with_other_files_is_refused_and_left_alone(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(TrainingError, match=r"not empty|not a usable checkpoint"):
        run.open_run(tmp_path, seed=None, rounds=None)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [content]


def test_the_network_learns_a_curve_and_the_gait_runs_the_same_arithmetic():
    random = np.random.default_rng(0)
    network = Network(random_weights((2, 16, 16, 1), random))
    inputs = random.uniform(-2, 2, (256, 2)).astype(np.float32)
    targets = np.sin(inputs[:, :1]) * inputs[:, 1:]
    for _ in range(400):
        network.learn((network(inputs) - targets) / len(inputs), rate=5e-3)
    assert np.abs(network(inputs) - targets).mean() < 0.03
    assert gait.run_network(network.weights, inputs) == pytest.approx(network(inputs))


def test_ppo_moves_the_actor_towards_the_actions_that_paid():
    random = np.random.default_rng(0)
    actor = Network(random_weights((1, 8, 1), random))
    inputs = np.ones((512, 2, 1), np.float32)
    for seed in range(30):
        means = actor(inputs.reshape(-1, 1)).reshape(512, 2)
        actions = means + 0.2 * random.standard_normal(means.shape, np.float32)
        paid = -np.abs(actions - 0.5).sum(axis=1)
        ppo.train_actor(
            actor, ppo.Experience(inputs, inputs, means, actions, paid, paid, 0.2), 5e-3, seed
        )
    assert actor(inputs[0]) == pytest.approx(0.5, abs=0.1)


def test_an_advantage_does_not_reach_across_the_end_of_an_episode():
    rewards = np.array([[0.0], [0.0], [1.0]], np.float32)
    values = np.zeros((4, 1), np.float32)
    continues = np.array([[False], [True], [True]])
    expected = [0, ppo.DISCOUNT * ppo.ADVANTAGE_DECAY, 1]
    assert ppo.advantages(rewards, values, continues).ravel() == pytest.approx(expected)


def test_each_side_s_shove_settles_near_what_the_duck_can_survive():
    random = np.random.default_rng(0)
    survivable = np.linspace(0.35, 0.65, SIDES)
    curriculum = ShoveCurriculum(np.full(SIDES, 0.25))
    for _ in range(400):
        sides, speeds, _ = curriculum.draw(40, random)
        curriculum.record(sides, speeds > survivable[sides])
    assert curriculum.speeds == pytest.approx(survivable, abs=0.04)


@pytest.mark.parametrize(
    "name",
    ["kick", *(pytest.param(name, marks=pytest.mark.sweep) for name in MOVES if name != "kick")],
)
def test_a_round_of_search_keeps_a_move_working_and_within_its_time(name, monkeypatch):
    monkeypatch.setattr(keyframe_search, "BEST", 2)
    move = MOVES[name]
    weights = load_weights()
    ducks = DuckBatch(8, np.random.default_rng(0), with_ball=name == "kick")
    table = keyframe_search.search(move, ducks, weights, rounds=1, spread=0.02)
    _, successes = move.run(
        keyframe_search.MoveTrial(ducks, weights), [move.to_motion(table.tolist())] * 8
    )
    assert successes.sum() >= 6
    assert table[:, 0].sum() < move.max_duration_s + 0.05
