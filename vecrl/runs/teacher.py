"""Distillation: a student's settings, and the teacher that labels the student's own rollouts (Ross et al. 2011)."""

from collections.abc import Mapping
from typing import Any

import torch

from vecrl.config.convert import convert
from vecrl.config.layers import with_overrides
from vecrl.config.settings import ObservationSettings, Settings, TrainSettings
from vecrl.env.task import VecTask
from vecrl.errors import VecrlError, suggest
from vecrl.learn.networks import ActorCritic
from vecrl.learn.ppo import section
from vecrl.runs.checkpoint import Checkpoint
from vecrl.runs.policy import Policy, own_networks, unfit_networks, width_of
from vecrl.runs.restore import check_layout

GROUP = "teacher"
# In place of the teacher's. A GRU learns to remember only as far back as a rollout reaches.
STUDENT = {
    "train.algorithm": "distill",
    "train.max_iterations": 200,
    "train.rollout_steps": 24,
    "train.epochs": 2,
    "train.minibatches": 8,
    "train.learning_rate": 2e-3,
}
ONLY_FOR_PPO = ("train.algorithm", "train.target_kl", "train.clip_ratio", "train.entropy_weight")
NOISE_SHARE = 0.5  # of the teacher's


def student_settings(teacher: Checkpoint, saved: Settings, overrides: Mapping[str, Any], group: str | None) -> Settings:
    """The teacher's actor group becomes `GROUP`, and `group` becomes the actor's."""
    for key in overrides.keys() & ONLY_FOR_PPO:
        raise VecrlError(f"{key} has no effect on distillation. Give it when you fine-tune the student.")
    noise = teacher.tensors.get("learner/networks/log_std", torch.zeros(1)).exp().mean()
    own = STUDENT | {"train.initial_noise": float(f"{NOISE_SHARE * noise:.2g}") or 1e-3}
    settings = with_overrides(with_overrides(saved, own), overrides)
    layout = teacher.header.layout.observations
    taught = [name for name, _, _ in layout.get("actor", [])]
    terms = {name: ObservationSettings() for slots in layout.values() for name, _, _ in slots} | settings.observations
    groups = list(dict.fromkeys(each for term in terms.values() for each in term.groups))
    group = group or ("student" if "student" in groups else "actor")
    if group not in groups:
        raise VecrlError(f"No term is in the group '{group}'. {suggest(group, groups)}")
    changes = {}
    for name, term in terms.items():
        before = saved.observations.get(name, ObservationSettings())
        if name in taught and (term.scale, term.history) != (before.scale, before.history):
            raise VecrlError(f"The teacher sees '{name}', so its scale and history must stay. Leave them out.")
        kept = [each for each in term.groups if each not in ("actor", GROUP)]
        new = ["actor"] * (group in term.groups) + kept + [GROUP] * (name in taught)
        changes[name] = {"groups": new} | ({"noise": 0} if set(new) <= {"critic"} else {})
    return with_overrides(settings, {"observations": changes})


class Teacher:
    """A student's checkpoints hold its teacher, so it resumes without the teacher's run."""

    def __init__(
        self, task: VecTask, source: Checkpoint, part: str, train: dict[str, Any], device: torch.device
    ) -> None:
        self.settings, self.tensors = train, section(source.tensors, part)
        self._task = task

        def actor_alone(role: str, inputs: int, outputs: int) -> torch.nn.Module | None:
            return own_networks(task, {"actor": GROUP})(role, inputs, outputs) if role == "actor" else None

        if GROUP not in task._layout:
            raise VecrlError(
                f"A student's teacher sees the group '{GROUP}', which is gone. Leave the groups as they were."
            )
        shape = convert(TrainSettings, train, "teacher")
        networks = ActorCritic(width_of(task, GROUP), 1, task.num_actions, shape, 0, actor_alone)
        self.tensors = {name: tensor for name, tensor in self.tensors.items() if not name.startswith("critic")}
        unused = {name: tensor for name, tensor in networks.state_dict().items() if name.startswith("critic")}
        try:
            networks.load_state_dict(self.tensors | unused)
        except RuntimeError:
            raise unfit_networks(source, task) from None
        self._policy = Policy(task, networks, device)

    @classmethod
    def of(cls, task: VecTask, run: Checkpoint | None, student: Checkpoint | None, device: torch.device) -> "Teacher":
        """The policy of `run`, or else the teacher of `student`."""
        if run:
            check_layout(run, task, {"actor": GROUP})
            return cls(task, run, "learner/networks", run.header.settings.get("train", {}), device)
        if student and student.header.teacher is not None:
            return cls(task, student, "teacher", student.header.teacher, device)
        raise VecrlError("train.algorithm is distill, but there is no teacher. Run: vecrl distill TEACHER_RUN")

    def actions(self) -> torch.Tensor:
        """For the task's latest observation, clipped as the task would."""
        actions, bound = self._policy(self._task._observations[GROUP]), self._task.settings.env.clip_actions
        return actions if bound is None else actions.clamp(-bound, bound)
