"""One training run: an iteration at a time, and its state to and from a checkpoint."""

import contextlib
import logging
import math
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any

import torch

import vecrl
from vecrl.config.convert import plain
from vecrl.env.loader import is_built_in, source_files
from vecrl.env.observations import LEARNER_GROUPS
from vecrl.env.task import VecTask
from vecrl.env.terms import Terms
from vecrl.env.watcher import StepWatcher
from vecrl.errors import RunError, VecrlError
from vecrl.learn.networks import SHAPING
from vecrl.learn.ppo import PPO, section
from vecrl.runs.checkpoint import Checkpoint, Header, write_checkpoint
from vecrl.runs.curriculum import python_values, restore_python_values
from vecrl.runs.fault_watch import REMEDY, FaultWatch
from vecrl.runs.restore import check_layout, layout_of, saved_settings
from vecrl.runs.statistics import RecentEpisodes, Statistics

logger = logging.getLogger(__name__)

WATCHED_STEPS = range(2, 10)  # the first two fill caches


def _conditions(settings: dict[str, Any], task_keys: Collection[str]) -> list[Any]:
    """What the environments' state depends on. A task's setting that is newer than a checkpoint has no say."""
    of_task = {key: value for key, value in settings["task"].items() if key in task_keys}
    return [settings["env"]["num_envs"], settings["sim"], settings["randomize"], of_task]


class LearnerEnv:
    """A task as the learner sees it: on the learner's device, and counted."""

    def __init__(self, task: VecTask, device: torch.device, fault_watch: FaultWatch, debug: bool) -> None:
        self._fault_watch = fault_watch
        self.statistics = Statistics(task.num_envs, task.device)
        self._task = task
        self._device = device
        self._watcher = StepWatcher(task) if debug else None
        self._steps = 0

    def move(self, observations: Terms) -> Terms:
        return {group: observations[group].to(self._device) for group in LEARNER_GROUPS}

    def step(self, actions: torch.Tensor) -> tuple[Terms, torch.Tensor, torch.Tensor, torch.Tensor, dict[str, Any]]:
        watcher = self._watcher if self._steps in WATCHED_STEPS else None
        actions = actions.to(self._task.device)
        with watcher.watching() if watcher else contextlib.nullcontext():
            observations, reward, terminated, truncated, info = self._task.step(actions)
        if watcher and self._steps == WATCHED_STEPS[-1]:
            for obstacle in watcher.obstacles:
                logger.warning("A CUDA graph could not replay this task's step: %s.", obstacle)
            if not watcher.obstacles:
                logger.info("A CUDA graph could replay this task's step: it never waits for the device.")
        if self._watcher:
            self._check_every_term(info)
        self._steps += 1
        self.statistics.add(reward, terminated, truncated, info)
        reward, terminated, truncated = (tensor.to(self._device) for tensor in (reward, terminated, truncated))
        final = {"final_observations": self.move(info["final_observations"])}
        return self.move(observations), reward, terminated, truncated, final

    def _check_every_term(self, info: dict[str, Any]) -> None:
        if fault := self._task._faults.collect()[1]:
            self._fault_watch.first = self._fault_watch.first or fault
            raise RunError(f"--debug stops at the first fault: {fault}. {REMEDY}")
        for name, metric in info["metrics"].items():
            values, counted = metric if isinstance(metric, tuple) else (metric, True)
            for env in (~values.isfinite() & counted).nonzero()[:1, 0].tolist():
                raise RunError(
                    f"The metric '{name}' was {values[env]} in env {env} at step {self._task._faults.steps}. Mend it."
                )


class Training:
    def __init__(self, task: VecTask, device: torch.device, debug: bool = False) -> None:
        self.task = task
        self.iteration = 0
        self.env_steps = 0
        self.seconds = 0.0
        self._recent = RecentEpisodes()
        self._last_sound_state: Terms = {}  # the learner's; on the host, so that it outlives a failure of the GPU
        settings = task.settings
        self.fault_watch = FaultWatch(settings.train)
        self._env = LearnerEnv(task, device, self.fault_watch, debug)
        # Taken now, since a curriculum may change both.
        self._settings, self._first_values = plain(settings), python_values(task)
        if settings.train.stagger_episodes:
            task.progress_buf = task.random.integers(0, settings.env.episode_length)
        self.learner = PPO(self._env.move(task._observe_again()), task.num_actions, settings.train, settings.seed)

    def run_iteration(self) -> dict[str, Any]:
        """Collects and learns once. Returns a line of the log."""
        start = time.perf_counter()
        self.learner.collect(self._env, self.iteration + 1)
        summary = self._env.statistics.summarize()
        self.task.sim.check()
        steps, (faults, first_fault) = self.learner.rollout.rewards.numel(), self.task._faults.collect()
        self.fault_watch.judge(faults, first_fault, steps)
        collected = time.perf_counter()
        losses = self.learner.update()
        values = dict(zip(losses, torch.stack(list(losses.values())).tolist(), strict=True))
        state = {name: tensor.detach().to("cpu", copy=True) for name, tensor in self.learner.state_dict().items()}
        numbers = torch.cat([tensor.flatten() for tensor in state.values() if tensor.is_floating_point()])
        if not (all(map(math.isfinite, values.values())) and numbers.isfinite().all()):
            raise RunError(f"The results of update {self.iteration + 1} are not finite. Lower train.learning_rate.")
        self._last_sound_state = state
        learned = time.perf_counter()

        self.iteration += 1
        self.env_steps += steps
        mean_return, mean_length = self._recent.add(summary)
        episodes = {"mean_return": mean_return, "mean_length": mean_length}
        weights = dict(self.task.reward_weights)
        if self.task._defines("update_curriculum"):
            self._update_curriculum(episodes | summary.metrics)
        self.seconds += time.perf_counter() - start
        return {
            "iteration": self.iteration,
            "env_steps": self.env_steps,
            "seconds": self.seconds,
            **episodes,
            "steps_per_second": steps / (learned - start),
            "collection_seconds": collected - start,
            "learning_seconds": learned - collected,
            **values,
            "faults": faults,
            "rewards": summary.rewards,
            "reward_weights": weights,
            "terminations": summary.terminations,
            "metrics": summary.metrics,
        }

    def sample_observations(self) -> torch.Tensor:
        """Runs the policy for one rollout that is neither learned from nor logged."""
        self.learner.collect(self._env, 0)
        self._env.statistics.summarize()
        return self.learner.rollout.actor_observations.flatten(0, 1)

    def rescue(self, path: Path) -> bool:
        """After a failure, saves the last whole iteration's learning. The environments may be in mid-step."""
        worth_saving = bool(self._last_sound_state) and not path.exists()
        if worth_saving:
            self.save(path, with_environments=False)
        return worth_saving

    def save(self, path: Path, with_environments: bool = True) -> None:
        task, statistics = self.task, self._env.statistics
        header = Header(
            vecrl_version=vecrl.__version__,
            task=type(task).__name__,
            task_file=None if is_built_in(type(task)) else str(source_files(type(task))[-1]),
            settings=self._settings,
            layout=layout_of(task),
            assets=task._loaded_assets,
            iteration=self.iteration,
            env_steps=self.env_steps,
            seconds=self.seconds,
            reward_weights=dict(task.reward_weights),
            curriculum={k: v for k, v in python_values(task).items() if v != self._first_values.get(k)},
            recent_episodes=self._recent.batches,
        )
        parts = {"learner": self.learner.state_dict() if with_environments else self._last_sound_state}
        if with_environments:
            parts |= {
                "task": task.state_dict(),
                "statistics": {"returns": statistics.returns, "lengths": statistics.lengths},
            }
        tensors = {f"{part}/{name}": tensor for part, state in parts.items() for name, tensor in state.items()}
        write_checkpoint(Checkpoint(path, header, tensors))

    def restore(self, checkpoint: Checkpoint, overridden: Collection[str]) -> None:
        """What training has adapted carries on, except where a key of `overridden` sets it anew."""
        task, header = self.task, checkpoint.header
        check_layout(checkpoint, task)
        before, now = saved_settings(checkpoint, type(task)), task.settings
        for name in (*SHAPING, "initial_noise"):
            if getattr(before.train, name) != getattr(now.train, name):
                raise VecrlError(f"train.{name} is part of the saved networks, so a resumed run cannot change it.")
        try:
            self.learner.load_state_dict(section(checkpoint.tensors, "learner"))
        except (RuntimeError, KeyError):
            raise VecrlError(f"{checkpoint.path} is damaged: its networks are not whole. Use another one.") from None
        if "train.learning_rate" in overridden or before.train.learning_rate != now.train.learning_rate:
            self.learner.learning_rate.fill_(now.train.learning_rate)
        for name, weight in header.reward_weights.items():
            if f"rewards.{name}" not in overridden and before.rewards.get(name) == now.rewards.get(name):
                task.reward_weights[name] = weight
        kept = {k: v for k, v in header.curriculum.items() if k.replace("cfg.", "task.", 1) not in overridden}
        restore_python_values(task, kept)
        self.iteration, self.env_steps, self.seconds = header.iteration, header.env_steps, header.seconds
        self._recent = RecentEpisodes(header.recent_episodes)
        task._faults.steps.fill_(self.iteration * before.train.rollout_steps)
        if not section(checkpoint.tensors, "task"):
            logger.warning("This checkpoint was saved after a failure, so the environments start afresh.")
            return

        # Saved state holds the gains and masses that `setup` chose, and would undo a change to the task's settings.
        known = header.settings.get("task", {}).keys() | {key.split(".")[1] for key in overridden if key[:5] == "task."}
        robots_changed = set(header.assets.values()) != set(task._loaded_assets.values())
        if robots_changed or _conditions(plain(before), known) != _conditions(self._settings, known):
            logger.warning("The number of environments, their settings or a robot changed, so they start afresh.")
            return
        self.learner.observations = self._env.move(task.load_state_dict(section(checkpoint.tensors, "task")))
        for name in ("returns", "lengths"):
            saved = checkpoint.tensors.get(f"statistics/{name}")
            if saved is None or saved.shape != (task.num_envs,):
                raise VecrlError(f"{checkpoint.path} is damaged: its statistics are not whole. Use another one.")
            getattr(self._env.statistics, name).copy_(saved)

    def _update_curriculum(self, metrics: dict[str, float]) -> None:
        with self.task.random._within("update_curriculum"):
            self.task.update_curriculum(self.iteration, metrics)
        # The hook may have reset environments, or changed what they observe.
        self._env.statistics.restart(self.task.progress_buf == 0)
        self.learner.observations = self._env.move(self.task._observe_again())
