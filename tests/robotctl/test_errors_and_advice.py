"""Errors and advice that need no robot."""

import pickle

import pytest

from protocols.state import GoalStatus
from robotctl import GoalError
from robotctl.cli.exit_codes import CommandError
from robotctl.commands import configure, policy


def test_a_goal_error_survives_pickling_as_when_a_process_pool_returns_it():
    goal = GoalStatus(id=1, kind="go_to", cause="blocked", reason="no progress", remaining_m=0.4)
    error = pickle.loads(pickle.dumps(GoalError(goal)))
    assert type(error) is GoalError
    assert (error.goal, error.cause, str(error)) == (goal, "blocked", "no progress")


@pytest.mark.parametrize(
    ("keys", "daemons"),
    [
        (["pad_drive.vx_max"], "padd"),
        (["audio.volume", "media.quality", "safety.max_vx"], "mediad and robotd"),
        (["board.version", "safety.max_vx"], "every daemon"),
    ],
)
def test_a_change_of_settings_names_each_daemon_to_restart_once(keys, daemons):
    assert configure.readers_of(keys) == daemons


def test_the_advice_to_install_the_train_extra_works_outside_a_checkout(monkeypatch, tmp_path):
    monkeypatch.setattr(policy, "find_spec", lambda _name: None)
    with pytest.raises(CommandError, match=r"pip install 'ducktroupe\[train\]'"):
        policy.train_gait(tmp_path)
