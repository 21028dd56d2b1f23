"""One duck in the scene, posed by the robot's own kinematics."""

import math
from functools import cache

import numpy as np
import viser
from numpy.typing import NDArray

from actors.body import dimensions, kinematics
from actors.body.joints import JOINTS, MOUTH, Angles
from actors.body.kinematics import Transform
from actors.body.rotations import UP, about, inverse, multiply, rotate, yaw_of
from protocols.base_models import Quaternion, Vector
from robotctl.view import duck_model, shapes
from robotctl.view.duck_model import JAW, JAW_HINGE, SHELL_COLOURS, TRUNK
from robotctl.view.stage import ContactShadow

_SHADOW_RADII_M = {TRUNK: 0.08, "head_roll": 0.06, "left_ankle": 0.045, "right_ankle": 0.045}
_SHADOW_CENTRES = {"left_ankle": dimensions.LEFT_FOOT, "right_ankle": dimensions.RIGHT_FOOT}


def link_poses(trunk: Transform, angles: Angles) -> dict[str, Transform]:
    """The pose of every link in `duck_model`, in the frame that `trunk` is given in."""
    poses = {TRUNK: trunk}
    for chain in dimensions.CHAINS:
        names = [link.name for link in chain]
        poses.update(zip(names, kinematics.chain_poses(chain, angles, trunk), strict=True))
    head = poses[dimensions.HEAD_LINKS[-1].name]
    opening = about((0.0, 1.0, 0.0), angles[MOUTH])
    poses[JAW] = Transform(head.outward(JAW_HINGE), multiply(head.quat, opening))
    return poses


def lowest_point_m(trunk: Transform, angles: Angles) -> float:
    """The height of the lowest point of the drawn duck."""
    return min(
        pose.pos[2] + float((_vertices()[link] @ rotate(inverse(pose.quat), UP)).min())
        for link, pose in link_poses(trunk, angles).items()
    )


@cache
def _vertices() -> dict[str, NDArray[np.float64]]:
    links = duck_model.solids_by_link(SHELL_COLOURS[0])
    return {link: np.vstack([each.mesh()[0] for each in solids]) for link, solids in links.items()}


@cache
def _models(colour: shapes.Colour) -> dict[str, bytes]:
    return {link: shapes.to_glb(each) for link, each in duck_model.solids_by_link(colour).items()}


class Duck:
    """It is hidden until its first pose. `index` picks its colour."""

    def __init__(self, scene: viser.SceneApi, path: str, index: int = 0) -> None:
        self._root = scene.add_frame(path, show_axes=False, visible=False)
        models = _models(SHELL_COLOURS[index % len(SHELL_COLOURS)])
        # The shadow map is too coarse for parts this small, and would only blotch them.
        self._links = {
            link: scene.add_glb(f"{path}/{link}", model, receive_shadow=False)
            for link, model in models.items()
        }
        self._shadows = {
            link: ContactShadow(scene, f"{path}/{link}_shadow", radius_m)
            for link, radius_m in _SHADOW_RADII_M.items()
        }

    def pose(self, trunk: Transform, angles: Angles) -> None:
        poses = link_poses(trunk, angles)
        for link, pose in poses.items():
            self._links[link].position = pose.pos
            self._links[link].wxyz = pose.quat
        for link, shadow in self._shadows.items():
            shadow.move_under(poses[link].outward(_SHADOW_CENTRES.get(link, (0.0, 0.0, 0.0))))
        self._root.visible = True

    def pose_from_sensors(
        self, position: Vector, yaw: float, imu: Quaternion, angles: Angles
    ) -> bool:
        """Pose it by odometry and the IMU. Returns False, and does nothing, for impossible values.

        Odometry's height is right only on the soles, so the duck is lowered onto the floor instead.
        """
        values = (*position, yaw, *imu, *angles)
        if len(angles) != len(JOINTS) or not math.hypot(*values) < 1e6:
            return False
        quat = multiply(about(UP, yaw - yaw_of(imu)), imu)
        height_m = -lowest_point_m(Transform((0.0, 0.0, 0.0), quat), angles)
        self.pose(Transform((position[0], position[1], height_m), quat), angles)
        return True
