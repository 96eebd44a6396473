"""Assembles a task's observation terms into one tensor per group, with scale, noise and history."""

import difflib
from collections.abc import Mapping
from typing import NamedTuple

import torch

from vecrl.config.settings import ObservationSettings
from vecrl.env.random import Random
from vecrl.env.terms import Terms
from vecrl.errors import VecrlError, suggest

LEARNER_GROUPS = ("actor", "critic")


class Slot(NamedTuple):
    """A term's place in a group: `history` frames of `size` numbers, newest first."""

    name: str
    size: int
    history: int

    @property
    def width(self) -> int:
        return self.size * self.history


class Observations:
    def __init__(self, terms: Terms, settings: Mapping[str, ObservationSettings], random: Random) -> None:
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
        self._random = random
        self._settings = {name: settings.get(name, ObservationSettings()) for name in terms}
        self._sizes = {name: value.shape[1] for name, value in terms.items()}
        self.layout: dict[str, list[Slot]] = {group: [] for group in LEARNER_GROUPS}
        # Per group and term with a history: every frame, as last observed.
        self.frames: dict[tuple[str, str], torch.Tensor] = {}
        for name, term in self._settings.items():
            for group in dict.fromkeys(term.groups):
                self.layout.setdefault(group, []).append(Slot(name, self._sizes[name], term.history))
                if term.history > 1:
                    self.frames[group, name] = terms[name].new_zeros(len(terms[name]), term.history, self._sizes[name])
        for group, slots in self.layout.items():
            if not sum(slot.size for slot in slots):
                raise VecrlError(f"The {group} observes nothing. Return a term from compute_observations that it sees.")

    def age(self) -> None:
        """Makes room for a new frame."""
        for frames in self.frames.values():
            frames.copy_(frames.roll(1, dims=1))

    def forget(self, envs: torch.Tensor) -> None:
        for frames in self.frames.values():
            frames.masked_fill_(envs[:, None, None], 0)

    def assemble(self, terms: Terms) -> Terms:
        """Returns new tensors. Between two calls of `age`, an environment's noise stays the same."""
        clean, noisy = {}, {}
        for name, term in self._settings.items():
            value = terms[name]
            if value.shape[1] != self._sizes[name]:
                raise VecrlError(
                    f"compute_observations: '{name}' had {self._sizes[name]} numbers and now has {value.shape[1]}. "
                    "Its size must not change."
                )
            clean[name] = noisy[name] = value if term.scale == 1 else value * term.scale
            if term.noise:
                with self._random._within(f"noise of {name}"):
                    noisy[name] = (value + self._random.uniform(-term.noise, term.noise, value.shape[1])) * term.scale
        return {group: self._group(group, clean if group == "critic" else noisy) for group in self.layout}

    def _group(self, group: str, values: Terms) -> torch.Tensor:
        parts = []
        for slot in self.layout[group]:
            if slot.history > 1:
                self.frames[group, slot.name][:, 0] = values[slot.name]
            parts.append(self.frames[group, slot.name].flatten(1) if slot.history > 1 else values[slot.name])
        return torch.cat(parts, dim=1).contiguous()
