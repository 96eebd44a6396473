"""A saved run under its `play` settings, with any overrides."""

import functools
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from vecrl.api.hosting import Hardware, Say, say_nothing
from vecrl.api.overrides import stored_models, with_files
from vecrl.compute.pool import usable_cores
from vecrl.config.convert import plain
from vecrl.config.layers import for_evaluation, with_ideal_sensors, with_overrides
from vecrl.config.settings import RandomizeSettings, Settings
from vecrl.env.loader import build
from vecrl.env.parts import Axis, commands_of
from vecrl.env.randomizer import move_into_ranges
from vecrl.env.task import VecTask, runtime_of
from vecrl.errors import VecrlError, quiet, suggest
from vecrl.runs.edits import setting_changes
from vecrl.runs.loader import SavedRun, remembering_in
from vecrl.support.extras import import_extra

FORMATS = {"vecrl": "export", "unitree": "unitree_export"}  # each with its module in vecrl.deploy
ONNX = "onnx onnxruntime"
ENGINES = ("vecrl", "mujoco")
EXPORT_ENVS, RECORDED_ENVS = 32, 16


@dataclass(frozen=True)
class Player:
    saved: SavedRun
    hardware: Hardware
    overrides: dict[str, Any] = field(default_factory=dict)  # these win over the `play` section
    underneath: dict[str, Any] = field(default_factory=dict)  # and that wins over these
    reads_robot: bool = False  # whether `task.robot` is read from its file even though the checkpoint holds the model
    say: Say = say_nothing

    @functools.cached_property
    def _layers(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """`underneath` and `overrides`, after the files that they name were read."""
        return with_files(self.underneath, self.saved), with_files(self.overrides, self.saved)

    def settings(self) -> Settings:
        lower, upper = self._layers
        return for_evaluation(with_overrides(self.saved.settings(), lower), upper)

    @property
    def sets_num_envs(self) -> bool:
        return bool({"env.num_envs", "play.num_envs"} & self.overrides.keys()) or "play.num_envs" in self.underneath

    def changed(self, overrides: Mapping[str, Any]) -> "Player":
        return replace(self, overrides=self.overrides | dict(overrides))

    def make_task(self, settings: Settings | None = None) -> VecTask:
        settings, assets = (
            settings or self.settings(),
            stored_models(self.saved.header, self.overrides, self.reads_robot),
        )
        task = build(self.saved.task_class, settings, self.hardware.sim_device, self.hardware.num_threads, assets)
        pinned = [f"task.{name}" for name in settings.play.task]
        # The file that trained a run gives the values that its curriculum started from, which are no change.
        stored, (underneath, upper) = self.saved.settings(), self._layers
        lower = with_overrides(stored, underneath)
        self.saved.restore_curriculum(task, [*setting_changes(plain(stored), plain(lower)), *upper, *pinned])
        with quiet():  # it said what there was to say in training
            move_into_ranges(_unused_draws(stored, settings, upper), task.sim)
        runtime_of(task).runs_curriculum = False
        if self.saved.carries_values:
            with runtime_of(task).generators.active():
                runtime_of(task).refresh_observations()
        self.tell_of_edits(task)
        return task

    def recorded_envs(self, task: VecTask) -> int:
        """All of them if their number was asked for. The usual thousand would fill gigabytes."""
        return task.num_envs if self.sets_num_envs else min(task.num_envs, RECORDED_ENVS)

    def tell_of_edits(self, task: VecTask) -> None:
        self.saved.tell_of_edits(task, with_files(self.underneath | self.overrides, self.saved))

    def export(
        self, folder: Path, format: str = "vecrl", motors: Sequence[str] | None = None
    ) -> tuple[dict[str, Any], float]:
        """Returns the manifest, or in Unitree's format the content of deploy.yaml; and the runner's largest error."""
        exporting, settings = exporter(format, motors), self.settings()
        exporting.check_destination(folder)
        fixed = {name: entry for name, entry in settings.randomize.items() if _draws_one_value(entry)}
        nominal = replace(with_ideal_sensors(settings), randomize=fixed)
        with quiet():
            task = self.make_task(with_overrides(nominal, {"env.num_envs": EXPORT_ENVS}))
            extras = (self._trained_commands(), motors) if format == "unitree" else ()
        self.tell_of_edits(task)
        with runtime_of(task).generators.active():
            return exporting.export(task, self.saved.policy(task), folder, *extras)

    def _trained_commands(self) -> Sequence[Axis]:
        """Their ranges as training left them, which the `play` section may exceed."""
        stored = with_overrides(self.saved.settings(), {"env.num_envs": 1})
        task = Player(self.saved, self.hardware).make_task(replace(stored, play=replace(stored.play, task={})))
        return commands.axes if (commands := commands_of(task)) else ()

    def controller(self, task: VecTask, engine: str) -> Callable[[torch.Tensor], torch.Tensor]:
        """For a task from `make_task`. With MuJoCo, that takes over the task's physics."""
        if engine not in ENGINES:
            raise VecrlError(f"engine cannot be {engine!r}. {suggest(engine, ENGINES)}")
        if engine == "mujoco":
            mujoco_backend().take_over(task, self.hardware.num_threads or usable_cores())
            if exported := self._exported_policy(task):
                return exported
        return remembering_in(task, self.saved.policy(task), self.hardware.rl_device)

    def _exported_policy(self, task: VecTask) -> Callable[[torch.Tensor], torch.Tensor] | None:
        """Where it can be, so that MuJoCo tests what would go on the robot."""
        if task.settings.observations != with_ideal_sensors(task.settings).observations:
            self.say("The policy plays without an export, since the runner does not simulate the sensors' errors.")
            return None
        with tempfile.TemporaryDirectory() as folder:
            try:
                self.export(Path(folder))
            except VecrlError as error:
                self.say(f"The policy plays without an export. {error}")
                return None
            return import_extra("vecrl.deploy.closed_loop", "--export", ONNX).ExportedPolicy(task, Path(folder))


def _draws_one_value(entry: RandomizeSettings) -> bool:
    """As a sweep's entry does. A weaker motor must be weaker in the export that MuJoCo plays, too."""
    return len({*(entry.scale or entry.add or entry.set or ())}) == 1


def _unused_draws(trained: Settings, now: Settings, overridden: Collection[str]) -> dict[str, RandomizeSettings]:
    """The run's entries for the parameters that are now neither randomised nor given, as in task.stiffness=30."""
    taken = {entry.parameter or name for name, entry in now.randomize.items()}
    taken |= {key.split(".")[1] for key in overridden if key.startswith("task.")}
    return {name: entry for name, entry in trained.randomize.items() if (entry.parameter or name) not in taken}


def exporter(format: str, motors: Sequence[str] | None = None) -> Any:
    """The module that writes that format."""
    if not isinstance(format, str) or format not in FORMATS:
        raise VecrlError(f"format cannot be {format!r}. {suggest(format, FORMATS)}")
    if motors is not None and format != "unitree":
        raise VecrlError("--motors acts only with --format unitree. Add that, or leave it out.")
    return import_extra(f"vecrl.deploy.{FORMATS[format]}", "--export", ONNX)


def mujoco_backend() -> Any:
    return import_extra("vecrl.mujoco_bridge.backend", "--engine mujoco", '"mujoco>=4.2"')
