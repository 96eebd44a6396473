"""Assembles a task's observation terms into one tensor per group, with scale, noise and history."""

import difflib
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch

from vecrl.config.settings import ObservationSettings
from vecrl.env import kernels
from vecrl.env.random import place_keys
from vecrl.env.terms import Terms
from vecrl.errors import VecrlError, suggest
from vecrl.physics.engine import row_stride
from vecrl.sim.capacity import check_memory
from vecrl.sim.launch import Launch

LEARNER_GROUPS = ("actor", "critic")
COPIES = 4  # of each group, that a step holds at once


class Slot(NamedTuple):
    """A term's place in a group: `history` frames of `size` numbers, newest first."""

    name: str
    size: int
    history: int

    @property
    def width(self) -> int:
        return self.size * self.history


def columns_of(slots: Sequence[Slot]) -> dict[str, slice]:
    ends = itertools.accumulate(slot.width for slot in slots)
    return {slot.name: slice(end - slot.width, end) for slot, end in zip(slots, ends, strict=True)}


class Observations:
    def __init__(self, terms: Terms, settings: Mapping[str, ObservationSettings], keys: torch.Tensor) -> None:
        """`keys` are those of the task's random streams."""
        for name, term in settings.items():
            for group in set(term.groups) - set(LEARNER_GROUPS):
                for meant in difflib.get_close_matches(group.lower(), LEARNER_GROUPS, 1, 0.8):
                    raise VecrlError(f"observations.{name}.groups has '{group}'. Did you mean '{meant}'?")
            if term.noise and set(term.groups) <= {"critic"}:
                raise VecrlError(f"observations.{name} has noise, but only the critic sees it. Set its noise to 0.")
            if name not in terms:
                raise VecrlError(
                    f"observations.{name} is set, but compute_observations has no such term. {suggest(name, terms)}"
                )
        self._settings = {name: settings.get(name, ObservationSettings()) for name in terms}
        self._sizes = {name: value.shape[1] for name, value in terms.items()}
        self.layout: dict[str, list[Slot]] = {group: [] for group in LEARNER_GROUPS}
        for name, term in self._settings.items():
            for group in dict.fromkeys(term.groups):
                self.layout.setdefault(group, []).append(Slot(name, self._sizes[name], term.history))
        for group, slots in self.layout.items():
            if not sum(slot.size for slot in slots):
                raise VecrlError(f"The {group} observes nothing. Return a term from compute_observations that it sees.")

        num_envs = len(keys)
        check_memory(keys.device, num_envs, COPIES * 4 * sum(map(self.width, self.layout)))
        # Environments last, as in the simulator, whose rows are then copied whole.
        self._terms = keys.new_zeros(sum(self._sizes.values()), row_stride(num_envs), dtype=torch.float32)[:, :num_envs]
        self._rows = [rows.T for rows in self._terms.split(list(self._sizes.values()))]
        self._forgotten = torch.zeros_like(keys, dtype=torch.bool)
        self._groups: Terms = {}
        # Per group: the environments with a number that is not finite, or is huge.
        self.unsound = {group: torch.zeros_like(self._forgotten) for group in self.layout}
        # Per group and term with a history: every frame, as last observed.
        self.frames: dict[tuple[str, str], torch.Tensor] = {}
        self._launches: dict[bool, list[Launch]] = {False: [], True: []}
        for group in self.layout:
            self._prepare(group, keys)

    def width(self, group: str) -> int:
        return sum(slot.width for slot in self.layout[group])

    def forget(self, envs: torch.Tensor) -> None:
        """The next `assemble` clears their histories."""
        self._forgotten |= envs

    def assemble(self, terms: Terms, ages: bool = False) -> Terms:
        """Returns new tensors. `ages` first makes room for a new frame. Within a step, the noise stays the same."""
        for name, size in self._sizes.items():
            if terms[name].shape[1] != size:
                raise VecrlError(
                    f"compute_observations: '{name}' had {size} numbers and now has {terms[name].shape[1]}. "
                    "Its size must not change."
                )
        torch._foreach_copy_(self._rows, [terms[name] for name in self._sizes])
        for launch in self._launches[ages]:
            launch()
        self._forgotten.zero_()
        return {group: tensor.clone() for group, tensor in self._groups.items()}

    def _prepare(self, group: str, keys: torch.Tensor) -> None:
        slots, device = self.layout[group], keys.device
        tensor = self._groups[group] = self._terms.new_zeros(len(keys), sum(slot.width for slot in slots))
        for slot, columns in zip(slots, tensor.split([slot.width for slot in slots], dim=1), strict=True):
            if slot.history > 1:
                self.frames[group, slot.name] = columns.unflatten(1, (slot.history, slot.size))
        first_rows = dict(zip(self._sizes, itertools.accumulate(self._sizes.values(), initial=0), strict=False))
        settings = [self._settings[slot.name] for slot in slots]
        tables = (
            torch.cat([place_keys(f"/noise of {name}", 0, size) for name, size in self._sizes.items()]),
            torch.tensor([(first_rows[slot.name], slot.size, slot.history) for slot in slots], dtype=torch.int32),
            torch.tensor([(term.scale, term.noise * (group != "critic")) for term in settings], dtype=torch.float32),
        )
        inputs = self._terms, keys, *(table.to(device) for table in tables)
        for ages, launches in self._launches.items():
            outputs = self._forgotten, tensor, self.unsound[group]
            launches.append(Launch(kernels.assemble, len(keys), *inputs, int(ages), *outputs))
