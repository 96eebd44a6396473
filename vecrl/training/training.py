"""One training run: an iteration at a time, and its state to and from a checkpoint."""

import logging
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import torch

import vecrl
from vecrl.config.convert import plain
from vecrl.env.faults import Fault
from vecrl.env.loader import is_built_in, source_files
from vecrl.env.statistics import RecentEpisodes
from vecrl.env.task import VecTask, runtime_of
from vecrl.env.waits import WaitFinder
from vecrl.env.watcher import StepWatcher, changes, snapshot
from vecrl.errors import RunError, VecrlError
from vecrl.learn.collectives import ALONE, Peers
from vecrl.learn.homes import Homes
from vecrl.learn.networks import SHAPING
from vecrl.learn.ppo import PPO, section
from vecrl.runs.checkpoint import Checkpoint, Header, write_checkpoint
from vecrl.runs.policy import POLICY_STATE, own_networks, unfit_networks
from vecrl.runs.python_state import python_values, restore_python_values
from vecrl.runs.restore import check_layout, layout_of, saved_settings
from vecrl.training.fault_watch import FaultWatch
from vecrl.training.graphs import Replayed, Result, recorder_for
from vecrl.training.learner_env import LearnerEnv
from vecrl.training.readout import Moment, Packer, to_host
from vecrl.training.teacher import Teacher
from vecrl.training.torchrun import can_be_captured

logger = logging.getLogger(__name__)


def _conditions(settings: dict[str, Any], task_keys: Collection[str]) -> list[Any]:
    """What the environments' state depends on. A task's setting that is newer than a checkpoint has no say."""
    of_task = {key: value for key, value in settings["task"].items() if key in task_keys}
    return [settings["env"]["num_envs"], settings["sim"], settings["randomize"], of_task]


def _rank_prefix(rank: int) -> str:
    return f"rank_{rank}/" if rank else ""


def _watched(work: Callable[[], Result], watcher: StepWatcher | WaitFinder) -> tuple[Result, list[str]]:
    with watcher.watching():
        result = work()
    return result, watcher.obstacles


class Training:
    """With several peers, each has a task of its own, and rank 0 alone writes."""

    def __init__(
        self,
        task: VecTask,
        device: torch.device,
        debug: bool = False,
        peers: Peers = ALONE,
        teacher: Teacher | None = None,
    ) -> None:
        self.task, self.peers, self._teacher = task, peers, teacher
        self.iteration = 0
        self.env_steps = 0
        self.seconds = 0.0
        self._device = device
        self._recent = RecentEpisodes()
        settings = task.settings
        self.fault_watch = FaultWatch(settings.train)
        self._env = LearnerEnv(task, device, self.fault_watch, debug, teacher)
        # Taken now, since a curriculum may change both.
        self._settings, self._first_values = plain(settings), python_values(task)
        if settings.train.stagger_episodes:
            task.progress_buf = task.random.integers(0, settings.env.episode_length)
        observations = self._env.move(runtime_of(task).refresh_observations())
        self.learner = learner = PPO(
            observations, task.num_actions, settings.train, settings.seed, peers, own_networks(task)
        )
        self._homes = [Homes(getattr(learner.networks, role)) for role in learner.networks.own_roles]
        self._packer = Packer(learner.state_dict())
        # Packed, and on the host, so that it outlives the GPU's failure.
        self._last_sound_state: list[torch.Tensor] = []

        wants_graphs = settings.train.cuda_graphs and not debug
        self.collect = Replayed(
            "rollout",
            self._collect,
            recorder_for(device) if wants_graphs and task.device == device else None,
            learner.noise,
            owners=(self._env, learner),
            outputs=list(vars(learner.rollout).values()),
            watch=lambda work: _watched(work, StepWatcher(task)),
        )
        self.update = Replayed(
            "update",
            lambda: learner.update(),
            recorder_for(device) if wants_graphs and can_be_captured(peers, device) else None,
            learner.shuffling,
            owners=(learner,),
            outputs=[learner.optimizer.parameters],
            watch=lambda work: _watched(work, WaitFinder(device)),
            peers=peers,
        )
        self._reads_weights = False  # whether a step uses a reward's weight as a Python number
        self._told_of_change = False
        if self.collect.may_replay:
            runtime_of(task).prepare_for_replay()

    def start_alike(self) -> None:
        """Gives every rank the learner of rank 0."""
        if self.peers.count > 1:
            packed = self.peers.from_first(to_host(self._packer.pack()))
            self.learner.load_state_dict(self._packer.unpack(packed))

    def run_iteration(self) -> dict[str, Any]:
        """Collects and learns once. Returns a line of the log."""
        start, statistics = time.perf_counter(), self._env.statistics
        self.learner.begin(self.iteration + 1)
        self._bring_back_parameters()
        self.collect()
        self._bring_back_parameters()
        self.task.sim.core.invalidate()  # a replay moves the robots unseen
        collected = Moment(self._device)
        could_capture = self.update.may_replay
        losses = self.update()
        if could_capture and not self.update.may_replay and self.collect.is_replayed:
            self.collect.forget()  # on torch 2.11, a failed capture spoils the generator's state that it holds too
        updated = Moment(self._device)
        counts = [
            self.peers.add_up(tensor)
            for tensor in (statistics.take_totals(), runtime_of(self.task).faults.count.clone())
        ]
        totals, faults, loss_values, *state = to_host(
            [*counts, torch.stack(list(losses.values())), *self._packer.pack()]
        )
        seconds, learning_seconds = time.perf_counter() - start, collected.seconds_until(updated)

        # What was learned counts only if the rollout and the update were both sound.
        self.task.sim.core.check_without_waiting()
        steps, summary = self.learner.rollout.rewards.numel() * self.peers.count, statistics.summary_of(totals)
        self.fault_watch.judge(int(faults), self._first_fault() if faults else None, steps)
        if not (loss_values.isfinite().all() and state[0].isfinite().all()):
            raise RunError(f"The results of update {self.iteration + 1} are not finite. Lower train.learning_rate.")
        self._last_sound_state = state

        self.iteration += 1
        self.env_steps += steps
        mean_return, mean_length = self._recent.add(summary)
        episodes = {"mean_return": mean_return, "mean_length": mean_length}
        weights = dict(self.task.reward_weights)
        if runtime_of(self.task).defines("update_curriculum"):
            self._update_curriculum(episodes | summary.metrics)
        self.seconds += time.perf_counter() - start
        return {
            "iteration": self.iteration,
            "env_steps": self.env_steps,
            "seconds": self.seconds,
            **episodes,
            "steps_per_second": steps / seconds,
            "collection_seconds": seconds - learning_seconds,
            "learning_seconds": learning_seconds,
            **dict(zip(losses, loss_values.tolist(), strict=True)),
            "faults": int(faults),
            "rewards": summary.rewards,
            "reward_weights": weights,
            "terminations": summary.terminations,
            "metrics": summary.metrics,
        }

    def sample_observations(self) -> torch.Tensor:
        """Runs the policy for one rollout that is neither learned from nor logged."""
        self.learner.begin(0)
        self._collect()
        self._env.statistics.take_totals()
        return self.learner.rollout.actor_observations[:-1].flatten(0, 1)

    def rescue(self, path: Path) -> bool:
        """After a failure, saves the last whole iteration's learning. The environments may be in mid-step."""
        worth_saving = bool(self._last_sound_state) and not path.exists()
        if worth_saving:
            self.save(path, with_environments=False)
        return worth_saving

    def save(self, path: Path, with_environments: bool = True) -> None:
        """With the environments, every rank must call it."""
        task = self.task
        parts = {
            "learner": self.learner.state_dict() if with_environments else self._packer.unpack(self._last_sound_state)
        }
        if self._teacher:
            parts["teacher"] = self._teacher.tensors
        if with_environments:
            own = {"task": task.state_dict(), "statistics": self._episodes_under_way()}
            on_host = {part: {name: tensor.cpu() for name, tensor in state.items()} for part, state in own.items()}
            for rank, theirs in enumerate(self.peers.gather(on_host)):
                parts |= {_rank_prefix(rank) + part: state for part, state in theirs.items()}
        if self.peers.rank:
            return
        header = Header(
            vecrl_version=vecrl.__version__,
            task=type(task).__name__,
            task_file=None if is_built_in(type(task)) else str(source_files(type(task))[-1]),
            settings=self._settings,
            layout=layout_of(task),
            assets=runtime_of(task).assets.assets,
            iteration=self.iteration,
            env_steps=self.env_steps,
            seconds=self.seconds,
            reward_weights=dict(task.reward_weights),
            curriculum={k: v for k, v in python_values(task).items() if v != self._first_values.get(k)},
            recent_episodes=self._recent.batches,
            own_actor="actor" in self.learner.networks.own_roles,
            teacher=self._teacher.layout if self._teacher else None,
        )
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
            raise unfit_networks(checkpoint, task) from None
        if before.train.algorithm != now.train.algorithm:
            self.learner.forget_gradients()
        if "train.learning_rate" in overridden or before.train.learning_rate != now.train.learning_rate:
            self.learner.optimizer.learning_rate.fill_(now.train.learning_rate)
        for name, weight in header.reward_weights.items():
            if f"rewards.{name}" not in overridden and before.rewards.get(name) == now.rewards.get(name):
                task.reward_weights[name] = weight
        kept = {k: v for k, v in header.curriculum.items() if k.replace("cfg.", "task.", 1) not in overridden}
        restore_python_values(task, kept)
        self.iteration, self.env_steps, self.seconds = header.iteration, header.env_steps, header.seconds
        self._recent = RecentEpisodes(header.recent_episodes)
        runtime_of(task).faults.steps.fill_(self.iteration * before.train.rollout_steps)
        if not section(checkpoint.tensors, "task"):
            logger.warning("This checkpoint was saved after a failure, so the environments start afresh.")
            return
        prefix = _rank_prefix(self.peers.rank)
        if not section(checkpoint.tensors, f"{prefix}task"):
            return  # the run had fewer ranks

        # Saved state holds the gains and masses that `setup` chose, and would undo a change to the task's settings.
        known = header.settings.get("task", {}).keys() | {key.split(".")[1] for key in overridden if key[:5] == "task."}
        robots_changed = set(header.assets.values()) != set(runtime_of(task).assets.assets.values())
        if robots_changed or _conditions(plain(before), known) != _conditions(self._settings, known):
            logger.warning("The number of environments, their settings or a robot changed, so they start afresh.")
            return
        state = section(checkpoint.tensors, f"{prefix}task")
        if not self._teacher:  # a student that is fine-tuned has none any more
            state.pop(f"state/{POLICY_STATE}", None)
        self.learner.rollout.observe(task.load_state_dict(state))
        for name, tensor in self._episodes_under_way().items():
            saved = checkpoint.tensors.get(f"{prefix}statistics/{name}")
            if saved is None or saved.shape != tensor.shape:
                raise VecrlError(f"{checkpoint.path} is damaged: its statistics are not whole. Use another one.")
            tensor.copy_(saved)

    def look_again(self) -> None:
        """Call after environments were reset, or what they observe was changed, between iterations."""
        fresh = self.task.progress_buf == 0
        self._env.statistics.restart(fresh)
        self.learner.rollout.observe(runtime_of(self.task).refresh_observations())
        if self.learner.memory:
            self.learner.memory.latest.masked_fill_(fresh[:, None].to(self._device), 0)

    def _episodes_under_way(self) -> dict[str, torch.Tensor]:
        statistics, memory = self._env.statistics, self.learner.memory
        return {"returns": statistics.returns, "lengths": statistics.lengths} | (
            {"memory": memory.latest} if memory else {}
        )

    def _collect(self) -> None:
        self.task.sim.core.invalidate()  # so that a graph works out all that it reads
        self.task.reward_weights.was_read = False
        self.learner.collect(self._env)
        self._reads_weights = self.task.reward_weights.was_read

    def _bring_back_parameters(self) -> None:
        """A task's hook may have moved one, which a replay would not see."""
        for homes in self._homes:
            homes.bring_back()

    def _first_fault(self) -> Fault | None:
        own = runtime_of(self.task).faults.collect()[1]
        return self.peers.from_first(next(filter(None, self.peers.gather(own)), None))

    def _update_curriculum(self, metrics: dict[str, float]) -> None:
        before = snapshot(self.task) if self.collect.may_replay else None
        with runtime_of(self.task).streams.within("update_curriculum"):
            self.task.update_curriculum(self.iteration, metrics)
        self.look_again()
        if before is not None:
            changed = changes(before, snapshot(self.task))
            self._note_changes([name for name in changed if self._reads_weights or "reward_weights" not in name])

    def _note_changes(self, names: list[str]) -> None:
        """A graph holds the Python values and the tensors that were there when it was captured."""
        if names:
            self.collect.forget()
        if names and not self._told_of_change:
            self._told_of_change = True
            logger.warning(
                "update_curriculum changed %s, so the rollout runs without a CUDA graph until such changes pause. "
                "A value that changes often belongs in a tensor.",
                names[0],
            )
