"""Writes the stand-in policies and their manifest: `python -m ducksim.policies.make`."""

from pathlib import Path

from actors.body.joints import SIMULATED_IMU_MODEL
from actors.robot.policy.command import MODEL_API
from actors.robot.policy.observation_layout import ACTION_LEN, OBS_LEN
from actors.robot.policy.registry import ROBOT_MODEL
from ducksim.policies import FOLDER, gait, keyframes, moves
from ducksim.policies.keyframes import seconds
from protocols.policy_manifest import (
    IMU_MODEL_KEY,
    MANIFEST_NAME,
    Body,
    Feed,
    PolicyEntry,
    PolicyManifest,
    SafeRange,
)

GAIN = 200
SETTLE_S = 0.4

SAFE_RANGE = SafeRange(
    vx=(-0.06, 0.12),
    vy=(-0.03, 0.03),
    vyaw=(-0.6, 0.6),
    neck_pitch=(0, 0),
    head_pitch=(-0.3, 1.0),
    head_yaw=(-0.5, 0.5),
    head_roll=(-0.3, 0.3),
    head_slew=1.0,
)

_KICK = PolicyEntry(kind="episodic", duration_s=seconds(keyframes.KICK_LEFT), settle_s=SETTLE_S)

# By slot: the score, which a gait does without, and what the manifest says.
POLICIES: dict[str, tuple[moves.Score | None, PolicyEntry]] = {
    "walk": (None, PolicyEntry(kind="perpetual", envelope=SAFE_RANGE)),
    "sitstand": (
        moves.sit_or_rise,
        PolicyEntry(
            kind="scripted",
            command=Feed(encoding="posture_flag"),
            ramp_s=1.4,
            unwind_s=seconds(keyframes.RISE),
            settle_s=SETTLE_S,
        ),
    ),
    "ground_pick": (
        moves.once(keyframes.PICK),
        PolicyEntry(
            kind="episodic",
            command=Feed(encoding="phase", period_s=seconds(keyframes.PICK), end_phase=1),
            settle_s=SETTLE_S,
        ),
    ),
    "kick_left": (moves.once(keyframes.KICK_LEFT), _KICK),
    "kick_right": (moves.once(keyframes.KICK_RIGHT), _KICK),
    "get_up": (moves.get_up, PolicyEntry(kind="scripted", duration_s=25)),
}


def make(folder: Path) -> None:
    entries = []
    for slot, (score, entry) in POLICIES.items():
        graph = moves.build(slot, score) if score else gait.build()
        file = f"{slot if score else 'gait'}.onnx"
        model = graph.model({IMU_MODEL_KEY: str(SIMULATED_IMU_MODEL)})
        (folder / file).write_bytes(model.SerializeToString())
        entries.append(
            entry.model_copy(update={"file": file, "slot": slot, "action_scale": gait.SCALE})
        )
    manifest = PolicyManifest(
        schema_version=2,
        model_api=MODEL_API,
        obs_len=OBS_LEN,
        action_len=ACTION_LEN,
        robot=Body(model=ROBOT_MODEL),
        gain=GAIN,
        voltage_adapt=False,  # The simulated servos are as strong at any voltage.
        imu_model=SIMULATED_IMU_MODEL,
        policies=tuple(entries),
    )
    text = manifest.model_dump_json(indent=2, exclude_defaults=True)
    (folder / MANIFEST_NAME).write_text(text + "\n")


if __name__ == "__main__":
    make(FOLDER)
