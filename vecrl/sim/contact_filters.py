"""The contact forces that somebody has asked for by what they come from. Every physics step renews them."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from vecrl.errors import VecrlError
from vecrl.physics.engine import ContactFilter, Engine
from vecrl.physics.model import Model
from vecrl.sim.selection import EnvSelection, Names, select_names
from vecrl.sim.writes import per_row
from vecrl.support import checks

GROUND = -1  # among the indices of links
SAVED_PREFIX = "filtered_contact_force_"


class Filtered(NamedTuple):
    """Links are numbered across all actors."""

    links: range  # those of one actor
    others: tuple[int, ...]
    memory: torch.Tensor  # with rows as long as the table's
    force: torch.Tensor  # a writable (envs, links, 3) view of it


class ContactFilters:
    def __init__(self, engine: Engine, table: torch.Tensor, num_envs: int) -> None:
        self._engine, self._table, self._num_envs = engine, table, num_envs
        self._by_name: dict[str, Filtered] = {}

    def __iter__(self) -> Iterator[Filtered]:
        return iter(self._by_name.values())

    def __len__(self) -> int:
        return len(self._by_name)

    def add(self, links: range, others: tuple[int, ...]) -> Filtered:
        memory = self._table.new_zeros(3 * len(links), self._table.shape[1])
        added = Filtered(links, others, memory, memory[:, : self._num_envs].T.unflatten(1, (len(links), 3)))
        self._by_name[f"{SAVED_PREFIX}{zlib.crc32(repr((links, others)).encode()):08x}"] = added
        self._engine.filter_contacts([ContactFilter(each.links, each.others, each.memory.data_ptr()) for each in self])
        return added

    def clear(self, envs: EnvSelection) -> None:
        for force in (each.force for each in self):
            if envs.mask is not None:
                force.masked_fill_(per_row(envs.mask, force), 0)
            elif envs.ids is not None:
                force.index_fill_(0, envs.ids, 0)
            else:
                force.zero_()

    def saved_forces(self) -> Mapping[str, torch.Tensor]:
        """By names that say what each filters, so that the order of asking does not matter."""
        return {name: each.force for name, each in self._by_name.items()}


def other_links(
    what: str, model: Model, actor: str, patterns: Sequence[Any], bodies: Names, device: torch.device
) -> tuple[int, ...]:
    """`patterns` match the names of actors, or "ground". `bodies` narrows each actor's links."""
    actors, found = model.blueprint.actors, set[int]()
    valid = [*actors, *["ground"] * ("ground" not in actors and bool(model.blueprint.grounds))]
    if not patterns or not all(isinstance(pattern, str) for pattern in patterns):
        raise VecrlError(f'{what}: other must be an actor, a pattern of actors\' names, "ground", or a list of those.')
    for name in (valid[index] for pattern in patterns for index in checks.matching(f"{what}: other", pattern, valid)):
        if name not in actors:
            if bodies is not None:
                raise VecrlError(f"{what}: the ground has no links. Leave other_bodies out.")
            found.add(GROUND)
            continue
        links, first = actors[name].asset.links, model.trees[list(actors).index(name)]["first_link"]
        chosen = set(select_names(f"{what}: other_bodies", bodies, [link.name for link in links], device))
        for index, link in enumerate(links):  # parents come first, so one pass finds all that is fixed below
            chosen |= {index} if link.sensed_by in chosen else set()
        if actors[name].collide and (name != actor or actors[name].self_collision):
            found |= {first + index for index in chosen if links[index].shapes}
    if not found or not actors[actor].collide:
        silent = "the scene lets none of those links touch it" if actors[actor].collide else "it has collide=False"
        raise VecrlError(f"{what}: {silent}, so the force from {', '.join(patterns)} would always be zero.")
    return tuple(sorted(found))
