"""Finds environments whose numbers have gone bad, counts them, and keeps the evidence of each one's first fault.

A step does the same for every environment, so it compiles. Only `collect` and the first warning look across them.
"""

import itertools
import logging
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from vecrl.compiled.graph import MOST_COLUMNS
from vecrl.compute.tracing import tracer
from vecrl.env.terms import LARGEST, Terms
from vecrl.physics.layout import PARAMETERS, STATE
from vecrl.sim.sim import Sim

logger = logging.getLogger(__name__)

FARTHEST = 1e7  # m or rad
# Most of the state need not be copied in every step: physics only writes the first, and the second is seldom set.
RESULTS = ("last_root_quat", "last_dof_pos", "last_dof_vel", "dof_force", "contact_force")
PUSHES = ("external_force", "external_torque")
PHYSICS, REWARDS, OBSERVATIONS = 1, 2, 3  # the places that can go bad


@dataclass(frozen=True)
class Fault:
    culprit: str
    env: int
    step: int
    evidence: Terms  # the simulator's state for that one environment as physics began, and "actions"

    def __str__(self) -> str:
        return f"{self.culprit} in env {self.env} at step {self.step}"


class Faults:
    """Its tensors have the environments last."""

    def __init__(
        self, sim: Sim, max_speed: float, actions: torch.Tensor, rewards: Sequence[str], observed: Sequence[str]
    ) -> None:
        """`observed` names the term of each number that `note_observations` gets."""
        self._sim, self._max_speed, self._actions = sim, max_speed, actions.T
        layout = sim.core.model.layout
        self._rows, self._states = layout.rows, layout.row_count(STATE)
        self._table = table = sim.core.table.memory[: layout.row_count(STATE | PARAMETERS), : sim.num_envs]
        self._positions, self._speeds = table[: self._rows["dof_pos"].stop], table[self._rows["dof_vel"]]
        self._pushes = slice(self._rows[PUSHES[0]].start, self._rows[PUSHES[1]].stop)
        runs = [
            list(names) for kept, names in itertools.groupby(STATE, lambda name: name not in RESULTS + PUSHES) if kept
        ]
        self._always_kept = [slice(self._rows[run[0]].start, self._rows[run[-1]].stop) for run in runs]
        self._names = {
            REWARDS: [*(f"the reward '{name}'" for name in rewards), "total_reward"],
            OBSERVATIONS: [f"the observation '{name}'" for name in observed],
        }
        self.envs = torch.zeros(sim.num_envs, dtype=torch.bool, device=sim.device)  # those of this step
        self._unsettled = torch.zeros_like(self.envs)  # those found since the last `settle`
        self.steps = torch.zeros_like(self.envs, dtype=torch.int64)
        self._counts = torch.zeros_like(self.envs, dtype=torch.int32)
        # The evidence stands still from an environment's first fault until `collect`.
        self._places, self._kept_steps = torch.zeros_like(self._counts), torch.zeros_like(self.steps)
        self._kept_table, self._kept_actions = self._new_rows(len(table)), self._new_rows(len(self._actions))
        self._kept_values = {place: self._new_rows(len(names)) for place, names in self._names.items()}
        self._has_parameters = torch.zeros_like(self.envs)
        self._announced: set[str] = set()
        self.announces_early = True  # for a caller who never collects
        self._any_on_host = torch.zeros((), dtype=torch.bool, device="cpu", pin_memory=self.envs.is_cuda)
        self._was_any = self._any_on_host.numpy()

    def before_physics(self) -> None:
        self.steps += 1
        self.envs.copy_(self._unsettled)  # an episode whose first observation was bad ends with its first step
        is_free = self._places == 0
        for rows in self._always_kept:
            _keep(is_free, self._table[rows], self._kept_table[rows])
        is_pushed = is_free & (self._table[self._rows["has_external_force"].start] != 0)
        _keep(is_pushed, self._table[self._pushes], self._kept_table[self._pushes])
        _keep(is_free, self._actions, self._kept_actions)
        torch.where(is_free, self.steps, self._kept_steps, out=self._kept_steps)

    def after_physics(self) -> None:
        """Returns blown-up environments to their initial state, so that no hook sees their numbers."""
        sound = self._positions.abs().amax(0) < FARTHEST
        if len(self._speeds):
            sound &= self._speeds.abs().amax(0) < self._max_speed
        self._note(~sound, PHYSICS)
        self._sim.reset(~sound)

    def screen_rewards(self, weighted: torch.Tensor, total: torch.Tensor) -> None:
        """Zeroes the rewards of faulty environments. `weighted` is (terms, envs)."""
        values = torch.cat([weighted, total[None]])
        self._note(~(values.abs().sum(0) < LARGEST), REWARDS, values)
        weighted.masked_fill_(self.envs, 0)
        total.masked_fill_(self.envs, 0)

    def note_observations(self, bad: torch.Tensor, values: torch.Tensor) -> None:
        self._note(bad, OBSERVATIONS, values)

    def settle(self) -> torch.Tensor:
        """Returns the mask of the environments whose episodes must end with this step, before a reset redraws them."""
        has_fault, parameters = self._places != 0, slice(self._states, None)
        _keep(has_fault & ~self._has_parameters, self._table[parameters], self._kept_table[parameters])
        self._has_parameters.copy_(has_fault)
        self._unsettled.zero_()
        return self.envs.clone()

    def announce_early(self) -> None:
        """Call after a step. A GPU's news comes a step late, so that nobody waits for it."""
        if self.announces_early and (tracing := tracer()):
            tracing.afterwards(self.announce_early, only_if=self.envs)
        elif self.announces_early and not self._announced:
            self._any_on_host.copy_(self._places.any(), non_blocking=True)
            if self._was_any and self._places.any():
                self._announce()

    def count(self) -> torch.Tensor:
        """Since the last `collect`."""
        return self._counts.sum()

    def collect(self) -> tuple[int, Fault | None]:
        """How many there were since the last call, and the first of them."""
        count = int(self.count())
        fault = self._announce() if count else None
        for tensor in (self._counts, self._places, self._has_parameters):
            tensor.zero_()
        return count, fault

    def _new_rows(self, count: int) -> torch.Tensor:
        return self._table.new_zeros(count, self._table.stride(0))[:, : len(self.envs)]

    def _note(self, bad: torch.Tensor, place: int, values: torch.Tensor | None = None) -> None:
        fresh = bad & ~self.envs
        is_first = fresh & (self._places == 0)
        self._places.masked_fill_(is_first, place)
        if values is not None:
            _keep(is_first, values, self._kept_values[place])
        self._counts += fresh
        self.envs |= bad
        self._unsettled |= fresh

    def _announce(self) -> Fault:
        places, steps = self._places.cpu().long(), self._kept_steps.cpu()
        env = int(torch.where(places > 0, steps * (OBSERVATIONS + 1) + places, torch.iinfo(torch.int64).max).argmin())
        actions, table = self._kept_actions[:, env].cpu(), self._kept_table[:, env].to("cpu", copy=True)
        if not table[self._rows["has_external_force"]]:
            table[self._pushes] = 0
        if not self._has_parameters[env]:
            table[self._states :] = self._table[self._states :, env].cpu()
        if (place := int(places[env])) == PHYSICS:
            kind = culprit = "the physics blew up" if actions.isfinite().all() else "an action was not finite"
        else:
            values = self._kept_values[place][:, env].cpu()
            worst = int(values.abs().nan_to_num(torch.inf, torch.inf).argmax())
            kind = self._names[place][worst]
            culprit = f"{kind} was {values[worst]:.3g}"
        evidence = {
            name: table[self._rows[name]].reshape(1, *self._sim.core.table.fields[name].shape[1:]).clone()
            for name in STATE | PARAMETERS
            if name not in RESULTS
        }
        fault = Fault(culprit, env, int(steps[env]), evidence | {"actions": actions.contiguous()[None].clone()})
        if kind not in self._announced:
            self._announced.add(kind)
            logger.warning("Fault: %s. That episode ends with no reward. More like it are only counted.", fault)
        return fault


def _keep(envs: torch.Tensor, rows: torch.Tensor, kept: torch.Tensor) -> None:
    for source, target in zip(rows.split(MOST_COLUMNS), kept.split(MOST_COLUMNS), strict=True):
        torch.where(envs, source, target, out=target)
