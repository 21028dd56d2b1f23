"""Writes the simulator's two sets of policies: `python -m ducksim.policies.make`."""

from collections.abc import Sequence
from pathlib import Path

from ducksim.policies import (
    FOLDER,
    OFFICIAL_SHAPED,
    gait,
    keyframe_network,
    keyframes,
    official_shaped_set,
    policy_set,
)
from ducksim.policies.gait_weights import load_weights
from ducksim.policies.keyframe_network import KeyframePolicy, Sequencer
from ducksim.policies.keyframes import duration_s
from ducksim.policies.policy_set import PolicyFile
from ducksim.servo import Array
from protocols.policy_manifest import CommandSpec, PolicyEntry

# The run of `robotctl policy train` that made `gait_weights.npz`.
TRAINING_SEED = 2
TRAINING_ROUNDS = 2000
SETTLE_S = 1.0

_KICK = PolicyEntry(kind="episodic", duration_s=duration_s(keyframes.KICK_LEFT), settle_s=SETTLE_S)
_SITSTAND = PolicyEntry(
    kind="scripted",
    command=CommandSpec(encoding="posture_flag"),
    ramp_s=2.0,
    folds=False,
    unwind_s=max(duration_s(keyframes.RISE), duration_s(keyframes.RISE_FROM_REST)),
    settle_s=SETTLE_S,
)
_PICK_S = duration_s(keyframes.PICK)
_PICK_PHASE = CommandSpec(encoding="phase", period_s=_PICK_S, end_phase=1)
_PICK = PolicyEntry(kind="episodic", command=_PICK_PHASE, settle_s=SETTLE_S)

# Keyed by slot, the role that a policy has in robotd. Each value is the function that chooses the
# policy's keyframe motions, and its manifest entry.
SKILLS: dict[str, tuple[Sequencer, PolicyEntry]] = {
    "sitstand": (keyframe_network.sit_or_rise, _SITSTAND),
    "ground_pick": (keyframe_network.once(keyframes.PICK), _PICK),
    "kick_left": (keyframe_network.once(keyframes.KICK_LEFT), _KICK),
    "kick_right": (keyframe_network.once(keyframes.KICK_RIGHT), _KICK),
    "get_up": (keyframe_network.get_up, PolicyEntry(kind="scripted", duration_s=25)),
}


def _skill_file(slot: str, weights: Sequence[Array]) -> PolicyFile:
    sequencer, entry = SKILLS[slot]
    members = {"file": f"{slot}.onnx", "slot": slot, "action_scale": gait.ACTION_SCALE}
    # After any other skill, robotd hands over to the gait at a fixed time.
    network = KeyframePolicy(sequencer, weights if slot == "get_up" else None)
    return PolicyFile(entry.model_copy(update=members), network, keyframe_network.STATE_LEN)


def make(folder: Path) -> None:
    weights = load_weights()
    files = [policy_set.gait_file(weights), *(_skill_file(slot, weights) for slot in SKILLS)]
    policy_set.write(folder, files, policy_set.trained_members(TRAINING_SEED, TRAINING_ROUNDS))
    # This manifest has only the official members. Each file's own metadata keeps it off a robot.
    policy_set.write(folder / OFFICIAL_SHAPED.name, official_shaped_set.files(weights), {})


if __name__ == "__main__":
    make(FOLDER)
