"""Whether a robot stands in a pose."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from vecrl.assets.description import Asset
from vecrl.assets.geometry import depth_below_base, link_poses
from vecrl.errors import VecrlError
from vecrl.robots.linkages import passive_dofs
from vecrl.sim.scene import Scene
from vecrl.sim.sim import Sim

TRIAL_SECONDS = 3.0
DT = 0.002
SAG = 0.05  # rad that a drive yields under the whole weight at the robot's longest lever
MOST_TILT = 20.0  # degrees
LEAST_HEIGHT = 0.8  # of that at the start


@dataclass(frozen=True)
class Outcome:
    stands: bool
    height: float
    tilt: float  # degrees
    links: list[str]  # that bear weight


def try_standing(asset: Asset, poses: Sequence[Sequence[float]]) -> list[Outcome]:
    """Sets the robot down in each pose, which is a position for each dof, and holds it there."""
    depths = [depth_below_base(asset, pose) for pose in poses]
    if None in depths:
        raise VecrlError("It has no collision shape.")
    scene = Scene(dt=DT)
    scene.add_ground()
    scene.add_actor("robot", asset, self_collision=False)
    sim = Sim(scene, len(poses), "cpu")
    robot = sim.actor("robot")
    if not asset.anchored:
        robot.set_root_state(pos=[(0, 0, depth) for depth in depths])
    robot.set_dof_state(pos=poses)
    robot.set_dof_targets(poses)
    lever = max(0.1, *(math.hypot(*pose.pos) for pose in link_poses(asset, poses[0])))
    stiffness = float(robot.mass[0].sum()) * abs(scene.gravity[2]) * lever / SAG
    passive = passive_dofs(asset)
    if driven := [dof for dof in range(_dofs_of_the_root(asset), len(asset.dofs)) if dof not in passive]:
        robot.set_drive(stiffness, stiffness * 10 * DT, dofs=driven)
    start_height, start_down = robot.root_pos[:, 2].clone(), robot.gravity_local.clone()
    sim.step(round(TRIAL_SECONDS / DT))
    sim.step(50)

    outcomes = []
    for env in range(len(poses)):
        height = float(robot.root_pos[env, 2])
        tilt = math.degrees(float((robot.gravity_local[env] @ start_down[env]).clamp(-1, 1).acos()))
        bearing = robot.contact_force[env].any(1).nonzero()[:, 0].tolist()
        on_trunk = any(asset.links[link].body == asset.links[0].body for link in bearing)
        stands = (
            bool(bearing) and not on_trunk and tilt < MOST_TILT and height > LEAST_HEIGHT * float(start_height[env])
        )
        outcomes.append(Outcome(stands, height, tilt, [asset.links[link].name for link in bearing]))
    return outcomes


def _dofs_of_the_root(asset: Asset) -> int:
    """Those that join an MJCF robot to the world. Driving them would hold it up."""
    return sum(len(joint.dofs) for joint in asset.joints[: asset.links[0].body])
