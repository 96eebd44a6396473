"""Draws the parameters that the `randomize` settings name, at every reset and always from their nominal values."""

import contextlib
import math
from collections.abc import Iterator, Mapping

import torch

from vecrl.compute.reads import write_count
from vecrl.config.settings import RandomizeSettings
from vecrl.env.random import place_keys, unit_draws
from vecrl.env.ranges import Bounds, Ranges, operation_of
from vecrl.env.rows import new_rows
from vecrl.env.varied import DRIVE_FIELDS, INERTIAL, find_varied
from vecrl.errors import VecrlError
from vecrl.sim.sim import Sim

REWEIGHING = (*INERTIAL, "armature", "restitution", "scale")
MARGIN = 0.25  # the share of its first lowest value, to which a parameter may be widened unasked


class Randomizer:
    """The values that the simulator has when this is made are the nominal ones, until `at_nominal` moves them."""

    def __init__(self, settings: Mapping[str, RandomizeSettings], sim: Sim, keys: torch.Tensor) -> None:
        self._by_owner, self._payloads = find_varied(settings, sim)
        self._varied = varied = list(self._by_owner.values())
        self._reweighs = any(each.parameter in REWEIGHING for each in varied)
        self._needs_weights = sim.core.table.fields["needs_weights"][:, 0]
        self._table, self._keys, self._names = sim.core.table, keys, list(settings)
        self.ranges = Ranges(settings, sim.device, self._check)
        self._first_ranges, self._range_table = dict(self.ranges), self.ranges.table
        self._check({name: entry.limits or self.ranges[name] for name, entry in settings.items()})
        self.drawn_keys = torch.zeros_like(keys)  # those of each environment's last draw
        self.probes_ends = False  # for automatic randomisation; set it before the first step
        self._probe_place = place_keys("/randomize: probe", 0, 1).to(sim.device)
        if varied:
            self._rows = torch.cat([each.rows.flatten() for each in varied]).to(sim.device)
            self._nominal = new_rows(len(self._rows), keys).T
            self._nominal.copy_(torch.cat([each.nominal.flatten(0, -2) for each in varied]))
            shapes = {change.name: change.shape for each in varied for change in each.changes}
            for payload in self._payloads:
                shapes |= {payload.name: payload.shape, f"{payload.name}.position": (payload.shape[0], 3)}
            places = [place_keys(f"/randomize.{name}", 0, math.prod(shape)) for name, shape in shapes.items()]
            self._places, self._draw_counts = torch.cat(places).to(sim.device), list(map(len, places))
            self._shapes, self._row_counts = shapes, [each.rows.numel() for each in varied]

    def draw(self, envs: torch.Tensor) -> None:
        """The reset that must follow brings the simulator up to date."""
        if self._varied:
            torch.where(envs, self._keys, self.drawn_keys, out=self.drawn_keys)
            self._draw_with(self._keys, envs)
        if self._reweighs:
            self._needs_weights.masked_fill_(envs, 1)

    def probed_ends(self, keys: torch.Tensor) -> torch.Tensor:
        """For each draw: 2 * entry if that is at its lower end, one more at its upper, and for half neither."""
        return (4 * len(self._names) * unit_draws(keys, self._probe_place)[0]).floor()

    def allows(self, name: str, bounds: Bounds, keeps_margin: bool) -> bool:
        """Whether that range gives only possible values. A margin keeps masses and the like well above zero."""
        ranges = dict(self.ranges) | {name: bounds}
        try:
            self._check(ranges)
        except VecrlError:
            return False
        return (
            not keeps_margin
            or bounds[0] >= self.ranges[name][0]
            or all(
                (each.extremes(ranges, 0) >= MARGIN * each.extremes(self._first_ranges, 0)).all()
                for each in self._varied
                if each.parameter != "com" and any(change.name == name for change in each.changes)
            )
        )

    @contextlib.contextmanager
    def at_nominal(self, refuses: bool) -> Iterator[None]:
        """Inside, the simulator holds the nominal values, and what is set there becomes nominal. Draws follow it.

        If it `refuses`, it is an error to move a value that the draws do not depend on.
        """
        if not self._varied:
            yield
            return
        memory = self._table.memory[:, : len(self._keys)]
        drawn = memory[self._rows]
        memory[self._rows] = self._nominal
        writes, moved = write_count(memory), None
        try:
            yield
        finally:
            if write_count(memory) != writes:
                moved = memory[self._rows] != self._nominal
                self._nominal.copy_(memory[self._rows])
                self._draw_with(self.drawn_keys, torch.ones_like(self._keys, dtype=torch.bool))
                drawn = torch.where(moved, memory[self._rows], drawn)
            memory[self._rows] = drawn
            if moved is not None and self._reweighs:
                self._needs_weights.fill_(1)
                self._table.launch()
        if refuses and moved is not None:
            self._refuse_if_set(set(self._rows[moved.any(1)].tolist()))

    def _check(self, ranges: Mapping[str, Bounds]) -> None:
        for each in self._varied:
            each.check(ranges)
        for payload in self._payloads:
            payload.check(ranges)

    def _draw_with(self, keys: torch.Tensor, envs: torch.Tensor) -> None:
        parts = zip(self._shapes.items(), unit_draws(keys, self._places).split(self._draw_counts), strict=True)
        units = {name: part.unflatten(0, shape) for (name, shape), part in parts}
        probed = self.probed_ends(keys) if self.probes_ends else None

        def drawn(name: str) -> torch.Tensor:
            entry, unit = self._names.index(name), units[name]
            if probed is not None:
                unit = torch.where(probed == 2 * entry, 0.0, torch.where(probed == 2 * entry + 1, 1.0, unit))
            return self._range_table[entry, :1] + self._range_table[entry, 1:] * unit

        values = {}
        for each, nominal in zip(self._varied, self._nominal.split(self._row_counts), strict=True):
            values[each] = nominal.unflatten(0, each.rows.shape).clone()
            for change in each.changes:
                change.apply(values[each], drawn(change.name))
        for payload in self._payloads:
            inertial = [(each := self._by_owner[payload.actor, part], values[each]) for part in INERTIAL]
            payload.apply(inertial, drawn(payload.name), units[f"{payload.name}.position"])
        for each in self._varied:
            each.field[each.columns] = torch.where(envs, values[each], each.field[each.columns])

    def _refuse_if_set(self, rows: set[int]) -> None:
        for each in self._varied:
            for change in each.changes:
                if change.operation == "set" and rows.intersection(each.rows[change.rows].flatten().tolist()):
                    raise VecrlError(
                        f"The task changed a parameter that randomize.{change.name} sets at every reset, so that "
                        f"would have no effect. Use scale or add there, or pass randomize.{change.name}=null."
                    )


def move_into_ranges(settings: Mapping[str, RandomizeSettings], sim: Sim) -> None:
    """For a task without randomisation. Gives a drive the middle of its range, if no draw gave its nominal value."""
    of_drives = {name: entry for name, entry in settings.items() if (entry.parameter or name) in DRIVE_FIELDS}
    ranges = {name: operation_of(name, entry)[1] for name, entry in of_drives.items()}
    for varied in find_varied(of_drives, sim)[0].values():
        ends = varied.extremes(ranges, 0), varied.extremes(ranges, 1)
        is_inside = (ends[0] <= varied.nominal) & (varied.nominal <= ends[1])
        sim.core.table.memory[varied.rows, : sim.num_envs] = torch.where(is_inside, varied.nominal, sum(ends) / 2)
