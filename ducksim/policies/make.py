"""Writes the simulator's policies and their manifest: `python -m ducksim.policies.make`."""

from pathlib import Path

from actors.body.joints import SIMULATED_IMU_MODEL
from actors.robot.policy.command import MODEL_API
from actors.robot.policy.observation_layout import ACTION_LEN, OBS_LEN
from actors.robot.policy.registry import ROBOT_MODEL
from ducksim.policies import FOLDER, gait, keyframe_network, keyframes
from ducksim.policies.keyframes import duration_s
from protocols.policy_manifest import (
    IMU_MODEL_KEY,
    MANIFEST_NAME,
    CommandSpec,
    PolicyEntry,
    PolicyManifest,
    RobotSpec,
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

_KICK = PolicyEntry(kind="episodic", duration_s=duration_s(keyframes.KICK_LEFT), settle_s=SETTLE_S)
_SITSTAND = PolicyEntry(
    kind="scripted",
    command=CommandSpec(encoding="posture_flag"),
    ramp_s=1.4,
    unwind_s=duration_s(keyframes.RISE),
    settle_s=SETTLE_S,
)
_PICK_PHASE = CommandSpec(encoding="phase", period_s=duration_s(keyframes.PICK), end_phase=1)
_PICK = PolicyEntry(kind="episodic", command=_PICK_PHASE, settle_s=SETTLE_S)

# Keyed by slot, the role that a policy has in robotd. Each value is the function that chooses the
# policy's keyframe motions (None for the gait), and its manifest entry.
POLICIES: dict[str, tuple[keyframe_network.Sequencer | None, PolicyEntry]] = {
    "walk": (None, PolicyEntry(kind="perpetual", envelope=SAFE_RANGE)),
    "sitstand": (keyframe_network.sit_or_rise, _SITSTAND),
    "ground_pick": (keyframe_network.once(keyframes.PICK), _PICK),
    "kick_left": (keyframe_network.once(keyframes.KICK_LEFT), _KICK),
    "kick_right": (keyframe_network.once(keyframes.KICK_RIGHT), _KICK),
    "get_up": (keyframe_network.get_up, PolicyEntry(kind="scripted", duration_s=25)),
}


def make(folder: Path) -> None:
    entries = []
    for slot, (sequencer, entry) in POLICIES.items():
        graph = keyframe_network.build(slot, sequencer) if sequencer else gait.build()
        file = f"{slot if sequencer else 'gait'}.onnx"
        model = graph.model({IMU_MODEL_KEY: str(SIMULATED_IMU_MODEL)})
        (folder / file).write_bytes(model.SerializeToString())
        members = {"file": file, "slot": slot, "action_scale": gait.SCALE}
        entries.append(entry.model_copy(update=members))
    manifest = PolicyManifest(
        schema_version=2,
        model_api=MODEL_API,
        obs_len=OBS_LEN,
        action_len=ACTION_LEN,
        robot=RobotSpec(model=ROBOT_MODEL),
        gain=GAIN,
        voltage_adapt=False,  # The simulated servos have the same torque at any voltage.
        imu_model=SIMULATED_IMU_MODEL,
        policies=tuple(entries),
    )
    text = manifest.model_dump_json(indent=2, exclude_defaults=True)
    (folder / MANIFEST_NAME).write_text(text + "\n")


if __name__ == "__main__":
    make(FOLDER)
