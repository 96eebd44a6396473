"""Finds environments whose numbers have gone bad, counts them, and keeps the evidence of the first.

Nothing waits for a GPU but `collect`, and the warning about the very first fault.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch

from vecrl.compute.reads import largest_on_cpu, read_on_cpu, reads_are_free
from vecrl.env.kernels import LARGEST
from vecrl.env.observations import Slot
from vecrl.env.terms import Terms
from vecrl.physics.layout import PARAMETERS, STATE
from vecrl.sim.sim import Sim

logger = logging.getLogger(__name__)

FARTHEST = 1e7  # m or rad


@dataclass(frozen=True)
class Fault:
    culprit: str
    env: int
    step: int
    evidence: Terms  # the simulator's state for that one environment as physics began, and "actions"

    def __str__(self) -> str:
        return f"{self.culprit} in env {self.env} at step {self.step}"


class Faults:
    def __init__(self, sim: Sim, max_speed: float, actions: torch.Tensor, layout: Mapping[str, Sequence[Slot]]) -> None:
        self._sim, self._max_speed, self._actions, self._layout = sim, max_speed, actions, layout
        self._rows = rows = sim.core.model.layout.rows
        table = sim.core.table.memory[:, : sim.num_envs]
        self._state = sim.core.table.memory[: sim.core.model.layout.row_count(STATE)]
        self._before = self._state.clone()
        self._parameters = table[len(self._before) : len(self._before) + sim.core.model.layout.row_count(PARAMETERS)]
        self._positions, self._speeds = table[: rows["dof_pos"].stop], table[rows["dof_vel"]]
        self._motion = sim.core.table.memory[: rows["dof_vel"].stop]  # both, as one piece of memory
        self._reads_are_free = reads_are_free(sim.device)
        self.steps = torch.zeros((), dtype=torch.int64, device=sim.device)
        self.count = torch.zeros_like(self.steps)
        # For each place that can go bad: the first fault's numbers there, and what they belong to.
        self._first: dict[str, torch.Tensor] = {}
        self._names: dict[str, list[str]] = {}
        self._announced: set[str] = set()
        self.announces_early = True  # on a GPU, for a caller who never collects
        self.envs = torch.zeros(sim.num_envs, dtype=torch.bool, device=sim.device)  # those of this step
        self._unsettled = torch.zeros_like(self.envs)  # those found since the last `settle`
        self._any_on_host = torch.zeros((), dtype=torch.bool, device="cpu", pin_memory=self.envs.is_cuda)

    def before_physics(self) -> None:
        self.steps += 1
        self.envs.copy_(self._unsettled)  # an episode whose first observation was bad ends with its first step
        if self.announces_early and not (self._reads_are_free or self._announced) and read_on_cpu(self._any_on_host):
            self._announce()
        self._before.copy_(self._state)

    def after_physics(self) -> None:
        """Returns blown-up environments to their initial state, so that no hook sees their numbers."""
        if self._surely_within(self._motion, min(self._max_speed, FARTHEST)):
            return
        sound = self._positions.abs().amax(0) < FARTHEST
        if len(self._speeds):
            sound &= self._speeds.abs().amax(0) < self._max_speed
        if self._note(~sound, "physics", self._actions, []):
            self._sim.reset(~sound)

    def screen_rewards(self, weighted: torch.Tensor, names: Sequence[str], total: torch.Tensor) -> None:
        """Zeroes the rewards of faulty environments. `weighted` is (terms, envs)."""
        if not (self._surely_within(weighted, LARGEST / 2) and self._surely_within(total, LARGEST / 2)):
            bad = ~(torch.linalg.vector_norm(weighted, dim=0) + total.abs() < LARGEST)
            culprits = [*(f"the reward '{name}'" for name in names), "total_reward"]
            self._note(bad, "rewards", torch.cat([weighted, total[None]]).T, culprits)
        if self._may_have(self.envs):
            weighted.masked_fill_(self.envs, 0)
            total.masked_fill_(self.envs, 0)

    def screen_observations(self, groups: Terms, unsound: Terms) -> Terms:
        """Zeroes the rows that are bad."""
        for group, tensor in groups.items():
            if self._may_have(bad := unsound[group]):
                culprits = [f"the observation '{slot.name}'" for slot in self._layout[group] for _ in range(slot.width)]
                self._note(bad, f"group {group}", tensor, culprits)
                tensor.masked_fill_(bad[:, None], 0)
        return groups

    def settle(self) -> torch.Tensor:
        """Returns the mask of the environments whose episodes must end with this step."""
        self._unsettled.zero_()
        if self.announces_early and not self._reads_are_free:
            self._any_on_host.copy_(self.count > 0, non_blocking=True)
        return self.envs.clone()

    def collect(self) -> tuple[int, Fault | None]:
        """How many there were since the last call, and the first of them."""
        count = int(self.count)
        fault = self._announce() if count else None
        self.count.zero_()
        return count, fault

    def _surely_within(self, tensor: torch.Tensor, limit: float) -> bool:
        """One look at all environments together, which on a CPU spares most steps the look at each."""
        return self._reads_are_free and largest_on_cpu(tensor) < limit

    def _may_have(self, envs: torch.Tensor) -> bool:
        return not self._reads_are_free or read_on_cpu(envs.any())

    def _note(self, bad: torch.Tensor, place: str, values: torch.Tensor, names: list[str]) -> bool:
        """`values` is (envs, names). Returns whether any environment may be bad."""
        if not self._may_have(bad):
            return False
        fresh = bad & ~self.envs
        is_first, env = (self.count == 0) & fresh.any(), fresh.byte().argmax()[None]
        self._names.setdefault(place, names)
        found = {
            "where": torch.stack([env[0], self.steps, torch.full_like(self.steps, list(self._names).index(place))]),
            "table": torch.cat([self._before.index_select(1, env), self._parameters.index_select(1, env)]),
            "actions": self._actions.index_select(0, env),
            place: values.index_select(0, env)[0],
        }
        for name, value in found.items():
            if name not in self._first:
                with torch.inference_mode(False):
                    self._first[name] = torch.zeros(value.shape, dtype=value.dtype, device=value.device)
            torch.where(is_first, value, self._first[name], out=self._first[name])
        self.count += fresh.sum()
        self.envs |= bad
        self._unsettled |= fresh
        if self._reads_are_free:
            self._announce()
        return True

    def _announce(self) -> Fault:
        env, step, index = self._first["where"].tolist()
        place = list(self._names)[index]
        values = self._first[place].cpu()
        worst = int(values.abs().nan_to_num(torch.inf, torch.inf).argmax())
        if place != "physics":
            kind = self._names[place][worst]
            culprit = f"{kind} was {values[worst]:.3g}"
        else:
            kind = culprit = "the physics blew up" if values.isfinite().all() else "an action was not finite"
        table = self._first["table"].cpu()
        evidence = {
            name: table[self._rows[name]].reshape(1, *self._sim.core.table.fields[name].shape[1:]).clone()
            for name in STATE | PARAMETERS
        }
        fault = Fault(culprit, env, step, evidence | {"actions": self._first["actions"].cpu().clone()})
        if kind not in self._announced:
            self._announced.add(kind)
            logger.warning("Fault: %s. That episode ends with no reward. More like it are only counted.", fault)
        return fault
