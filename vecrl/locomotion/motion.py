"""Plays motion clips beside a robot, and measures how far the robot is from them."""

import logging
import os
import re
from collections.abc import Sequence

import numpy as np
import torch

from vecrl import frames
from vecrl.assets.description import Asset
from vecrl.assets.loading import load_clips
from vecrl.env.markers import Marker
from vecrl.env.parts import register
from vecrl.env.task import VecTask
from vecrl.errors import VecrlError
from vecrl.robots.limbs import find_landmarks
from vecrl.robots.trajectory import Trajectory, summary, trajectory_of
from vecrl.sim.actor import Actor
from vecrl.support import checks

logger = logging.getLogger(__name__)

LISTED = 10  # clips
MOST_LAG = 0.1  # s; leading by more would magnify the noise in a clip


def load_motion(task: VecTask, asset: Asset, built_in: str | os.PathLike[str]) -> list[Trajectory]:
    """Call in `create_scene`, after `load_robot`. `built_in` is the clip for a task that names no robot."""
    cfg, names = task.cfg, [link.name for link in asset.links]
    if cfg.robot and not cfg.motion:
        raise VecrlError(f"There is no clip for '{asset.name}' to follow. Pass --motion CLIP.")
    found = find_landmarks(asset, checks.matching("task.feet", cfg.feet, names))
    for key, links in {"anchor": [found.anchor], "tracked_links": found.tracked, "end_links": found.ends}.items():
        if getattr(cfg, key) is None:
            setattr(cfg, key, "|".join(re.escape(names[link]) for link in links))
    options = task.dt, cfg.motion_fps, cfg.motion_seconds, cfg.motion_quat
    clips = load_clips(cfg.motion or built_in).clips
    fitted = [trajectory_of(clip, asset, cfg.height, *options) for clip in clips]
    for clip, used in zip(clips[:LISTED], fitted, strict=False):
        logger.info("%s; %.2f s are used", summary(clip, cfg.motion_fps), (len(used.dof_pos) - 1) * task.dt)
    if len(clips) > LISTED:
        logger.info("There are %d more clips. `vecrl inspect` lists them.", len(clips) - LISTED)
    return fitted


class Motion:
    """Each environment is at one `frame` of the clips, which lie end to end.

    `dof_pos`, `dof_vel` and `root_quat` are the clip's at that frame. A real robot knows them too, since its export
    holds the clip. Tensors of links are (envs, links, ...), over `links`.
    """

    def __init__(self, task: VecTask, robot: Actor, clips: Sequence[Trajectory]) -> None:
        cfg, self._task, self.robot, self.clips = task.cfg, task, robot, clips
        anchors, tracked, ends = (
            checks.matching(f"task.{key}", getattr(cfg, key), robot.body_names)
            for key in ("anchor", "tracked_links", "end_links")
        )
        if len(anchors) > 1:
            raise VecrlError(f"task.anchor matches {len(anchors)} links. Name one, such as the torso.")
        links = sorted({0, *anchors, *tracked, *ends})
        self.links, self.anchor = torch.tensor(links, device=task.device), links.index(anchors[0])
        self.tracked, self.ends = (self.links.new_tensor([links.index(n) for n in each]) for each in (tracked, ends))

        def joined(field: str, columns: object = slice(None)) -> torch.Tensor:
            parts = [getattr(clip, field)[:, columns] for clip in clips]
            return torch.tensor(np.concatenate(parts), dtype=torch.float32, device=task.device)

        self._dofs = {field: joined(field) for field in ("dof_pos", "dof_vel")}
        self._links = {field: joined(f"link_{field}", links) for field in ("pos", "quat", "lin_vel", "ang_vel")}
        self._depths = joined("lowest", None).neg().clamp_min(0)
        lengths = self.links.new_tensor([len(clip.dof_pos) for clip in clips])
        self.first_frames, self.num_frames = lengths.cumsum(0) - lengths, int(lengths.sum())  # of each clip, and of all
        self._firsts = self.first_frames.repeat_interleave(lengths)
        self._lasts = self._firsts + lengths.repeat_interleave(lengths) - 1
        self.frame = task.add_state("motion_frame", reset=None, dtype=torch.int64)
        self.dof_pos, self.dof_vel = (task.add_state(f"motion_{name}", len(robot.dof_names)) for name in self._dofs)
        self.root_quat = task.add_state("motion_root_quat", 4)
        self.lead = torch.zeros_like(self.dof_pos[0])  # s, for each joint; see `joint_targets`
        task.sim.core.alerts.expect_overlaps()  # retargeted limbs pass through each other now and then
        register(task, self)

    def anticipate(self) -> None:
        """Sets `lead` to the time by which each drive lags behind its targets. Call it once the gains are set."""
        stiffness, damping = self.robot.drive_stiffness[0], self.robot.drive_damping[0]
        self.lead.copy_(torch.where(stiffness > 0, damping / stiffness, 0).clamp_max(MOST_LAG) + self._task.dt / 2)

    def joint_targets(self) -> torch.Tensor:
        """Those with which drives that bear no load would follow the clip."""
        return self.dof_pos + self.lead * self.dof_vel

    def within_clip(self, frame: torch.Tensor, offset: torch.Tensor) -> torch.Tensor:
        """So many frames on, but in the same clip, and before its last frame."""
        return (frame + offset).minimum(self._lasts[frame] - 1).maximum(self._firsts[frame])

    def start(self, envs: torch.Tensor, frame: torch.Tensor, noise: float, is_free: torch.Tensor | float = 1.0) -> None:
        """Call in `reset_envs`. Puts the robot into that frame's state. At a `noise` of 1, it is off by up to 0.1 rad
        in tilt and in each joint that `is_free`, and by 0.3 m/s or rad/s. Its heading is the clip's, as an export's is.
        """
        self._go_to(torch.where(envs, frame, self.frame))
        random, robot = self._task.random, self.robot
        turn, lin_vel, ang_vel = (noise * random.uniform(-1, 1, (3, 3))).unbind(1)
        tilted = frames.quat_mul(frames.quat_from_rotation_vector(0.1 * turn), self.root_quat)
        veer = frames.quat_mul(frames.yaw_quat(self.root_quat), frames.quat_conjugate(frames.yaw_quat(tilted)))
        robot.set_root_state(
            pos=self._at("pos")[:, 0] + torch.nn.functional.pad(self._depths[self.frame] + 0.01 * noise, (2, 0)),
            quat=frames.quat_mul(veer, tilted),
            lin_vel=self._at("lin_vel")[:, 0] + 0.3 * lin_vel,
            ang_vel=self._at("ang_vel")[:, 0] + 0.3 * ang_vel,
            envs=envs,
        )
        pose = self.dof_pos + 0.1 * noise * is_free * random.uniform(-1, 1, len(self.lead))
        robot.set_dof_state(pos=pose.clamp(*robot.dof_pos_limits.unbind(2)), vel=self.dof_vel, envs=envs)

    def advance(self) -> None:
        """Call in `post_physics_step`. An episode ends with its clip, as at a time-out."""
        self._go_to((self.frame + 1).minimum(self._lasts[self.frame]))
        self._task.reset_idx(self.is_finished())

    def is_finished(self) -> torch.Tensor:
        return self.frame == self._lasts[self.frame]

    def link_poses(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The robot's."""
        return self.robot.body_pos.index_select(1, self.links), self.robot.body_quat.index_select(1, self.links)

    def targets(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The clip's poses, moved along the ground and turned about z so that its anchor is the robot's."""
        (pos, quat), anchor = self.link_poses(), slice(self.anchor, self.anchor + 1)
        wanted_pos, wanted_quat = self._at("pos"), self._at("quat")
        turn = frames.yaw_quat(frames.quat_mul(quat[:, anchor], frames.quat_conjugate(wanted_quat[:, anchor])))
        origin = torch.cat([pos[:, anchor, :2], wanted_pos[:, anchor, 2:]], dim=2)
        return frames.compose(origin, turn, wanted_pos - wanted_pos[:, anchor], wanted_quat)

    def pose_errors(self) -> tuple[torch.Tensor, torch.Tensor]:
        """From each link to its target: a vector in the world's frame, and an angle."""
        (pos, quat), (wanted_pos, wanted_quat) = self.link_poses(), self.targets()
        return wanted_pos - pos, frames.angle_between(wanted_quat, quat)

    def body_error(self) -> torch.Tensor:
        """(envs,): the mean distance of the tracked links from their targets."""
        return self.pose_errors()[0].index_select(1, self.tracked).norm(dim=2).mean(1)

    def velocity_errors(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Linear and angular: the clip's, less the robot's."""
        linear, angular = (
            each.index_select(1, self.links) for each in (self.robot.body_lin_vel, self.robot.body_ang_vel)
        )
        return self._at("lin_vel") - linear, self._at("ang_vel") - angular

    def anchor_errors(self) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """From the robot's anchor to the clip's: a vector, an angle, and the part of that angle which is tilt."""
        pos, quat = (each[:, self.anchor] for each in self.link_poses())
        x, y, z, w = frames.quat_mul(self._at("quat")[:, self.anchor], frames.quat_conjugate(quat)).unbind(1)
        across = torch.hypot(x, y)
        angle, tilt = 2 * torch.atan2(torch.hypot(across, z), w.abs()), 2 * torch.atan2(across, torch.hypot(z, w))
        return self._at("pos")[:, self.anchor] - pos, angle, tilt

    def turn(self) -> torch.Tensor:
        """(envs, 6): the clip's root as the robot's sees it, by its x and y axes. An IMU is enough to know it."""
        relative = frames.quat_mul(frames.quat_conjugate(self.robot.root_quat), self.root_quat)
        return frames.matrix_from_quat(relative)[:, :, :2].flatten(1)

    def ghost(self) -> Marker:
        """For `compute_markers`: the robot in the pose of `targets`."""
        pos, quat = self.targets()
        return Marker.ghost(self.robot, pos[:, 0], quat[:, 0], self.dof_pos)

    def _at(self, field: str) -> torch.Tensor:
        return self._links[field][self.frame]

    def _go_to(self, frame: torch.Tensor) -> None:
        self.frame.copy_(frame)
        self.dof_pos.copy_(self._dofs["dof_pos"][frame])
        self.dof_vel.copy_(self._dofs["dof_vel"][frame])
        self.root_quat.copy_(self._at("quat")[:, 0])
