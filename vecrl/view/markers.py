"""Reads one environment's markers from a task, as a row of numbers that stays on the device."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from vecrl.assets.primitives import checked_colour
from vecrl.env.markers import Kind, Marker
from vecrl.env.side_effects import SideEffects
from vecrl.env.task import VecTask, runtime_of
from vecrl.errors import VecrlError
from vecrl.sim.actor import Actor
from vecrl.sim.writes import as_floats
from vecrl.support.rotations import Array
from vecrl.view.ghosts import Ghost
from vecrl.view.marker_solids import Solids, solids_of

HOOK = "compute_markers"
WIDTHS = {"pos": 3, "points": 3, "vector": 3, "size": 3, "color": 3, "quat": 4}  # any other argument is one number
SIZES = ("radius", "length", "size")


class Markers:
    def __init__(self, task: VecTask) -> None:
        self._task = task
        self._side_effects = SideEffects(task, runtime_of(task).attributes, HOOK, "runs only while somebody watches")
        self.haunted: dict[str, Actor] = {}  # the actor of each ghost, by the marker's name
        self._layout: dict[str, tuple[Kind, int, tuple[str, ...]]] | None = None  # each one's count and arguments
        first = self.read(task.progress_buf.new_zeros(1))
        self.width = len(first)
        self.groups = [solids.units for solids in self._each_solids(first.cpu().numpy())]

    def read(self, env: torch.Tensor) -> torch.Tensor:
        """`env` has the shape (1,). Nothing synchronises, so a CUDA graph can hold this."""
        runtime = runtime_of(self._task)
        if not runtime.defines(HOOK):
            return self._task.rew_buf[:0]
        markers = self.compute()
        tables = {name: self._table(f"{HOOK}: {name!r}", marker, env) for name, marker in markers.items()}
        layout = {name: (each.kind, len(tables[name]), tuple(each.arguments)) for name, each in markers.items()}
        for name, actor in ((name, each.actor) for name, each in markers.items() if each.actor):
            if len(tables[name]) not in (1, len(actor.dof_names)):
                raise VecrlError(
                    f"{HOOK}: {name!r}: dof_pos must be (envs, {len(actor.dof_names)}), for '{actor.name}'."
                )
            self.haunted[name] = actor
        self._layout = layout if self._layout is None else self._layout
        if changed := [name for name in self._layout | layout if self._layout.get(name) != layout.get(name)]:
            raise VecrlError(
                f"{HOOK} must return the same names, kinds and counts every time, but {changed[0]!r} has changed. "
                "To hide a marker, pass visible=."
            )
        return torch.cat([self._task.rew_buf[:0], *(tables[name].flatten() for name in self._layout)])

    def compute(self) -> Mapping[str, Marker]:
        with self._side_effects.forbidden(), runtime_of(self._task).streams.within(HOOK):
            markers = self._task.compute_markers()
        if not isinstance(markers, Mapping) or not all(isinstance(each, Marker) for each in markers.values()):
            raise VecrlError(f"{HOOK} must return a dict of markers, such as {{'goal': vecrl.Marker.sphere(pos)}}.")
        return markers

    def goals(self) -> dict[str, torch.Tensor]:
        """Of all environments. Each is (envs, 4): where it is, and whether it is reached."""
        found = {}
        for name, marker in self.compute().items():
            if (reached := marker.reached) is not None:
                pos = as_floats(name, marker.arguments["pos"], reached.device).expand(len(reached), 3)
                found[name] = torch.cat([pos, reached[:, None].float()], dim=1)
        return found

    def ghosts(self, row: Array) -> list[Ghost]:
        """For each of `haunted`."""
        given = self._arguments(row)
        for name, actor in self.haunted.items():
            given[name]["dof_pos"] = np.resize(given[name]["dof_pos"], (len(actor.dof_names), 1))
        return [Ghost.of(actor.rows.asset, given[name]) for name, actor in self.haunted.items()]

    def solids(self, row: Array) -> Solids:
        """What to draw for a row that `read` gave."""
        return Solids.joined(self._each_solids(row))

    def _each_solids(self, row: Array) -> list[Solids]:
        kinds = (kind for kind, _, _ in (self._layout or {}).values())
        pairs = zip(kinds, self._arguments(row).values(), strict=True)
        return [solids_of(kind, given) for kind, given in pairs if kind != "ghost"]

    def _arguments(self, row: Array) -> dict[str, dict[str, Array]]:
        found = {}
        for marker, (_, count, names) in (self._layout or {}).items():
            ends = np.cumsum([WIDTHS.get(name, 1) for name in names])
            table, row = row[: count * ends[-1]].reshape(count, ends[-1]), row[count * ends[-1] :]
            found[marker] = dict(zip(names, np.split(table.astype(float), ends[:-1], 1), strict=True))
        return found

    def _table(self, what: str, marker: Marker, env: torch.Tensor) -> torch.Tensor:
        """(count, the widths of all its arguments)."""
        parts = {name: self._rows(f"{what}: {name}", name, value, env) for name, value in marker.arguments.items()}
        counts = {len(part) for part in parts.values()} - {1}
        if len(counts) > 1:
            listed = ", ".join(f"{len(part)} for {name}" for name, part in parts.items() if len(part) != 1)
            raise VecrlError(f"{what} has different counts: {listed}.")
        return torch.cat([part.expand(max(counts, default=1), -1) for part in parts.values()], dim=1)

    def _rows(self, what: str, name: str, value: Any, env: torch.Tensor) -> torch.Tensor:
        """(count, width), of that environment."""
        if name == "visible" and (torch.is_tensor(value) or isinstance(value, bool)):
            value = 1.0 * value
        if name == "color" and isinstance(value, str):
            checked_colour(what, value)
        tensor, num_envs = as_floats(what, value, env.device), self._task.num_envs
        given, end = tuple(tensor.shape), (WIDTHS[name],) if name in WIDTHS else ()
        if name == "points" and tensor.ndim == 2:
            tensor = tensor[None]
        batch = tuple(tensor.shape[: tensor.ndim - len(end)])
        if tensor.shape != (*batch, *end) or len(batch) > 2 or batch[:1] not in ((), (1,), (num_envs,)):
            row = "".join(f", {size}" for size in end)
            raise VecrlError(
                f"{what} has shape {given}. It must be {end or 'a number'}, (envs{row or ','}) or (envs, count{row}), "
                f"where envs is {num_envs} or 1."
            )
        if not torch.is_tensor(value):  # a tensor's values are not read here
            for colour in np.reshape(value, (-1, 3)).tolist() if name == "color" else ():
                checked_colour(what, colour)
            if name in SIZES and np.min(value, initial=0) < 0:
                raise VecrlError(f"{what} must be zero or more, not {value!r}.")
        own = tensor.index_select(0, env) if batch[:1] == (num_envs,) else tensor
        return own.reshape(batch[1] if len(batch) == 2 else 1, WIDTHS.get(name, 1))
