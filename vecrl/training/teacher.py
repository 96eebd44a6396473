"""Distillation: a student's settings, and the teacher that labels the student's own rollouts (Ross et al. 2011)."""

from collections.abc import Mapping
from typing import Any

import torch

from vecrl.config.convert import convert, plain
from vecrl.config.layers import with_overrides
from vecrl.config.settings import IDEAL_SENSOR, ObservationSettings, SacSettings, Settings, TrainSettings
from vecrl.env.observations import Slot, columns_of
from vecrl.env.task import VecTask, runtime_of
from vecrl.errors import VecrlError, suggest
from vecrl.learn.choice import blank_networks
from vecrl.learn.learner import section
from vecrl.learn.policy import Policy
from vecrl.runs.checkpoint import Checkpoint, TeacherLayout
from vecrl.runs.loader import check_layout, remembering_in, unfit_networks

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
    if saved.train.algorithm == "sac":
        noise = torch.tensor(saved.train.initial_noise * saved.train.sac.target_noise)
    own: dict[str, Any] = (
        STUDENT
        | {"train.sac": plain(SacSettings())}
        | {"train.initial_noise": float(f"{NOISE_SHARE * noise:.2g}") or 1e-3}
    )
    own["train.symmetry"] = None if saved.train.symmetry else False  # the student may see or be something else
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
        is_worse = term.noise > before.noise or term.bias > before.bias or term.delay[1] > before.delay[1]
        if name in taught and (is_worse or term.scale != before.scale or term.history < before.history):
            raise VecrlError(
                f"The teacher sees '{name}', so its scale must stay, its noise, bias and delay cannot grow, and its "
                "history cannot shrink. Leave that out, or return the term under a second name for the student."
            )
        kept = [each for each in term.groups if each not in ("actor", GROUP)]
        new = ["actor"] * (group in term.groups) + kept + [GROUP] * (name in taught)
        changes[name] = {"groups": new} | (IDEAL_SENSOR if set(new) <= {"critic"} else {})
    return with_overrides(settings, {"observations": changes})


class Teacher:
    """A student's checkpoints hold its teacher, so it resumes without the teacher's run."""

    def __init__(self, task: VecTask, run: Checkpoint | None, student: Checkpoint | None, device: torch.device) -> None:
        """The policy of `run`, or else the teacher of `student`."""
        if run:
            check_layout(run, task, groups=())
            train, seen = run.header.settings.get("train", {}), run.header.layout.observations.get("actor", [])
            source, part, layout = run, "learner/networks", TeacherLayout(train, seen, run.header.learner.own_actor)
        elif student and student.header.learner.teacher:
            source, part, layout = student, "teacher", student.header.learner.teacher
        else:
            raise VecrlError("train.algorithm is distill, but there is no teacher. Run: vecrl distill TEACHER_RUN")
        self.layout, stored = layout, section(source.tensors, part)
        self._task, slots = task, [Slot(*slot) for slot in layout.observations]
        self._columns = _newest_frames(task, slots)
        runtime_of(task).runs_curriculum = False  # a teacher is right only for the task that it last saw

        def actor_alone(role: str, inputs: int, outputs: int) -> torch.nn.Module | None:
            is_own = role == "actor" and layout.own_actor
            return runtime_of(task).create_network(role, inputs, outputs, columns_of(slots)) if is_own else None

        shape = convert(TrainSettings, layout.train, "teacher")
        networks = blank_networks(len(self._columns), 1, task.num_actions, shape, actor_alone)
        self.tensors = {name: tensor for name, tensor in stored.items() if not name.startswith("critic")}
        unused = {name: tensor for name, tensor in networks.state_dict().items() if name.startswith("critic")}
        try:
            networks.load_state_dict(self.tensors | unused)
        except RuntimeError:
            raise unfit_networks(source, task) from None
        self._policy = remembering_in(task, Policy(networks, task.settings.env.clip_actions), device)

    def actions(self) -> torch.Tensor:
        """For the task's latest observation, clipped as the task would."""
        return self._policy(runtime_of(self._task).latest[GROUP].index_select(1, self._columns))


def _newest_frames(task: VecTask, wanted: list[Slot]) -> torch.Tensor:
    """The teacher's columns of its group. A student may keep a longer history of a term that both see."""
    slots = runtime_of(task).observations.layout.get(GROUP, [])
    given, places, columns = {slot.name: slot for slot in slots}, columns_of(slots), list[int]()
    for name, size, history in wanted:
        if name not in given or given[name].size != size or given[name].history < history:
            raise VecrlError(
                f"The teacher sees '{name}' (size {size}, history {history}), and the group '{GROUP}' of "
                f"{type(task).__name__} does not give that. Keep the term and its groups as they were."
            )
        columns += range(places[name].start, places[name].start + size * history)
    return torch.tensor(columns, dtype=torch.int64, device=task.device)
