"""Assembles a task's observation terms into one tensor per group, with scale, sensor errors, noise and history."""

import difflib
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch

from vecrl.config.settings import IDEAL_SENSOR, ObservationSettings
from vecrl.env.random import place_keys, unit_draws
from vecrl.env.rows import new_rows
from vecrl.env.sensor_errors import SensorErrors
from vecrl.env.terms import LARGEST, Terms
from vecrl.errors import VecrlError, suggest
from vecrl.sim.capacity import check_memory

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


class Assembled(NamedTuple):
    groups: Terms  # with zeros for the bad environments
    bad: torch.Tensor  # (envs,): whether a number is not finite, or is huge
    values: torch.Tensor  # (numbers, envs): the newest, without noise


def columns_of(slots: Sequence[Slot]) -> dict[str, slice]:
    ends = itertools.accumulate(slot.width for slot in slots)
    return {slot.name: slice(end - slot.width, end) for slot, end in zip(slots, ends, strict=True)}


class Observations:
    def __init__(
        self, terms: Terms, settings: Mapping[str, ObservationSettings], keys: torch.Tensor, dt: float
    ) -> None:
        """`keys` are those of the task's random streams, and `dt` is the time of a control step."""
        for name, term in settings.items():
            for group in set(term.groups) - set(LEARNER_GROUPS):
                for meant in difflib.get_close_matches(group.lower(), LEARNER_GROUPS, 1, 0.8):
                    raise VecrlError(f"observations.{name}.groups has '{group}'. Did you mean '{meant}'?")
            for key, none in IDEAL_SENSOR.items():
                if getattr(term, key) != none and set(term.groups) <= {"critic"}:
                    raise VecrlError(
                        f"observations.{name} has {key}, but only the critic sees it. Set its {key} to "
                        f"{'[0, 0]' if key == 'delay' else 0}."
                    )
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

        num_envs, device = len(keys), keys.device
        check_memory(device, num_envs, COPIES * 4 * sum(map(self.width, self.layout)))
        self._keys, self._forgotten = keys, torch.ones_like(keys, dtype=torch.bool)
        self._used = {name: term for name, term in self._settings.items() if term.groups}
        self.term_of_each = [name for name in self._used for _ in range(self._sizes[name])]
        self._noisy = {name: self._sizes[name] for name, term in self._used.items() if term.noise}
        places = [place_keys(f"/noise of {name}", 0, size) for name, size in self._noisy.items()]
        self._places = torch.cat([keys.new_zeros(0), *(each.to(device) for each in places)])
        noise = [self._settings[name].noise for name in self.term_of_each if name in self._noisy]
        self._noise = torch.tensor(noise, dtype=torch.float32, device=device)[:, None]
        self._errors = {
            name: SensorErrors(name, self._sizes[name], term, dt, keys)
            for name, term in self._used.items()
            if (term.bias or any(term.delay)) and self._sizes[name]
        }
        # Per group and term with a history: every frame, as last observed. Memory has the environments last.
        self._frames = {
            (group, slot.name): new_rows(slot.width, keys).unflatten(1, (slot.history, slot.size))
            for group, slots in self.layout.items()
            for slot in slots
            if slot.history > 1
        }

    def width(self, group: str) -> int:
        return sum(slot.width for slot in self.layout[group])

    def state(self) -> Terms:
        """Live views of all that lasts from step to step."""
        return {f"history/{group}/{name}": frames for (group, name), frames in self._frames.items()} | {
            f"sensors/{name}/{key}": tensor for name, each in self._errors.items() for key, tensor in each.state.items()
        }

    def forget(self, envs: torch.Tensor) -> None:
        """Their episodes begin, with new sensor errors. The next `assemble` clears their histories."""
        self._forgotten |= envs
        for errors in self._errors.values():
            errors.draw(envs)

    def assemble(self, terms: Terms, ages: bool = False) -> Assembled:
        """Returns new tensors. `ages` first makes room for a new frame. Within a step, the noise stays the same."""
        for name, size in self._sizes.items():
            if terms[name].shape[1] != size:
                raise VecrlError(
                    f"compute_observations: '{name}' had {size} numbers and now has {terms[name].shape[1]}. "
                    "Its size must not change."
                )
        clean = {name: self._scaled(name, terms[name].T) for name in self._used}
        noise = (2 * self._noise * unit_draws(self._keys, self._places) - self._noise).split(list(self._noisy.values()))
        read = {name: each.read(terms[name].T, self._forgotten, ages) for name, each in self._errors.items()}
        read |= {name: read.get(name, terms[name].T) + rows for name, rows in zip(self._noisy, noise, strict=False)}
        noisy = {name: self._scaled(name, rows) for name, rows in read.items()}
        values = torch.cat(list(clean.values()))
        bad = ~(values.abs().sum(0) < LARGEST)
        groups = {}
        for group, slots in self.layout.items():
            newest = clean if group == "critic" else clean | noisy
            rows = torch.cat([self._with_history(group, slot, newest[slot.name], bad, ages) for slot in slots])
            groups[group] = rows.masked_fill_(bad, 0).T.contiguous()
        self._forgotten.zero_()
        return Assembled(groups, bad, values)

    def _scaled(self, name: str, rows: torch.Tensor) -> torch.Tensor:
        return rows if (scale := self._settings[name].scale) == 1 else rows * scale

    def _with_history(
        self, group: str, slot: Slot, newest: torch.Tensor, bad: torch.Tensor, ages: bool
    ) -> torch.Tensor:
        if slot.history == 1:
            return newest
        frames = self._frames[group, slot.name].flatten(1).T
        if ages:
            frames[slot.size :] = frames[: -slot.size].clone()
        frames[slot.size :].masked_fill_(self._forgotten, 0)
        frames[: slot.size] = newest.masked_fill(bad, 0)
        return frames
