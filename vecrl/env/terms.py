"""Checks of what a task's hooks return, and the weights of its rewards."""

import numbers
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any, NoReturn

import torch

from vecrl.errors import VecrlError, suggest
from vecrl.support import checks
from vecrl.support.shell import as_command

LARGEST = 1e15  # of a term; squares of larger ones would overflow the normalisers

Terms = dict[str, torch.Tensor]
Metrics = Mapping[str, torch.Tensor | tuple[torch.Tensor, torch.Tensor]]
MetricsOrNumbers = Mapping[str, torch.Tensor | float | tuple[torch.Tensor | float, torch.Tensor]]


class TermChecker:
    """Holds each hook to a dict of tensors with a row per environment, and to the names that it first gave."""

    def __init__(self, num_envs: int, device: torch.device) -> None:
        self._num_envs = num_envs
        self._device = device
        self._names: dict[str, dict[str, None]] = {}

    def observations(self, returned: Any) -> Terms:
        terms = {}
        for name, value in self._named("compute_observations", returned).items():
            self._check(f"compute_observations: '{name}'", value, any_width=True)
            terms[name] = value.detach().flatten(1).float() if value.ndim > 1 else value.detach()[:, None].float()
        return terms

    def rewards(self, returned: Any) -> Terms:
        terms = self._named("compute_rewards", returned)
        return {name: self.column(f"compute_rewards: '{name}'", value) for name, value in terms.items()}

    def terminations(self, returned: Any) -> Terms:
        terms = self._named("compute_terminations", returned)
        return {name: self._mask(f"compute_terminations: '{name}'", value) for name, value in terms.items()}

    def metrics(self, returned: Any) -> dict[str, torch.Tensor | tuple[torch.Tensor, torch.Tensor]]:
        """Returns copies, since a term may be a view that the reset is about to change."""
        metrics: dict[str, torch.Tensor | tuple[torch.Tensor, torch.Tensor]] = {}
        for name, value in self._named("compute_metrics", returned).items():
            what = f"compute_metrics: '{name}'"
            if isinstance(value, tuple) and len(value) == 2:
                metrics[name] = self._metric(what, value[0]), self._mask(f"{what}'s mask", value[1])
            else:
                metrics[name] = self._metric(what, value)
        return metrics

    def column(self, what: str, value: Any) -> torch.Tensor:
        return self._check(what, value).detach().float()

    def _metric(self, what: str, value: Any) -> torch.Tensor:
        """A number for the whole task counts as every environment's."""
        if isinstance(value, numbers.Real):
            return torch.full((self._num_envs,), float(value), dtype=torch.float32, device=self._device)
        is_number = isinstance(value, torch.Tensor) and value.ndim == 0
        return self.column(what, value.expand(self._num_envs) if is_number else value).clone()

    def _mask(self, what: str, value: Any) -> torch.Tensor:
        if self._check(what, value).dtype != torch.bool:
            raise VecrlError(f"{what} has type {value.dtype}. It must be a bool tensor, such as a comparison gives.")
        return torch.clone(value, memory_format=torch.contiguous_format)

    def _check(self, what: str, value: Any, any_width: bool = False) -> torch.Tensor:
        if not isinstance(value, torch.Tensor):
            raise VecrlError(f"{what} is a {type(value).__name__}. It must be a tensor with a row per environment.")
        if (value.shape[:1] if any_width else value.shape) != (self._num_envs,):
            wanted = f"({self._num_envs}, ...)" if any_width else f"({self._num_envs},)"
            raise VecrlError(f"{what} has shape {tuple(value.shape)}. It must be {wanted}: a row per environment.")
        if value.device != self._device:
            raise VecrlError(
                f"{what} is on {value.device}. Create it with device=self.device, which is {self._device}."
            )
        return value

    def _named(self, hook: str, returned: Any) -> dict[str, Any]:
        if not isinstance(returned, Mapping) or not all(isinstance(name, str) for name in returned):
            raise VecrlError(f"{hook} returned a {type(returned).__name__}. It must return a dict: {{name: tensor}}.")
        names = self._names.setdefault(hook, dict.fromkeys(returned))
        if returned.keys() != names.keys():
            changed = ", ".join(sorted(returned.keys() ^ names.keys()))
            raise VecrlError(f"{hook} must return the same names at every step, but these come and go: {changed}.")
        return {name: returned[name] for name in names}


class RewardWeights(MutableMapping[str, float]):
    """A dict of floats that keeps a copy on the device, so that a step reads no Python value."""

    def __init__(self, weights: Mapping[str, float], device: torch.device) -> None:
        self._names = dict.fromkeys(weights)
        self._floats = dict(weights)  # apart, so that only a step which reads these is traced again when one changes
        self._column = torch.tensor(list(weights.values()), dtype=torch.float32, device=device)[:, None]
        self.takes_new_names = True  # until the task's setup ends

    def __getitem__(self, name: str) -> float:
        if name not in self._names:
            raise UnknownNameError(f"reward_weights has no '{name}'. {suggest(name, self._names)}")
        return self._floats[name]

    def __setitem__(self, name: str, weight: float) -> None:
        weight = checks.number(f"reward_weights['{name}']", weight)
        if self.takes_new_names and name not in self._names:
            self._column = torch.nn.functional.pad(self._column, (0, 0, 0, 1))
        else:
            self[name]
        self._names[name], self._floats[name] = None, weight
        self._column[list(self._names).index(name)] = weight

    def __delitem__(self, name: str) -> NoReturn:
        raise VecrlError(f"reward_weights['{name}'] cannot be deleted. Set it to 0.")

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return repr(self._floats)

    def copy(self) -> dict[str, float]:
        return dict(self._floats)

    def weighted(self, terms: Mapping[str, torch.Tensor]) -> torch.Tensor:
        """Returns (terms, envs), in the order of the weights."""
        if terms.keys() != self._names.keys() or not terms:
            self._refuse(terms)
        return torch.stack([terms[name] for name in self._names]) * self._column

    def _refuse(self, terms: Mapping[str, torch.Tensor]) -> NoReturn:
        for name in self._names:
            if name not in terms:
                raise VecrlError(f"rewards.{name} is set, but compute_rewards has no such term. {suggest(name, terms)}")
        for name in terms:
            if name not in self._names:
                raise VecrlError(
                    f"The reward '{name}' has no weight. Add 'rewards: {{{name}: 1.0}}' to the task's YAML; "
                    f"for a saved run, which keeps its own settings, pass {as_command(f'rewards.{name}=1.0')}."
                )
        raise VecrlError("compute_rewards returned no terms. Return at least one: {name: tensor}.")


class UnknownNameError(VecrlError, KeyError):  # a KeyError, so that `in` and `get` work
    __str__ = Exception.__str__
