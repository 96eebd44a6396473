"""What is wrong with a sensor for a whole episode: an offset on each of its numbers, and a lag."""

import math

import torch

from vecrl.config.settings import ObservationSettings
from vecrl.env.random import place_keys, unit_draws
from vecrl.env.rows import new_rows
from vecrl.errors import VecrlError
from vecrl.sim.capacity import check_memory

LONGEST_LAG = 100  # control steps


class SensorErrors:
    """Of one term. Its methods take and give (numbers, envs). `keys` are those of the task's random streams."""

    def __init__(self, name: str, size: int, settings: ObservationSettings, dt: float, keys: torch.Tensor) -> None:
        least, most = settings.delay
        if least > most:
            raise VecrlError(f"observations.{name}.delay is [{least:g}, {most:g}]. Give the lower end first.")
        if most > LONGEST_LAG * dt:
            raise VecrlError(
                f"observations.{name}.delay reaches {most:g} s, over {LONGEST_LAG} control steps. Give it in seconds."
            )
        self._bias, self._lags, self._keys = settings.bias, (round(least / dt, 4), round(most / dt, 4)), keys
        self._places = place_keys(f"/errors of {name}", 0, 1 + size).to(keys.device)
        self.state: dict[str, torch.Tensor] = {}  # with the environment first
        if self._bias:
            self.state["offsets"] = new_rows(size, keys)
        if frames := math.ceil(self._lags[1]):
            check_memory(keys.device, len(keys), 8 * size * frames)
            self.state |= {"lag": new_rows(1, keys), "past": new_rows((frames + 1) * size, keys)}  # the newest first
        self.draw(torch.ones_like(keys, dtype=torch.bool))

    def draw(self, envs: torch.Tensor) -> None:
        draws, (least, most) = unit_draws(self._keys, self._places), self._lags
        fresh = {"lag": least + (most - least) * draws[:1], "offsets": self._bias * (2 * draws[1:] - 1)}
        for name in (name for name in fresh if name in self.state):
            rows = self.state[name].T
            torch.where(envs, fresh[name], rows, out=rows)

    def read(self, values: torch.Tensor, is_new: torch.Tensor, ages: bool) -> torch.Tensor:
        """`ages` begins a new step. An episode that `is_new` has no past, so its first values stand in for that."""
        if "past" in self.state:
            values = self._delayed(values, is_new, ages)
        return values + self.state["offsets"].T if self._bias else values

    def _delayed(self, values: torch.Tensor, is_new: torch.Tensor, ages: bool) -> torch.Tensor:
        """A lag that falls between two steps gives the straight line between their values."""
        frames, lag = self.state["past"].T.split(len(values)), self.state["lag"].T
        for newer, older in zip(frames[-2::-1], frames[:0:-1], strict=True) if ages else ():
            older.copy_(newer)
        frames[0].copy_(values.nan_to_num(0, 0, 0))  # a bad number ends its episode, and must not reach the next
        for older in frames[1:]:
            torch.where(is_new, frames[0], older, out=older)
        ages_in_reach = range(math.floor(self._lags[0]), len(frames))
        return torch.stack([(1 - (lag - age).abs()).clamp_min(0) * frames[age] for age in ages_in_reach]).sum(0)
