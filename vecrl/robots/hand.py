"""The settings of a hand that holds an object on its palm, and how they follow from its model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vecrl.assets.description import Asset, Vector, as_vector
from vecrl.assets.geometry import body_poses, link_poses
from vecrl.config.settings import Positive
from vecrl.errors import VecrlError
from vecrl.robots.arm import ServoConfig, fill_gains, fill_pose
from vecrl.robots.filler import Filler
from vecrl.robots.gripper import body_of_dofs, driven_dofs
from vecrl.robots.limbs import children, path_to
from vecrl.robots.linkages import standing_keyframe
from vecrl.robots.stance import joint_positions
from vecrl.support.rotations import Array

CURL = 0.35  # of the way to the far end of its range, at which a joint rests
FACING = 0.5  # the least cosine between up and the side towards which the fingers curl


class NoHandError(VecrlError):
    """The model is another kind of robot."""


@dataclass
class HandConfig(ServoConfig):
    """A base for a task's `Config`. `add_hand` fills in what is None."""

    grasp_point: Vector | None = None  # m, in the world: where an object starts, above the palm
    grasp_size: Positive | None = None  # m; the size of an object that suits the hand


def fill_hand(asset: Asset, cfg: HandConfig) -> list[str]:
    """Returns the names of the settings that it filled."""
    tips = [body for body in range(1, len(asset.bodies)) if not children(asset, body)]
    palm = max(set.intersection({*range(len(asset.bodies))}, *({0, *path_to(asset, tip)} for tip in tips)))
    bodies = body_of_dofs(asset)
    moved = {body for dof in driven_dofs(asset) for body in path_to(asset, bodies[dof])}
    if (count := len(moved.intersection(children(asset, palm)))) < 3:
        raise NoHandError(f"'{asset.name}' has {count} fingers with motors, and a hand needs at least 3.")
    fill = Filler(cfg, [dof.name for dof in asset.dofs])
    lower, upper = np.clip([dof.range for dof in asset.dofs], -np.pi, np.pi).T
    curled = np.select([upper > -2 * lower, lower < -2 * upper], [CURL * upper, CURL * lower], 0)
    fill_pose(asset, fill, standing_keyframe(asset) or curled)
    pose = joint_positions(asset, cfg.default_pose or {})
    frames = [asset.pose @ frame for frame in body_poses(asset, pose)]
    knuckles, ends = np.array([frames[body].pos for body in children(asset, palm)]), _middle(asset, tips, pose)
    fill("grasp_size", round(0.75 * float(np.linalg.norm(knuckles[:, None] - knuckles, axis=2).max()), 3))
    assert cfg.grasp_size is not None
    if cfg.grasp_point is None:
        straight = _middle(asset, tips, np.where(np.array(bodies) > palm, 0, pose).tolist())
        _check_palm_up(asset, straight - knuckles.mean(0), ends - knuckles.mean(0), cfg.grasp_size)
    middle = (2 * knuckles.mean(0) + ends) / 3
    fill("grasp_point", as_vector(np.append(middle[:2], knuckles[:, 2].mean() + 1.3 * cfg.grasp_size).round(3) + 0))
    fill_gains(asset, fill, pose, None)
    return fill.found


def _middle(asset: Asset, bodies: Sequence[int], pose: Sequence[float]) -> Array:
    links, each = link_poses(asset, pose), (asset.bodies[body] for body in bodies)
    return np.mean([(asset.pose @ links[body.link]).apply(body.inertial.com) for body in each], axis=0)


def _check_palm_up(asset: Asset, straight: Array, curled: Array, size: float) -> None:
    """Both lead from the knuckles to the fingertips."""
    side = curled - straight * (curled @ straight) / max(float(straight @ straight), 1e-12)
    is_known = np.linalg.norm(side) > 0.1 * size
    if curled[2] < -0.3 * size or (is_known and side[2] < FACING * np.linalg.norm(side)):
        raise NoHandError(
            f"'{asset.name}' does not lie palm up, so an object would fall off. Turn its root in the file until the "
            "fingers curl upwards. If it holds one as it is, say where with task.grasp_point."
        )
