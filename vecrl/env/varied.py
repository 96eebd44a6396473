"""What each `randomize` entry does to the simulator's parameters. Tensors have the environment last."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

import torch

from vecrl.config.settings import Parameter, RandomizeSettings
from vecrl.env.ranges import Bounds, operation_of
from vecrl.errors import VecrlError, suggest
from vecrl.sim.actor import Actor
from vecrl.sim.selection import as_index
from vecrl.sim.sim import Sim
from vecrl.support import checks

logger = logging.getLogger(__name__)

ROOT = "$root"  # as a regular expression it matches nothing, so it hides no link's name
ON_SHAPES, INERTIAL = ("friction", "restitution"), ("mass", "com", "inertia")
ON_BODIES, ON_ACTORS = (*ON_SHAPES, *INERTIAL, "payload"), ("gravity", "scale")
ABOVE_ZERO = ("mass", "motor_strength", "inertia", "scale")
DRIVE_FIELDS = {"stiffness": "drive_stiffness", "damping": "drive_damping", "motor_strength": "drive_strength"}
FIELDS = DRIVE_FIELDS | {"inertia": "gyration"}


@dataclass(frozen=True)
class Change:
    name: str
    operation: str
    rows: list[int]  # of its `Varied`
    shape: tuple[int, ...]  # of one environment's draw
    direction: torch.Tensor | None = None  # along which one number acts on a vector

    def apply(self, values: torch.Tensor, draw: float | torch.Tensor) -> None:
        rows = as_index(tuple(self.rows), values.device)
        draw = draw if self.direction is None else draw * self.direction
        if self.operation == "scale":
            values[rows] *= draw
        elif self.operation == "add":
            values[rows] += draw
        else:
            values[rows] = draw


class Varied:
    """One parameter of one actor, or the gravity of all. `also` are columns that a payload changes."""

    def __init__(
        self, sim: Sim, actor: Actor, parameter: str, entries: Mapping[str, RandomizeSettings], also: Sequence[int] = ()
    ) -> None:
        field = (sim.core.table if parameter in ON_ACTORS else actor.rows).fields[FIELDS.get(parameter, parameter)]
        chosen = {name: _columns(f"randomize.{name}", sim, actor, parameter, entry) for name, entry in entries.items()}
        self.chosen = columns = sorted({*also, *(column for each in chosen.values() for column in each)})
        self.rows = sim.core.table.rows_of(field)[columns]
        self.field, self.columns = field.movedim(0, -1), as_index(tuple(columns), field.device)
        self.nominal = self.field[columns]
        self.parameter, self.changes = parameter, []
        self._down = field.new_tensor(actor.rows.tree["down"])[:, None]
        for name, entry in entries.items():
            rows, operation = [columns.index(column) for column in chosen[name]], operation_of(name, entry)[0]
            shape, direction = (1 if entry.together else len(rows), *field.shape[2:]), None
            if parameter == "gravity":
                tilts = operation == "add" and not entry.together
                shape, direction = (1, 3 if tilts else 1), None if tilts or operation == "scale" else self._down
            elif parameter == "inertia":
                shape = shape[0], 1  # so that it stays a possible one
                if operation != "scale":
                    raise VecrlError(f"randomize.{name}: an inertia can only be scaled. Use scale.")
            self.changes.append(Change(name, operation, rows, shape, direction))
            is_first = not any(set(rows) & set(each.rows) for each in self.changes[:-1])
            if operation == "scale" and is_first and not self.nominal[rows].any():
                logger.warning("randomize.%s scales a %s of zero, so it changes nothing.", name, parameter)
        if parameter in (*ON_SHAPES, "scale"):
            self._ask_the_setter(actor, next(iter(entries)))

    def extremes(self, ranges: Mapping[str, Bounds], end: int, changes: int | None = None) -> torch.Tensor:
        """The values with the first `changes` at their lower (0) or upper (1) `end`. Of gravity, its strength."""
        values = self.nominal.clone()
        for change in self.changes[:changes]:
            bound = ranges[change.name][end]
            tilts = self.parameter == "gravity" and change.shape[1] == 3
            change.apply(values, bound * self._down if tilts else bound)
        if self.parameter == "gravity":
            return (values * self._down).sum(1)
        return values[:, :3].sum(1) if self.parameter == "inertia" else values

    def check(self, ranges: Mapping[str, Bounds]) -> None:
        parameter = self.parameter
        for count, change in enumerate(self.changes, start=1):
            if change.operation == "scale" and ranges[change.name][0] < 0:
                raise VecrlError(f"randomize.{change.name} is a factor, so it cannot be negative. Raise its lower end.")
            lowest = self.extremes(ranges, 0, count)[change.rows]
            is_free = parameter == "com" or (parameter == "gravity" and change.operation == "add")
            if not is_free and (lowest <= 0 if parameter in ABOVE_ZERO else lowest < 0).any():
                what = (
                    "the strength of gravity"
                    if parameter == "gravity"
                    else f"a{'n' * (parameter[0] in 'ai')} {parameter}"
                )
                raise VecrlError(f"randomize.{change.name} could take {what} to {lowest.min():g}. Raise its lower end.")
            if parameter == "restitution" and (highest := self.extremes(ranges, 1, count).max()) > 1:
                raise VecrlError(f"randomize.{change.name} could take a restitution to {highest:g}. Keep it within 1.")

    def _ask_the_setter(self, actor: Actor, name: str) -> None:
        """It knows where the parameter could not act."""
        if self.parameter == "friction":
            actor.set_parameters(friction=self.nominal.T, bodies=self.chosen)
        elif self.parameter == "restitution":
            actor.set_parameters(restitution=self.nominal.T, bodies=self.chosen)
        else:
            try:
                actor.set_parameters(scale=self.nominal[0])
            except VecrlError as error:
                raise VecrlError(f"{error} Choose another with randomize.{name}.actor.") from None


class Payload:
    """A point mass on each of some links, which adds to their mass, centre of mass and inertia."""

    def __init__(self, name: str, entry: RandomizeSettings, sim: Sim, actor: Actor) -> None:
        if operation_of(name, entry)[0] == "scale":
            raise VecrlError(f"randomize.{name} is a payload, whose nominal mass is zero. Give kilograms, with add.")
        self.name, self.actor = name, actor.name
        self.links = _columns(f"randomize.{name}", sim, actor, "payload", entry)
        self.bodies = [actor.rows.asset.links[link].body for link in self.links]
        self.shape = (1 if entry.together else len(self.links), 1)
        self._position = entry.position and actor.mass.new_tensor(entry.position)[:, None]
        self._spread = actor.mass.new_tensor(entry.spread or (0, 0, 0))[:, None]
        # The simulator turns a lone free body about the principal axes of its model.
        self._keeps_axes = bool(sim.core.model.bodies[actor.rows.tree["first_body"]].get("tumbles"))

    def check(self, ranges: Mapping[str, Bounds]) -> None:
        if (low := ranges[self.name][0]) < 0:
            raise VecrlError(f"randomize.{self.name} could take a payload to {low:g}. Raise its lower end.")

    def apply(self, parts: Sequence[tuple[Varied, torch.Tensor]], load: torch.Tensor, draws: torch.Tensor) -> None:
        """`parts` are those of `INERTIAL`, with their values. `draws`, of (rows, 3, envs), are from 0 to 1."""
        rows = [
            as_index(tuple(map(varied.chosen.index, columns)), load.device)
            for (varied, _), columns in zip(parts, (self.links, self.links, self.bodies), strict=True)
        ]
        masses, centres, gyrations = (values for _, values in parts)
        mass, centre, gyration = masses[rows[0]][:, None], centres[rows[1]], gyrations[rows[2]]
        arm = self._spread * (2 * draws - 1) + (0 * centre if self._position is None else self._position - centre)
        share, (x, y, z) = load / (mass + load), arm.unbind(1)
        added = share * torch.stack([y * y + z * z, x * x + z * z, x * x + y * y, -y * z, -x * z, -x * y], dim=1)
        if self._keeps_axes:
            added = gyration * (added[:, :3].sum(1, keepdim=True) / gyration[:, :3].sum(1, keepdim=True))
        gyrations[rows[2]] = (1 - share) * (gyration + added)  # by the theorem of parallel axes
        centres[rows[1]] = centre + share * arm
        masses[rows[0]] = (mass + load)[:, 0]


def find_varied(
    settings: Mapping[str, RandomizeSettings], sim: Sim
) -> tuple[dict[tuple[str, str], Varied], list[Payload]]:
    """The first is by actor and parameter."""
    groups: dict[tuple[str, str], dict[str, RandomizeSettings]] = {}
    payloads, loaded = [], dict[tuple[str, str], list[int]]()
    for name, entry in settings.items():
        parameter, actor = entry.parameter or name, entry.actor or main_actor(sim).name
        if parameter not in get_args(Parameter):
            hint = suggest(name, get_args(Parameter))
            raise VecrlError(f"randomize.{name} is not named after a parameter, so it needs `parameter`. {hint}")
        if actor not in sim.actor_names:
            raise VecrlError(f"randomize.{name}.actor cannot be '{actor}'. {suggest(actor, sim.actor_names)}")
        if parameter == "payload":
            payloads.append(payload := Payload(name, entry, sim, sim.actor(actor)))
            for part, columns in zip(INERTIAL, (payload.links, payload.links, payload.bodies), strict=True):
                groups.setdefault((actor, part), {})
                loaded.setdefault((actor, part), []).extend(columns)
        elif entry.position or entry.spread:
            raise VecrlError(f"randomize.{name} has a position or a spread, which only the parameter payload takes.")
        else:
            groups.setdefault((sim.actor_names[0] if parameter == "gravity" else actor, parameter), {})[name] = entry
    varied = {key: Varied(sim, sim.actor(key[0]), key[1], each, loaded.get(key, ())) for key, each in groups.items()}
    return varied, payloads


def main_actor(sim: Sim) -> Actor:
    """The one with the most joints, so that adding a ball or a crate does not change it."""
    actors = map(sim.actor, sim.actor_names)
    return max(actors, key=lambda actor: (len(actor.dof_names), actor.name == "robot", len(actor.actuator_names)))


def _columns(what: str, sim: Sim, actor: Actor, parameter: str, entry: RandomizeSettings) -> list[int]:
    right = "" if parameter in ON_ACTORS else "bodies" if parameter in ON_BODIES else "dofs"
    for wrong in ("bodies", "dofs"):
        if wrong != right and getattr(entry, wrong) is not None:
            raise VecrlError(
                f"{what}.{wrong} does not apply to {parameter}. " + (f"Use {right}." if right else "Leave it out.")
            )
    if parameter == "scale":
        return [actor.rows.index]
    if parameter == "gravity":
        placed = enumerate(sim.core.blueprint.actors.values())
        if falling := [index for index, each in placed if each.gravity and entry.actor in (None, each.name)]:
            return falling
        raise VecrlError(f"{what} would act on nothing, since add_actor was given gravity=False.")
    if right == "dofs":
        return checks.matching(f"{what}.dofs", entry.dofs or ".*", actor.dof_names)
    pattern = entry.bodies or (ROOT if parameter == "payload" else ".*")
    links = [0] if pattern == ROOT else checks.matching(f"{what}.bodies", pattern, actor.body_names)
    if parameter in ON_SHAPES:
        able, lack = [index for index in links if actor.rows.asset.links[index].shapes], "collision shape"
    else:
        able, lack = [index for index in links if actor.mass[0, index] > 0], "mass of its own (a fixed link is merged)"
    if not able:
        raise VecrlError(f"{what}.bodies matches no link with a {lack}. `vecrl inspect` lists the bodies.")
    return [actor.rows.asset.links[index].body for index in able] if parameter == "inertia" else able
