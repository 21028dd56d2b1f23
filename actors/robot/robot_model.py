"""Builds the answer to `robot.model`."""

from actors.body import kinematics
from actors.body.depth_zone_directions import BEAMS
from actors.body.dimensions import CHAINS
from actors.body.joints import HEAD, JOINTS
from actors.body.rotations import rotate
from actors.robot.policy.posture_detection import STANDING_HEIGHT_M
from actors.robot.state_event import frames_at
from protocols import tof
from protocols.state import Link, RobotModel


def describe() -> RobotModel:
    links: list[Link] = []
    for chain in CHAINS:
        for depth, link in enumerate(chain):
            links.append(Link(name=link.name, parent=len(links) - 1 if depth else None))
    return RobotModel(
        asset="alpha",
        trunk_height_m=round(STANDING_HEIGHT_M, 4),
        joint_names=tuple(joint.name for joint in JOINTS),
        head_joints=tuple(joint.name for joint in JOINTS[HEAD]),
        tof_beams=tuple(rotate(kinematics.HEAD_TO_OPTICAL, beam) for beam in BEAMS),
        tof_fov_deg=tof.FIELD_DEG,
        frames_at_zero=frames_at([0.0] * len(JOINTS)),
        skeleton=tuple(links),
    )
