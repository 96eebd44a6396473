"""The ranges of the `randomize` entries, which a curriculum may change."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import NoReturn

import torch

from vecrl.config.settings import RandomizeSettings
from vecrl.env.terms import UnknownNameError
from vecrl.errors import VecrlError, suggest
from vecrl.support import checks

OPERATIONS = ("scale", "add", "set")

Bounds = tuple[float, float]


def operation_of(name: str, entry: RandomizeSettings) -> tuple[str, Bounds]:
    given = {key: bounds for key in OPERATIONS if (bounds := getattr(entry, key))}
    if len(given) != 1:
        raise VecrlError(
            f"randomize.{name} needs exactly one of scale, add and set, as [low, high]. It has "
            f"{' and '.join(given) or 'none'}; null removes one that a base task gave."
        )
    operation, (low, high) = given.popitem()
    if low > high:
        raise VecrlError(f"randomize.{name}.{operation} is [{low:g}, {high:g}]. Give the lower end first.")
    if entry.limits and not entry.limits[0] <= low <= high <= entry.limits[1]:
        raise VecrlError(f"randomize.{name}.limits is {list(entry.limits)}. It must enclose [{low:g}, {high:g}].")
    return operation, (low, high)


class Ranges(MutableMapping[str, Bounds]):
    """A dict of (low, high) that keeps a copy on the device, so that a change costs no new trace of the step.

    `check` raises an error for ranges that could give an impossible value.
    """

    def __init__(
        self,
        settings: Mapping[str, RandomizeSettings],
        device: torch.device,
        check: Callable[[Mapping[str, Bounds]], object],
    ) -> None:
        self._settings, self._check = settings, check
        self._bounds = {name: operation_of(name, entry)[1] for name, entry in settings.items()}
        check(self._bounds)
        rows = [(low, high - low) for low, high in self._bounds.values()]
        self.table = torch.tensor(rows, dtype=torch.float32, device=device).view(-1, 2)  # each low end, and width
        self.was_changed = False

    def __getitem__(self, name: str) -> Bounds:
        if name not in self._bounds:
            raise UnknownNameError(f"randomize has no entry '{name}'. {suggest(name, self._bounds)}")
        return self._bounds[name]

    def __setitem__(self, name: str, bounds: Bounds) -> None:
        self[name]
        what = f"randomize_ranges['{name}']"
        low, high = map(float, checks.vector(what, bounds, 2))
        if low > high:
            raise VecrlError(f"{what} cannot be ({low:g}, {high:g}). Give the lower end first.")
        self._check(self._bounds | {name: (low, high)})
        self._store(name, low, high)

    def __delitem__(self, name: str) -> NoReturn:
        raise VecrlError(f"randomize_ranges['{name}'] cannot be deleted. Give it two equal ends.")

    def __iter__(self) -> Iterator[str]:
        return iter(self._bounds)

    def __len__(self) -> int:
        return len(self._bounds)

    def __repr__(self) -> str:
        return repr(self._bounds)

    def for_log(self) -> dict[str, float]:
        ends = "low", "high"
        return {f"{name}/{end}": value for name in self for end, value in zip(ends, self[name], strict=True)}

    def state_dict(self) -> dict[str, torch.Tensor]:
        """It is empty if nothing has changed."""
        return {name: torch.tensor(self[name], dtype=torch.float64) for name in self if self.was_changed}

    def load_state_dict(self, state: Mapping[str, torch.Tensor], saved_with: Mapping[str, RandomizeSettings]) -> None:
        """An entry that the settings now give in another way keeps its own range."""
        for name, entry in self._settings.items():
            if name in state and saved_with.get(name) == entry:
                self._store(name, *state[name].tolist())

    def _store(self, name: str, low: float, high: float) -> None:
        self._bounds[name], self.was_changed = (low, high), True
        self.table[list(self._bounds).index(name)] = torch.tensor([low, high - low], device=self.table.device)
