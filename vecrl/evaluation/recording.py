"""Records every step of a task to a NumPy archive."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vecrl.env.observations import columns_of
from vecrl.env.parts import commands_of
from vecrl.env.task import VecTask, runtime_of
from vecrl.errors import RunError, VecrlError
from vecrl.runs.loader import POLICY_STATE
from vecrl.support import checks
from vecrl.support.files import MEBIBYTE, patiently
from vecrl.support.outputs import check_output, writing

FORMAT_VERSION = 1
MOST_HELD = 64 * MEBIBYTE  # on the device; moving it to disk is the only synchronisation
OF_ROOT = {"root_pos": "m", "root_quat": "xyzw", "root_lin_vel": "m/s", "root_ang_vel": "rad/s"}
OF_ROOT |= {"root_lin_vel_local": "m/s", "root_ang_vel_local": "rad/s"}
OF_BODIES = {"body_pos": "m", "body_quat": "xyzw", "body_lin_vel": "m/s", "body_ang_vel": "rad/s"}
OF_BODIES |= {"contact_force": "N", "mass": "kg", "com": "m", "friction": ""}
# For a hinge, and for a slide.
OF_DOFS = {"dof_pos": ("rad", "m"), "dof_vel": ("rad/s", "m/s"), "dof_force": ("N m", "N"), "dof_targets": ("rad", "m")}
# Buffers that have another name in a recording, or are no part of the task.
NOT_STATE = ("progress_buf", "terminated", "reset_buf", "rew_buf", "actions", "last_actions", POLICY_STATE)


@contextlib.contextmanager
def record(task: VecTask, path: str | os.PathLike[str], num_envs: int | None = None) -> Iterator[None]:
    """Writes each step that `task` takes meanwhile to an .npz file. `num_envs` keeps only the first so many."""
    if not isinstance(task, VecTask):
        raise VecrlError(f"record takes a task from vecrl.make or Run.make_task, or an adaptor's .task, not {task!r}.")
    path = checks.path("record: path", path)
    count = task.num_envs if num_envs is None else checks.integer("record: num_envs", num_envs, at_least=1)
    check_output("The recording", path, (".npz",))
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = tempfile.TemporaryDirectory(prefix=".recording", dir=path.parent, ignore_cleanup_errors=True)
    with draft, contextlib.closing(_Recorder(task, min(count, task.num_envs), Path(draft.name), path)) as recorder:
        try:
            yield
        except RunError:  # the recording may show what went wrong
            recorder.save()
            raise
        recorder.save()


class _Recorder:
    """A listener, and so it sees a finished environment before the reset."""

    def __init__(self, task: VecTask, count: int, draft: Path, path: Path) -> None:
        self._task, self._count, self._draft, self._path = task, count, draft, path
        self._runtime, self._commands = runtime_of(task), commands_of(task)
        self._actors = [task.sim.actor(name) for name in task.sim.actor_names]
        self._start = self._copied(self._states())
        self._held: list[dict[str, torch.Tensor]] = []
        self._layout: dict[str, tuple[np.dtype[Any], tuple[int, ...]]] = {}  # of one step of each array on disk
        self._steps = 0
        self._episode = task.progress_buf.new_zeros(count)
        self._is_over = torch.zeros_like(self._episode, dtype=torch.bool)  # the next step begins another episode
        self._runtime.listeners.append(self._note_step)
        self._runtime.reset_listeners.append(self._note_reset)

    def close(self) -> None:
        self._runtime.listeners.remove(self._note_step)
        self._runtime.reset_listeners.remove(self._note_reset)

    def save(self) -> None:
        """The file appears whole or not at all."""
        if not self._steps:
            raise VecrlError(f"The task took no step while it was recorded, so {self._path} was not written.")
        self._flush()
        arrays: dict[str, Any] = {f"start/{name}": tensor.cpu().numpy() for name, tensor in self._start.items()}
        with writing(self._path):
            for index, (name, (dtype, shape)) in enumerate(self._layout.items()):
                arrays[name] = np.memmap(self._draft / str(index), dtype, "r", shape=(self._steps, *shape))
            np.savez(self._draft / "whole.npz", **arrays, **self._descriptions())
            patiently(lambda: (self._draft / "whole.npz").replace(self._path))

    def _note_step(self, info: Mapping[str, Any]) -> None:
        task = self._task
        now = {
            "actions": task.actions,
            "reward": task.rew_buf,
            "done": task.reset_buf,
            "terminated": task.terminated,
            "fault": info["faults"],
            "time": task.progress_buf.double() * task.dt,
            **({"command": self._commands.followed} if self._commands else {}),
            **{f"observations/{group}": tensor for group, tensor in self._runtime.latest.items()},
            **{f"next_observations/{group}": tensor for group, tensor in info["final_observations"].items()},
            **{f"rewards/{name}": term for name, term in info["rewards"].items()},
            **{f"terminations/{name}": cause for name, cause in info["terminations"].items()},
        }
        for name, metric in info["metrics"].items():
            now[f"metrics/{name}"] = metric[0].where(metric[1], torch.nan) if isinstance(metric, tuple) else metric
        self._episode += self._is_over
        step = self._copied(now | self._states() | {"episode": self._episode})
        self._is_over.copy_(step["done"])
        self._held.append(step)
        self._steps += 1
        if len(self._held) * sum(tensor.nbytes for tensor in step.values()) > MOST_HELD:
            self._flush()

    def _note_reset(self, envs: torch.Tensor) -> None:
        if self._steps:
            self._is_over |= envs[: self._count]
        else:
            self._start = self._copied(self._states())

    def _states(self) -> dict[str, torch.Tensor]:
        fields = (*OF_ROOT, *OF_DOFS, *OF_BODIES)
        states = {f"{actor.name}/{name}": actor.rows.fields[name] for actor in self._actors for name in fields}
        buffers = self._runtime.buffers.tensors
        return states | {f"state/{name}": each for name, each in buffers.items() if name not in NOT_STATE}

    def _copied(self, tensors: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """Without empty ones, such as the joints of a ball. NumPy has no bfloat16."""
        rows = {name: each[: self._count] for name, each in tensors.items() if each.numel()}
        return {name: each.float() if each.dtype == torch.bfloat16 else each.clone() for name, each in rows.items()}

    def _flush(self) -> None:
        for index, name in enumerate(self._held[0] if self._held else ()):
            steps = torch.stack([step[name] for step in self._held]).cpu().numpy()
            self._layout[name] = steps.dtype, steps.shape[1:]
            with writing(self._path), (self._draft / str(index)).open("ab") as file:
                file.write(steps.tobytes())
        self._held.clear()

    def _descriptions(self) -> dict[str, Any]:
        """The names of the columns, and the units. All of it is plain text or numbers, so it loads without pickle."""
        task, units = self._task, {"time": "s", "dt": "s", "gravity": "m/s^2"}
        found = {"format_version": FORMAT_VERSION, "dt": task.dt, "gravity": task.sim.core.blueprint.gravity}
        found |= {"task": type(task).__name__, "actors": task.sim.actor_names}
        for actor in self._actors:
            slides = [dof.kind == "slide" for dof in actor.rows.asset.dofs]
            found[f"{actor.name}/body_names"] = actor.body_names
            found[f"{actor.name}/dof_names"] = np.array(actor.dof_names, str)
            of_dofs = {name: _listed([pair[slide] for slide in slides]) for name, pair in OF_DOFS.items() if slides}
            units |= {f"{actor.name}/{name}": unit for name, unit in (OF_ROOT | of_dofs | OF_BODIES).items()}
        for group, slots in self._runtime.observations.layout.items():
            columns = columns_of(slots).items()
            found[f"observation_names/{group}"] = [name for name, at in columns for _ in range(at.start, at.stop)]
        if self._commands:
            found["command_names"] = [axis.name for axis in self._commands.axes]
            units["command"] = _listed([axis.unit for axis in self._commands.axes])
        return found | {"units": list(units.items())}


def _listed(units: list[str]) -> str:
    """One for each column, unless they are all alike."""
    return ", ".join(units if len(set(units)) > 1 else units[:1])
