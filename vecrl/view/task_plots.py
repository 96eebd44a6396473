"""The report's plots of goals, and of errors and failures along a motion clip. Each covers all environments."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from vecrl.env.parts import motion_of
from vecrl.env.task import VecTask
from vecrl.view.markers import Markers
from vecrl.view.metric_plots import Panel
from vecrl.view.plots import ACHIEVED, GAIN, LOSS, style

MOST_BARS, MOST_NAMED = 60, 8
MOVED = 1e-3  # m; goals that all lie within this of each other would make a dot


class AlongClips:
    """Notes each environment's first episode."""

    def __init__(self, task: VecTask) -> None:
        self._task, self._motion = task, motion_of(task)
        self._running = torch.ones_like(task.reset_buf)
        # For each frame: the visits, the sum of their errors, and the failures.
        self._totals = task.rew_buf.new_zeros(self._motion.num_frames if self._motion else 0, 3)

    def note(self, _: Mapping[str, Any]) -> None:
        if motion := self._motion:
            error = motion.body_error().nan_to_num(0, 0, 0)
            rows = torch.stack([torch.ones_like(error), error, self._task.terminated.float()], dim=1)
            self._totals.index_add_(0, motion.frame, rows * self._running[:, None])
            self._running &= ~self._task.reset_buf

    def panels(self) -> list[Panel]:
        return [self._errors, self._failures] if self._motion else []

    def _errors(self, axes: Any) -> None:
        visits, errors, _ = self._totals.cpu().numpy().T
        means = np.where(visits > 0, errors / visits.clip(1), np.nan)
        axes.plot(self._task.dt * np.arange(len(means)), 1000 * means, color=ACHIEVED)
        self._finish(axes, "Error of the tracked links", "mm")

    def _failures(self, axes: Any) -> None:
        failures, dt = self._totals[:, 2].cpu().numpy(), self._task.dt
        bars = np.linspace(0, dt * len(failures), min(MOST_BARS, len(failures)) + 1)
        axes.hist(dt * np.arange(len(failures)), bars, weights=failures, color=LOSS)
        axes.update_datalim([(0, 1)])
        self._finish(axes, f"Failures: {failures.sum():.0f} of {self._task.num_envs} episodes", "episodes")

    def _finish(self, axes: Any, title: str, unit: str) -> None:
        assert self._motion
        clips, starts = self._motion.clips, self._task.dt * self._motion.first_frames.cpu().numpy()
        for clip, start in zip(clips, starts, strict=True) if len(clips) > 1 else ():
            axes.axvline(start, color="grey", linewidth=0.6)
            if len(clips) <= MOST_NAMED:
                axes.text(start, 1, f" {clip.name}", transform=axes.get_xaxis_transform(), va="top", fontsize=7)
        axes.set(xlim=(0, self._task.dt * len(self._totals)), ylim=(0, None))
        style(axes, title, f"time along the clip{'s' * (len(clips) > 1)} (s)", unit)


class Goals:
    """Notes when each `Marker.goal` was reached in each environment's first episode, and where it was at the end."""

    def __init__(self, task: VecTask) -> None:
        self._task, self._running = task, torch.ones_like(task.reset_buf)
        self._markers = Markers(task)
        self._last = self._markers.goals()
        self._ever = {name: torch.zeros_like(self._running) for name in self._last}
        self._shares: dict[str, list[torch.Tensor]] = {name: [] for name in self._last}

    def note(self, _: Mapping[str, Any]) -> None:
        for name, rows in self._markers.goals().items() if self._last else ():
            self._last[name] = torch.where(self._running[:, None], rows, self._last[name])
            is_reached = self._running & (rows[:, 3] > 0)
            self._ever[name] |= is_reached
            shares = [is_reached.sum() / self._running.sum(), self._ever[name].float().mean()]
            self._shares[name].append(torch.stack(shares))
        self._running &= ~self._task.reset_buf

    def panels(self) -> list[Panel]:
        spread = [name for name, rows in self._last.items() if rows[:, :3].std(0, correction=0).max() > MOVED]
        places = [functools.partial(self._draw, name=name, upwards=axis) for name in spread for axis in (1, 2)]
        return [*(functools.partial(self._over_time, name=name) for name in self._last), *places]

    def _over_time(self, axes: Any, name: str) -> None:
        now, ever = 100 * torch.stack(self._shares[name]).cpu().numpy().T
        seconds = self._task.dt * (1 + np.arange(len(now)))
        axes.plot(seconds, ever, color=ACHIEVED, label="by then")
        axes.plot(seconds, now, color=GAIN, label="at that time")
        axes.set_ylim(-2, 102)
        style(axes, f"{name}: episodes that have reached it", "time (s)", "%")

    def _draw(self, axes: Any, name: str, upwards: int) -> None:
        rows = self._last[name].cpu().numpy()
        for is_reached, label, look in ((True, "reached", (".", GAIN)), (False, "missed", ("x", LOSS))):
            x, y = rows[rows[:, 3] == is_reached][:, [0, upwards]].T
            axes.plot(x, y, look[0], color=look[1], markersize=4, label=f"{label}: {len(x)}")
        axes.set_aspect("equal", adjustable="datalim")
        view = "above" if upwards == 1 else "the side"
        style(axes, f"{name} at the end, from {view}", "x (m)", f"{'xyz'[upwards]} (m)")
