"""A task's own states of the global generators, for code that draws from `torch.rand`, `np.random` or `random`."""

import contextlib
import random
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch


class GlobalGenerators:
    """While `active`, the global generators hold the task's states. Afterwards they hold the caller's again."""

    def __init__(self, seed: int) -> None:
        # Hashed, since the learner's generators take the run's seed as it is.
        words = np.random.SeedSequence(seed).generate_state(4).tolist()
        self._of_torch, self._card_seed = {"cpu": torch.default_generator}, words[0]
        self._seeded: dict[str, Any] = {
            "cpu": torch.Generator().manual_seed(words[1]).get_state(),
            "numpy": np.random.RandomState(words[2]).get_state(),
            "python": random.Random(words[3]).getstate(),
        }
        self._own, self._is_active = dict(self._seeded), False

    def include(self, device: torch.device) -> None:
        for generator in torch.cuda.default_generators[device.index :][: device.type == "cuda"]:
            self._of_torch["cuda"] = generator
            self._own["cuda"] = self._seeded["cuda"] = torch.Generator(device).manual_seed(self._card_seed).get_state()

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        if self._is_active:
            yield
            return
        callers, self._is_active = self._swap_in(self._own), True
        try:
            yield
        finally:
            self._own, self._is_active = self._swap_in(callers), False

    def state_dict(self) -> dict[str, torch.Tensor]:
        """Of those that were drawn from."""
        own, seeded = _as_tensors(self._own), _as_tensors(self._seeded)
        return {name: state for name, state in own.items() if not torch.equal(state, seeded[name])}

    def load_state_dict(self, state: Mapping[str, torch.Tensor]) -> None:
        self._own = self._seeded | {name: state[name].cpu() for name in self._of_torch if name in state}
        if "numpy" in state:
            *key, position, has_normal, normal = state["numpy"].tolist()
            self._own["numpy"] = "MT19937", np.array(key, np.uint32), int(position), int(has_normal), normal
        if "python" in state:
            *key, has_normal, normal = state["python"].tolist()
            self._own["python"] = random.Random.VERSION, tuple(map(int, key)), normal if has_normal else None

    def _swap_in(self, states: Mapping[str, Any]) -> dict[str, Any]:
        before = {name: generator.get_state() for name, generator in self._of_torch.items()}
        replaced = before | {"numpy": np.random.get_state(), "python": random.getstate()}
        for name, generator in self._of_torch.items():
            generator.set_state(states[name])
        np.random.set_state(states["numpy"])
        random.setstate(states["python"])
        return replaced


def _as_tensors(states: Mapping[str, Any]) -> dict[str, torch.Tensor]:
    """Two of them keep a normal number in reserve. A float64 holds that, and each 32-bit word, exactly."""
    (_, key, *rest), (_, words, normal) = states["numpy"], states["python"]
    numbers = {"numpy": [*key.tolist(), *rest], "python": [*words, normal is not None, normal or 0.0]}
    return {**states, **{name: torch.tensor(each, dtype=torch.float64, device="cpu") for name, each in numbers.items()}}
