"""How a robot on the ground yields to its own weight while its drives hold a pose, to first order.

The coordinates are the root's three shifts and three turns, and then the dofs. The ground and closed loops are stiff
springs. The pose is stable if the whole stiffness, less what the loads take from it as they move, is positive definite.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vecrl.assets.description import Asset, Pose
from vecrl.assets.geometry import body_poses
from vecrl.robots.linkages import gap_jacobian
from vecrl.support.rotations import Array

GRAVITY = 9.81
RIGID = 1000.0  # weights per leg length
LOOSE = 0.01  # weights times leg lengths per radian, on every joint, so that a rod that can spin counts as held


@dataclass(frozen=True)
class Sag:
    is_stable: bool
    sinking: float  # m, of the root
    deflections: Array  # of each dof


class Statics:
    """Each of `contacts` is a body, and a point of it that touches the ground, seen from the upright root."""

    def __init__(self, asset: Asset, pose: Sequence[float], contacts: Sequence[tuple[int, Array]], length: float):
        frames = [Pose(quat=asset.pose.quat) @ frame for frame in body_poses(asset, pose)]
        joints = [(index, dof) for index, joint in enumerate(asset.joints, 1) for dof in joint.dofs]
        self._axes = np.array([*np.eye(3), *np.eye(3), *(frames[body].rotation @ dof.axis for body, dof in joints)])
        self._origins = np.array([*np.zeros((6, 3)), *(frames[body].pos for body, _ in joints)])
        self._slides = np.array([True] * 3 + [False] * 3 + [dof.kind == "slide" for _, dof in joints])
        self._owners = owners = np.array([0] * 6 + [body for body, _ in joints])
        self._moves = np.zeros((len(frames), len(owners)), bool)  # for each body, the coordinates that move it
        for index, body in enumerate(asset.bodies):
            self._moves[index] = (owners == index) | self._moves[max(body.parent, 0)]

        centres = [
            frame.apply(asset.links[body.link].pose.apply(body.inertial.com))
            for frame, body in zip(frames, asset.bodies, strict=True)
        ]
        self._weights = np.outer([body.inertial.mass for body in asset.bodies], (0, 0, -GRAVITY))
        self._lifting = self._jacobians(list(enumerate(centres)))
        self._touching, self._soles = self._jacobians(contacts), np.array([point for _, point in contacts])
        weight, gaps = -self._weights.sum(), np.pad(gap_jacobian(asset, pose), ((0, 0), (6, 0)))
        self._rigid, self._loose = RIGID * weight / length, LOOSE * weight * length
        self._ground = self._rigid / len(contacts)
        self._frame = self._ground * np.einsum("pjx,pkx->jk", self._touching, self._touching)
        self._frame += self._rigid * gaps.T @ gaps + np.diag([0.0] * 6 + [dof.stiffness for _, dof in joints])

    def worst_loads(self) -> Array:
        """For each dof, the torque of the weight that it carries, if that hung at right angles to it."""
        return np.linalg.norm(np.einsum("p,pjx->jx", self._weights[:, 2], self._lifting), axis=1)[6:]

    def sag(self, stiffness: Array, is_steadied: bool = False) -> Sag:
        """If it `is_steadied`, something keeps the root upright and over the feet, but bears none of the weight."""
        steadying = np.multiply((1, 1, 0, 1, 1, 1), self._rigid * is_steadied)
        matrix = self._frame + np.diag(np.r_[steadying, stiffness] + self._loose)
        load = np.einsum("pjx,px->j", self._lifting, self._weights)
        reactions = -self._ground * np.einsum("pjx,j->px", self._touching, np.linalg.solve(matrix, load))
        matrix -= self._softening(self._lifting, self._weights) + self._softening(self._touching, reactions)
        if np.linalg.eigvalsh(matrix)[0] <= 0:
            return Sag(False, np.inf, np.full(len(stiffness), np.inf))
        motion = np.linalg.solve(matrix, load)
        pressures = self._touching[:, :, 2] @ motion
        centre = pressures @ self._soles[:, :2] / pressures.sum()
        is_supported = (centre > self._soles[:, :2].min(0)).all() and (centre < self._soles[:, :2].max(0)).all()
        return Sag(bool(is_steadied or is_supported), float(-motion[2]), motion[6:])

    def _jacobians(self, points: Sequence[tuple[int, Array]]) -> Array:
        """(points, coordinates, 3)."""
        arms = np.array([point for _, point in points])[:, None] - self._origins
        velocities = np.where(self._slides[:, None], self._axes, np.cross(self._axes, arms))
        return np.asarray(velocities * self._moves[[body for body, _ in points], :, None])

    def _softening(self, jacobians: Array, forces: Array) -> Array:
        """The Hessian of the work of constant forces: a joint turns the Jacobian's columns of all that is below it."""
        turned = (self._axes * ~self._slides[:, None]) @ np.cross(jacobians, forces[:, None]).sum(0).T
        above = np.triu(turned * self._moves[self._owners].T)
        return np.asarray(above + np.triu(above, 1).T)
