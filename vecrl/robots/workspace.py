"""Where an arm can work with its hand pointing down, and a pose in the middle of that."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from vecrl.assets.description import Asset, Vector
from vecrl.errors import VecrlError
from vecrl.robots.gripper import Gripper, body_of_dofs
from vecrl.robots.kinematics import Poses, link_motions, lowest_points
from vecrl.robots.linkages import standing_keyframe
from vecrl.support.rotations import Array

# In reaches, which is how far from its base the hand can get along the ground.
RADII, BOTTOM, TOPS, REACHED = np.linspace(0.1, 1, 19), 0.02, (0.35, 0.2, 0.12), 0.005
HOME = 0.2 / 0.33  # of the way up the workspace
DEPTH, WIDTH = 0.6, 0.9  # of the workspace, as shares of the span of the radii that are reached
FORWARDS = np.array([(1, 0, 0), (0, -1, 0), (0, 1, 0), (-1, 0, 0)])
FURTHEST = 1.05  # reaches, to any corner of a workspace; the reach is an estimate
SEEDS, ROUNDS = 6, 50
MARGIN = 0.05  # of each joint's range


@dataclass(frozen=True)
class Chain:
    asset: Asset
    gripper: Gripper
    dofs: Sequence[int]  # the arm's own

    def links(self, poses: Array) -> list[Poses]:
        base = self.asset.pose
        root = Poses(np.tile(base.pos, (len(poses), 1)), Rotation.from_quat([base.quat] * len(poses)))
        return link_motions(self.asset, root, poses)

    def grasp_points(self, links: list[Poses]) -> Array:
        pos, rotation = links[self.gripper.hand]
        return pos + rotation.apply(self.gripper.grasp_point)

    def ranges(self) -> tuple[Array, Array]:
        lower, upper = np.transpose([self.asset.dofs[dof].range for dof in self.dofs])
        lower, upper = (
            np.maximum(lower, np.minimum(upper, np.pi) - 2 * np.pi),
            np.minimum(upper, np.maximum(lower, -np.pi) + 2 * np.pi),
        )
        return lower + MARGIN * (upper - lower), upper - MARGIN * (upper - lower)

    def seeds(self, count: int) -> Array:
        """The first is the file's keyframe, or the middle of the ranges. The rest are random."""
        poses, (lower, upper) = np.tile(self.gripper.open_pose, (count, 1)), self.ranges()
        poses[:, self.dofs] = np.random.default_rng(0).uniform(lower, upper, (count, len(lower)))
        keyframe = standing_keyframe(self.asset)
        poses[0, self.dofs] = np.take(keyframe, self.dofs) if keyframe else (lower + upper) / 2
        return poses

    @functools.cached_property
    def sampled_links(self) -> list[Poses]:
        """In poses all over its ranges."""
        return self.links(self.seeds(2000))

    def reach(self) -> float:
        points = self.grasp_points(self.sampled_links) - self.asset.pose.pos
        return float(np.hypot(*points.T[:2]).max())

    def gets_to(self, point: Vector) -> bool:
        return bool(self.solve(self.seeds(2 * SEEDS), np.array(point), self.reach(), down=False).any())

    def solve(self, poses: Array, goals: Array, reach: float, down: bool, across: Array | None = None) -> Array:
        """Moves `poses` by damped least squares. Returns whether each is at its goal, with no link underground."""
        asset, gripper, rest = self.asset, self.gripper, self.seeds(1)[0, self.dofs]
        bodies = np.take(body_of_dofs(asset), self.dofs)
        carriers = [asset.bodies[body].link for body in bodies]
        for turn in range(ROUNDS):
            links = self.links(poses)
            points, hand = self.grasp_points(links), links[gripper.hand].rotation
            frames = [links[link].of(asset.links[link].pose.inverse) for link in carriers]
            axes = np.stack(
                [at.rotation.apply(asset.dofs[dof].axis) for at, dof in zip(frames, self.dofs, strict=True)], 1
            )
            slides = np.array([[asset.dofs[dof].kind == "slide"] for dof in self.dofs])
            arms = points[:, None] - np.stack([at.pos for at in frames], 1)
            rows, errors = [np.where(slides, axes, np.cross(axes, arms)) / reach], [(goals - points) / reach]
            for own, wanted in [(gripper.approach, (0, 0, -1))] * down + [(gripper.across, across)] * (
                across is not None
            ):
                now = hand.apply(own)
                rows.append(0.3 * np.cross(axes * ~slides, now[:, None]))
                errors.append(0.3 * (np.asarray(wanted) - now))
            jacobians, error = np.concatenate(rows, 2), np.concatenate(errors, 1)
            pull = 0.003 * (turn < ROUNDS - 10) * (rest - poses[:, self.dofs])  # settles the joints that are to spare
            matrices = jacobians @ jacobians.transpose(0, 2, 1) + 0.01 * np.eye(len(rest))
            steps = np.linalg.solve(matrices, jacobians @ error[..., None] + pull[..., None])[..., 0]
            poses[:, self.dofs] = (poses[:, self.dofs] + steps.clip(-0.5, 0.5)).clip(*self.ranges())
        # The first body may stand on the ground, and the wrist must come near it.
        lowest = np.min([lowest_points(asset, links, bodies[1:-2]), *(links[n].pos[:, 2] for n in carriers)], axis=0)
        return (np.linalg.norm(error, axis=1) < 2 * REACHED) & (lowest > -REACHED * reach)


def find_workspace(chain: Chain) -> Array:
    """(2, 3): the lowest and the highest corner of a box."""
    reach, base = chain.reach(), np.array(chain.asset.pose.pos)
    # An arm of few joints can point its hand down only near the ground, or not at all.
    for (down, top), forward in itertools.product([*((True, top) for top in TOPS), (False, TOPS[0])], FORWARDS):
        heights = reach * np.outer((BOTTOM, top), (0, 0, 1))
        goals = base * (1, 1, 0) + reach * forward * RADII[:, None, None] + heights
        poses = np.tile(chain.seeds(SEEDS), (2 * len(RADII), 1))
        solved = chain.solve(poses, goals.reshape(-1, 3).repeat(SEEDS, 0), reach, down)
        radii = reach * RADII[solved.reshape(len(RADII), 2, SEEDS).max(2).min(1)]
        if len(radii) >= 4:
            span, centre = np.ptp(radii), base * (1, 1, 0) + forward * (radii[0] + radii[-1]) / 2
            half = span / 2 * np.where(forward, DEPTH, WIDTH) * (1, 1, 0)
            return np.array([centre - half, centre + half]) + heights
    raise VecrlError(
        f"The hand of '{chain.asset.name}' reaches no box of space on the ground around its base. "
        "If it stands too high, as on a pedestal, lower it with task.base_drop. Or give a box as "
        "task.workspace='[[x, y, z], [x, y, z]]'."
    )


def check_workspace(chain: Chain, workspace: Array) -> None:
    if (np.diff(workspace, axis=0) < 0).any():
        raise VecrlError("task.workspace must give its lowest x, y and z first, and then its highest.")
    if workspace[0, 2] < 0:
        raise VecrlError("task.workspace goes below the ground, which is at z = 0. Raise its lowest corner.")
    furthest = np.linalg.norm(np.abs(workspace - chain.asset.pose.pos).max(0)[:2])
    if furthest > FURTHEST * (reach := chain.reach()):
        raise VecrlError(
            f"The hand of '{chain.asset.name}' cannot reach a corner of task.workspace, which is {furthest:.2f} m from "
            f"its base. It reaches {reach:.2f} m. Make the box smaller, or move it."
        )
    links = chain.sampled_links
    shoulder = links[chain.asset.bodies[1].link].pos[0]
    furthest = np.linalg.norm(np.abs(workspace - shoulder).max(0))
    if furthest > FURTHEST * (length := np.linalg.norm(chain.grasp_points(links) - shoulder, axis=1).max()):
        raise VecrlError(
            f"The hand of '{chain.asset.name}' cannot reach a corner of task.workspace, which is {furthest:.2f} m from "
            f"its first joint, at a height of {shoulder[2]:.2f} m. It reaches {length:.2f} m. Change the box's heights."
        )


def find_home(chain: Chain, workspace: Array) -> Array:
    """The hand is above the middle of the workspace. If it can, it points down, and opens from side to side. Of the
    ways to hold it there, this is one from which the hand gets down to the most of the workspace's corners.
    """
    reach, (lowest, highest) = chain.reach(), workspace
    goal = np.append((lowest + highest)[:2] / 2, np.interp(HOME, (0, 1), workspace[:, 2]))
    aside = np.cross((0, 0, 1), goal - chain.asset.pose.pos)
    aside /= max(float(np.linalg.norm(aside)), 1e-9)
    for down, across in ((True, np.outer([1, -1] * 2 * SEEDS, aside)), (True, None), (False, None)):
        poses = chain.seeds(2 * SEEDS).repeat(2, 0)
        if (solved := chain.solve(poses, goal, reach, down, across)).any():
            heights = np.mean([link.pos[:, 2] for link in chain.links(poses)], axis=0) / reach
            costs = np.square(poses - chain.seeds(1))[:, chain.dofs].mean(1) - 10 * heights  # elbow up
            for corner in itertools.product(*workspace.T[:2], lowest[2:]):
                costs -= 100 * chain.solve(poses.copy(), np.array(corner), reach, down)
            return poses[np.where(solved, costs, np.inf).argmin()]
    raise VecrlError(
        f"The hand of '{chain.asset.name}' cannot reach the middle of task.workspace, at {goal.round(2).tolist()}. "
        "Move that, or give task.default_pose."
    )
