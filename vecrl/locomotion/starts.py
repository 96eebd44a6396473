"""Chooses where in its clips an episode starts."""

import torch

from vecrl.env.parts import register
from vecrl.env.task import VecTask
from vecrl.locomotion.motion import Motion

REMEMBERED = 1999  # failures
RUN_UP = 1.5  # s before a failure, at most


class Starts:
    """Draws frames evenly, or shortly before one of the latest failures. That needs no bins, so it suits any length."""

    def __init__(self, task: VecTask, motion: Motion) -> None:
        self._task, self._motion = task, motion
        self._failed_at = task.add_state("failed_at", reset=None).sub_(1)  # since `learn`; negative for none
        self._failures = (torch.arange(REMEMBERED, device=task.device) + 0.5) / REMEMBERED  # as shares of all frames
        register(task, self)

    def draw(self, envs: torch.Tensor, hard_share: float) -> torch.Tensor:
        """Call in `reset_envs`, before `Motion.start`. `hard_share` of the frames lead up to a failure."""
        task, motion = self._task, self._motion
        place = (motion.frame + 0.5) / motion.num_frames
        torch.where(envs & task.terminated, place, self._failed_at, out=self._failed_at)
        is_hard, run_up = task.random.uniform() < hard_share, task.random.uniform(0, RUN_UP / task.dt).long()
        failure = (self._failures[task.random.integers(0, REMEMBERED)] * motion.num_frames).long()
        frame = torch.where(
            is_hard, failure.clamp_max(motion.num_frames - 1), task.random.integers(0, motion.num_frames)
        )
        return motion.within_clip(frame, -run_up * is_hard)

    def beginnings(self) -> torch.Tensor:
        """The first frame of a clip, for each environment. They take the clips in turn, or an even sample of more."""
        firsts, count = self._motion.first_frames, self._task.num_envs
        envs = torch.arange(count, device=firsts.device)
        return firsts[envs % len(firsts) if count >= len(firsts) else envs * len(firsts) // count]

    def learn(self) -> None:
        """Call in `update_curriculum`."""
        self._failures.copy_(torch.cat([self._failed_at[self._failed_at >= 0], self._failures])[:REMEMBERED])
        self._failed_at.fill_(-1)
