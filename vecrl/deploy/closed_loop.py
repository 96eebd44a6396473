"""An export as a task's policy, so that an evaluation tests the controller that would go on the robot."""

from pathlib import Path

import torch

from vecrl.deploy.recording import as_array, sensed
from vecrl.deploy.runner import Controller
from vecrl.env.parts import motion_of, robot_of
from vecrl.env.task import VecTask, runtime_of


class ExportedPolicy:
    """The runner builds its own observation from the task's state. The task supplies the user-defined terms."""

    def __init__(self, task: VecTask, export: Path) -> None:
        self._task, self._controller = task, Controller(export, robot_of(task).dof_names, task.num_envs, ramp=False)
        terms = self._controller.manifest["observations"]
        self._own_terms = [term["name"] for term in terms if term["source"] == "user_defined"]

    def __call__(self, _: torch.Tensor) -> torch.Tensor:
        task = self._task
        self._controller.reset(is_new := as_array(task.progress_buf == 0))
        if (clips := self._controller.clips) and (motion := motion_of(task)):
            clips.starts[is_new] = as_array(motion.frame)[is_new]
        terms = runtime_of(task).observation_terms() if self._own_terms else {}
        self._controller.step({name: as_array(terms[name]) for name in self._own_terms}, **sensed(task))
        return torch.tensor(self._controller.actions, device=task.device)
