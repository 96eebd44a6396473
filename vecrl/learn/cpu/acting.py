"""`Acting`, by acting.h: one call for each step."""

import torch

from vecrl.compute.threads import kernel_threads
from vecrl.learn.acting import Acting, Means
from vecrl.learn.cpu.columns import scaling_of
from vecrl.learn.cpu.dense import chunks, described
from vecrl.learn.cpu.jobs import Job, padded, struct
from vecrl.learn.memory import Memory
from vecrl.learn.networks import ActorCritic
from vecrl.learn.rollout import Outcome, Rollout


class CpuActing(Acting):
    def __init__(self, networks: ActorCritic, rollout: Rollout, means: Means, memory: Memory | None) -> None:
        super().__init__(networks, rollout, means, memory)
        threads, (_, envs, count) = kernel_threads(), rollout.actions.shape
        actor, actions = described(networks.actor, threads), torch.zeros(count, envs)
        self._actions, self._chunks, self._pack = actions.T, chunks(envs), Job("Pack", network=actor)
        self._act = Job("Act", threads, actor=actor, rollout=struct("Rollout", **vars(rollout)), actions=actions)
        self._act.members.set(envs=envs, critic_size=rollout.critic_observations.shape[2])
        self._act.members.set(log_std=networks.log_std, stds=padded(threads, 2 * count))
        self._outcome = self._act.members.outcome

    def act(self, step: int, before: Outcome | None) -> torch.Tensor:
        if before is None:
            self._pack()
            self._act.members.set(scaling=scaling_of(self._networks.actor_normalizer))
        self._run(step, before, acts=True)
        return self._actions

    def finish(self, steps: int, last: Outcome) -> None:
        self._run(steps, last, acts=False)

    def _run(self, step: int, before: Outcome | None, acts: bool) -> None:
        self._outcome.set(**self._rollout.sources(before))
        self._act(*self._chunks, step=step, acts=acts)
