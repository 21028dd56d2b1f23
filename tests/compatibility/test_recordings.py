"""Recordings made by release 0.1.0 still replay exactly, and that release can read new ones.

Each starts from a mid-run checkpoint with a network driver. Their settings name the policy folder
`actors/sim/policies`, which no longer exists, so a replay must find the files by their checksums.
"""

import io
import json
from dataclasses import replace
from pathlib import Path

import pytest
from mcap.reader import make_reader

from actors.robot.blackbox import mcap_file
from actors.robot.controller_state import Stance
from ducksim import policies
from protocols.recording import FORMAT
from tests.support.black_box import differing, replayed
from tests.support.command_line import robotctl

FOLDER = Path(__file__).parent / "0.1.0/recordings"
TICKS_AND_SKILL = {
    "walk_then_kick.mcap": (130, "kick_left"),
    "mid_skill_halt.mcap": (140, "ground_pick"),
}


def contents(data):
    """Each message's topic, schema name and JSON, as any MCAP reader sees them."""
    messages = make_reader(io.BytesIO(data)).iter_messages(log_time_order=False)
    return [(channel.topic, schema.name, json.loads(m.data)) for schema, channel, m in messages]


def without_new_members(new, old):
    """Leaves out the members that release 0.1.0 does not have, and ignores when it reads a file."""
    if isinstance(old, dict):
        return {key: without_new_members(new[key], old[key]) for key in old}
    if isinstance(old, list | tuple):
        return type(old)(without_new_members(a, b) for a, b in zip(new, old, strict=True))
    return new


@pytest.mark.parametrize("name", TICKS_AND_SKILL)
def test_it_replays_with_no_difference(name):
    ticks, skill = TICKS_AND_SKILL[name]
    steps = replayed(FOLDER / name, policy={"folder": str(policies.FIRST_RELEASE)})
    assert len(steps) == ticks
    assert not differing(steps)
    assert {step.replayed.activity for step in steps} == {"walk", skill}


def test_robotctl_finds_its_policies_although_their_folder_has_moved(root):
    done = robotctl(root, "replay", FOLDER / "walk_then_kick.mcap", "--plot", root / "plot.png")
    assert (root / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert done.stdout.endswith("no tick differs\n")
    assert "not the ones that were recorded" not in done.stderr


@pytest.mark.parametrize("name", TICKS_AND_SKILL)
def test_reading_and_writing_it_again_changes_no_message(name):
    rewritten = mcap_file.encode(mcap_file.read(FOLDER / name))
    original = contents((FOLDER / name).read_bytes())
    assert without_new_members(contents(rewritten), original) == original
    (metadata,) = make_reader(io.BytesIO(rewritten)).iter_metadata()
    assert (metadata.name, metadata.metadata) == (FORMAT, {"format_version": "1"})


def test_a_checkpoint_taken_during_a_warm_restart_has_the_members_that_the_release_needs(root):
    recording = mcap_file.read(FOLDER / "walk_then_kick.mcap")
    checkpoint = replace(recording.checkpoint, warm_start=(Stance(True, False), 7.5))
    (root / "file").write_bytes(mcap_file.encode(replace(recording, checkpoint=checkpoint)))
    _, _, stored = contents((root / "file").read_bytes())[1]
    stance, deadline = stored["_inherited"]
    assert set(stance) >= {"balancing", "seated", "mode", "position", "yaw"}
    assert deadline == 7.5
    assert mcap_file.read(root / "file").checkpoint == checkpoint
