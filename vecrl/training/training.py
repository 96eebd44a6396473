"""One training run, an iteration at a time."""

import contextlib
import time
from typing import Any

import torch

from vecrl.compute.threads import torch_on_one_thread
from vecrl.config.convert import plain
from vecrl.env.faults import Fault
from vecrl.env.task import VecTask, runtime_of
from vecrl.env.waits import WaitFinder
from vecrl.errors import RunError
from vecrl.learn.choice import new_learner
from vecrl.learn.collectives import ALONE, Peers
from vecrl.learn.learner import Tensors
from vecrl.runs.loader import own_networks
from vecrl.training.auto_randomize import AutoRandomize
from vecrl.training.fault_watch import FaultWatch
from vecrl.training.graphs import Replayed, recorder_for
from vecrl.training.learner_env import LearnerEnv
from vecrl.training.readout import Moment, Packer, to_host
from vecrl.training.symmetry import Symmetry
from vecrl.training.teacher import Teacher
from vecrl.training.torchrun import can_be_captured

MOST_ENVS_FOR_ONE_THREAD = 4096  # in a plain step, whose torch calls gain from more threads beyond that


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
        self.task, self.peers, self.teacher = task, peers, teacher
        self.iteration = 0
        self.env_steps = 0
        self.seconds = 0.0
        self.steps_per_iteration = task.num_envs * task.settings.train.rollout_steps * peers.count
        self._device, self._runtime = device, runtime_of(task)
        settings = task.settings
        self.fault_watch = FaultWatch(settings.train)
        self.env = LearnerEnv(task, device, self.fault_watch, debug, teacher)
        if settings.train.auto_randomize and self._runtime.runs_curriculum:
            self.env.auto_randomize = AutoRandomize(task, peers)
        self.first_settings = plain(settings)  # taken now, since a curriculum may change them
        if settings.train.stagger_episodes:
            task.progress_buf = task.random.integers(0, min(settings.env.episode_length, 2**31))
        assert self.env.statistics.life_table
        self.life_table = self.env.statistics.life_table
        self.life_table.leave_out_staggered(task.progress_buf)
        with self._runtime.generators.active():
            observations = self.env.move(self._runtime.refresh_observations())
            learner = new_learner(observations, task.num_actions, settings, peers, own_networks(task))
        self.learner = learner
        self.symmetry = Symmetry(task, learner, peers, self.first_settings)
        self._packer = Packer(learner.state_dict())
        # Packed, and on the host, so that it outlives the GPU's failure.
        self._last_sound_state: list[torch.Tensor] = []

        wants_graphs = settings.train.cuda_graphs and not debug
        self.collect = Replayed(
            "rollout",
            lambda: learner.collect(self.env),
            recorder_for(device) if wants_graphs and task.device == device and self.env.runner.compiles else None,
            learner.collecting,
            owners=(self.env, learner),
            new_watcher=lambda: WaitFinder(device),
        )
        self.update = Replayed(
            "update",
            lambda: learner.update(),
            recorder_for(device) if wants_graphs and can_be_captured(peers, device) else None,
            learner.updating,
            owners=(learner,),
            new_watcher=lambda: WaitFinder(device),
            peers=peers,
        )

    @property
    def step_mode(self) -> str:
        return "graph" if self.collect.is_replayed else "compiled" if self.env.runner.compiles else "python"

    def start_alike(self) -> None:
        """Gives every rank the learner of rank 0."""
        if self.peers.count > 1:
            packed = self.peers.from_first(to_host(self._packer.pack()))
            self.learner.load_state_dict(self._packer.unpack(packed))

    def run_iteration(self) -> dict[str, Any]:
        """Collects and learns once. Returns a line of the log."""
        is_small = self.env.runner.compiles or self.task.num_envs <= MOST_ENVS_FOR_ONE_THREAD
        threads = torch_on_one_thread if is_small and not self.learner.needs_torchs_threads else contextlib.nullcontext
        with threads(), self._runtime.generators.active():
            return self._iterate()

    def rehearse(self) -> None:
        """Runs the policy for one rollout that is neither learned from nor logged."""
        self.learner.begin(0)
        with self._runtime.generators.active():
            self.learner.collect(self.env)
        self.env.statistics.take_totals()

    def refresh_observations(self, all_are_new: bool = False) -> None:
        """Call after environments were reset, or what they observe was changed, between iterations. `all_are_new`
        tells the learner that every episode has just begun, whatever age it was given.
        """
        restarted = self.task.progress_buf == 0
        self.env.statistics.restart(restarted)
        with self._runtime.generators.active():
            self.learner.observe(
                self._runtime.refresh_observations(), torch.ones_like(restarted) if all_are_new else restarted
            )

    def last_sound_state(self) -> Tensors:
        """The learner's, after the last whole iteration. It is empty before the first."""
        return self._packer.unpack(self._last_sound_state) if self._last_sound_state else {}

    def _iterate(self) -> dict[str, Any]:
        start, statistics = time.perf_counter(), self.env.statistics
        self.learner.begin(self.iteration + 1)
        self.learner.reclaim_parameters()
        if self.env.auto_randomize:
            self.env.auto_randomize.begin_iteration()
        self._collect()
        self.learner.reclaim_parameters()
        collected = Moment(self._device)
        could_capture = self.update.may_replay
        losses = self.update()
        if could_capture and not self.update.may_replay and self.collect.is_replayed:
            self.collect.forget()  # on torch 2.11, a failed capture spoils the generator's state that it holds too
        updated = Moment(self._device)
        counts = statistics.take_totals(), self._runtime.faults.count()
        results = [*map(self.peers.add_up, counts), torch.stack(list(losses.values())), *self._packer.pack()]
        outliers = self.env.outlier_watch.find(), self.learner.outliers
        in_terms, in_learner, totals, faults, loss_values, *state = to_host([*outliers, *results])
        seconds, learning_seconds = time.perf_counter() - start, collected.seconds_until(updated)

        # What was learned counts only if the rollout and the update were both sound.
        self.task.sim.core.check_without_waiting()
        self.env.runner.check(wait=False)
        steps, summary = self.steps_per_iteration, statistics.summary_of(totals)
        self.fault_watch.judge(int(faults), self._first_fault() if faults else None, steps)
        self.env.outlier_watch.announce(in_terms, in_learner, self.iteration + 1)
        if not (loss_values.isfinite().all() and state[0].isfinite().all()):
            raise RunError(f"The results of update {self.iteration + 1} are not finite. Lower train.learning_rate.")
        self._last_sound_state = state

        self.iteration += 1
        self.env_steps += steps
        episodes = {"mean_return": summary.mean_return, "mean_length": summary.mean_length}
        curriculum = self._runtime.carried.curriculum_numbers()
        weights, ranges = dict(self.task.reward_weights), self._runtime.randomizer.ranges
        may_change = ranges and (ranges.was_changed or self.env.auto_randomize)
        randomized = {"randomize": ranges.for_log()} if may_change else {}
        if self.env.auto_randomize:
            self.env.auto_randomize.end_iteration(self.iteration)
        if self._runtime.defines("update_curriculum"):
            self._runtime.update_curriculum(self.iteration, episodes | summary.metrics)
            self.refresh_observations()
        self.seconds += time.perf_counter() - start
        return {
            "iteration": self.iteration,
            "env_steps": self.env_steps,
            "seconds": self.seconds,
            **episodes,
            "mean_reward": summary.mean_reward,
            "steps_per_second": steps / seconds,
            "collection_seconds": seconds - learning_seconds,
            "learning_seconds": learning_seconds,
            **dict(zip(losses, loss_values.tolist(), strict=True)),
            "faults": int(faults),
            "rewards": summary.rewards,
            "reward_weights": weights,
            **randomized,
            "terminations": summary.terminations,
            "metrics": summary.metrics,
            **({"curriculum": curriculum} if curriculum else {}),
        }

    def _collect(self) -> None:
        """A graph replays the compiled step's kernels, so it holds only while those do."""
        runner = self.env.runner
        if runner.compiled:
            runner.compiled.count(self.task.settings.train.rollout_steps)
        if self.collect.may_replay and not runner.compiles:
            self.collect.give_up()
        elif self.collect.may_replay and not runner.is_current():
            self.collect.forget()
        self.collect()

    def _first_fault(self) -> Fault | None:
        own = self._runtime.faults.collect()[1]
        return self.peers.from_first(next(filter(None, self.peers.gather(own)), None))
