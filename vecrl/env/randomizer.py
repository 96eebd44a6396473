"""Draws the parameters that the `randomize` settings name, at every reset and always from their nominal values."""

import contextlib
import logging
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import get_args

import torch

from vecrl.compute.reads import write_count
from vecrl.config.settings import Parameter, RandomizeSettings
from vecrl.env.observations import new_rows
from vecrl.env.random import place_keys, unit_draws
from vecrl.errors import VecrlError, suggest
from vecrl.sim.actor import Actor
from vecrl.sim.selection import as_index
from vecrl.sim.sim import Sim
from vecrl.support import checks

logger = logging.getLogger(__name__)

ROOT = "$root"  # as a regular expression it matches nothing, so it hides no link's name
ON_BODIES = ("friction", "mass", "com")
REWEIGHING = ("mass", "com", "armature")
ABOVE_ZERO = ("mass", "motor_strength")
OPERATIONS = ("scale", "add", "set")
FIELDS = {"stiffness": "drive_stiffness", "damping": "drive_damping", "motor_strength": "drive_strength"}


@dataclass(frozen=True)
class Change:
    name: str
    operation: str
    bounds: tuple[float, float]
    rows: list[int]  # of its `Varied`
    shape: tuple[int, ...]  # of one environment's draw

    def apply(self, values: torch.Tensor, draw: float | torch.Tensor) -> None:
        rows = as_index(tuple(self.rows), values.device)
        if self.operation == "scale":
            values[rows] *= draw
        elif self.operation == "add":
            values[rows] += draw
        else:
            values[rows] = draw


class Varied:
    """One parameter of one actor. Tensors have the environment last, as the simulator's memory does."""

    def __init__(self, actor: Actor, parameter: str, entries: Mapping[str, RandomizeSettings]) -> None:
        field = actor.rows.fields[FIELDS.get(parameter, parameter)]
        chosen = {name: _columns(f"randomize.{name}", actor, parameter, entry) for name, entry in entries.items()}
        columns = sorted({column for each in chosen.values() for column in each})
        self.rows = actor.rows.core.table.rows_of(field)[columns]
        self.field, self.columns = field.movedim(0, -1), as_index(tuple(columns), field.device)
        self.nominal = self.field[columns]
        self.parameter, self.changes = parameter, []
        lowest = self.nominal.clone()
        for name, entry in entries.items():
            rows = [columns.index(column) for column in chosen[name]]
            shape = (1 if entry.together else len(rows), *field.shape[2:])
            change = Change(name, *_operation(name, entry), rows, shape)
            if change.operation == "scale" and not lowest[rows].any():
                logger.warning("randomize.%s scales a %s of zero, so it changes nothing.", name, parameter)
            change.apply(lowest, change.bounds[0])
            if parameter != "com" and (lowest <= 0 if parameter in ABOVE_ZERO else lowest < 0).any():
                raise VecrlError(f"randomize.{name} could take a {parameter} to {lowest.min():g}. Raise its lower end.")
            self.changes.append(change)
        if parameter == "friction":  # the setter says where an MJCF file's rules would hide it
            actor.set_parameters(friction=self.nominal.T, bodies=columns)


class Randomizer:
    """The values that the simulator has when this is made are the nominal ones, until `at_nominal` moves them."""

    def __init__(self, settings: Mapping[str, RandomizeSettings], sim: Sim, keys: torch.Tensor) -> None:
        varied = _varied(settings, sim)
        self._reweighs = any(each.parameter in REWEIGHING for each in varied)
        self._needs_weights = sim.core.table.fields["needs_weights"][:, 0]
        self._varied, self._table, self._keys = varied, sim.core.table, keys
        self.drawn_keys = torch.zeros_like(keys)  # those of each environment's last draw
        if varied:
            self._rows = torch.cat([each.rows.flatten() for each in varied]).to(sim.device)
            self._nominal = new_rows(len(self._rows), keys).T
            self._nominal.copy_(torch.cat([each.nominal.flatten(0, -2) for each in varied]))
            changes = [change for each in varied for change in each.changes]
            places = [place_keys(f"/randomize.{change.name}", 0, math.prod(change.shape)) for change in changes]
            self._places, self._draw_counts = torch.cat(places).to(sim.device), list(map(len, places))
            self._row_counts = [each.rows.numel() for each in varied]

    def draw(self, envs: torch.Tensor) -> None:
        """The reset that must follow brings the simulator up to date."""
        if self._varied:
            torch.where(envs, self._keys, self.drawn_keys, out=self.drawn_keys)
            self._draw_with(self._keys, envs)
        if self._reweighs:
            self._needs_weights.masked_fill_(envs, 1)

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

    def _draw_with(self, keys: torch.Tensor, envs: torch.Tensor) -> None:
        draws = iter(unit_draws(keys, self._places).split(self._draw_counts))
        for each, nominal in zip(self._varied, self._nominal.split(self._row_counts), strict=True):
            values = nominal.unflatten(0, each.rows.shape).clone()
            for change in each.changes:
                low, high = change.bounds
                change.apply(values, low + (high - low) * next(draws).unflatten(0, change.shape))
            each.field[each.columns] = torch.where(envs, values, each.field[each.columns])

    def _refuse_if_set(self, rows: set[int]) -> None:
        for each in self._varied:
            for change in each.changes:
                if change.operation == "set" and rows.intersection(each.rows[change.rows].flatten().tolist()):
                    raise VecrlError(
                        f"The task changed a parameter that randomize.{change.name} sets at every reset, so that "
                        f"would have no effect. Use scale or add there, or pass randomize.{change.name}=null."
                    )


def _varied(settings: Mapping[str, RandomizeSettings], sim: Sim) -> list[Varied]:
    groups: dict[tuple[str, str], dict[str, RandomizeSettings]] = {}
    for name, entry in settings.items():
        parameter, actor = entry.parameter or name, entry.actor or main_actor(sim).name
        if parameter not in get_args(Parameter):
            hint = suggest(name, get_args(Parameter))
            raise VecrlError(f"randomize.{name} is not named after a parameter, so it needs `parameter`. {hint}")
        if actor not in sim.actor_names:
            raise VecrlError(f"randomize.{name}.actor cannot be '{actor}'. {suggest(actor, sim.actor_names)}")
        groups.setdefault((actor, parameter), {})[name] = entry
    return [Varied(sim.actor(actor), parameter, entries) for (actor, parameter), entries in groups.items()]


def move_into_ranges(settings: Mapping[str, RandomizeSettings], sim: Sim) -> None:
    """For a task without randomisation. Gives a drive the middle of its range, if no draw gave its nominal value."""
    of_drives = {name: entry for name, entry in settings.items() if (entry.parameter or name) in FIELDS}
    for varied in _varied(of_drives, sim):
        ends = varied.nominal.clone(), varied.nominal.clone()
        for change in varied.changes:
            for values, bound in zip(ends, change.bounds, strict=True):
                change.apply(values, bound)
        is_inside = (ends[0] <= varied.nominal) & (varied.nominal <= ends[1])
        sim.core.table.memory[varied.rows, : sim.num_envs] = torch.where(is_inside, varied.nominal, sum(ends) / 2)


def main_actor(sim: Sim) -> Actor:
    """The one with the most joints, so that adding a ball or a crate does not change it."""
    actors = map(sim.actor, sim.actor_names)
    return max(actors, key=lambda actor: (len(actor.dof_names), actor.name == "robot", len(actor.actuator_names)))


def _operation(name: str, entry: RandomizeSettings) -> tuple[str, tuple[float, float]]:
    given = {key: bounds for key in OPERATIONS if (bounds := getattr(entry, key))}
    if len(given) != 1:
        raise VecrlError(
            f"randomize.{name} needs exactly one of scale, add and set, as [low, high]. It has "
            f"{' and '.join(given) or 'none'}; null removes one that a base task gave."
        )
    operation, (low, high) = given.popitem()
    if low > high:
        raise VecrlError(f"randomize.{name}.{operation} is [{low:g}, {high:g}]. Give the lower end first.")
    return operation, (low, high)


def _columns(what: str, actor: Actor, parameter: str, entry: RandomizeSettings) -> list[int]:
    right, wrong = ("bodies", "dofs") if parameter in ON_BODIES else ("dofs", "bodies")
    if getattr(entry, wrong) is not None:
        raise VecrlError(f"{what}.{wrong} does not apply to {parameter}. Use {right}.")
    if parameter not in ON_BODIES:
        return checks.matching(f"{what}.dofs", entry.dofs or ".*", actor.dof_names)
    links = [0] if entry.bodies == ROOT else checks.matching(f"{what}.bodies", entry.bodies or ".*", actor.body_names)
    if parameter == "friction":
        able, lack = [index for index in links if actor.rows.asset.links[index].shapes], "collision shape"
    else:
        able, lack = [index for index in links if actor.mass[0, index] > 0], "mass of its own (a fixed link is merged)"
    if not able:
        raise VecrlError(f"{what}.bodies matches no link with a {lack}. `vecrl inspect` lists the bodies.")
    return able
