"""Puts what rays can meet on a simulator's device."""

import itertools
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
import warp as wp

from vecrl.assets.description import Pose
from vecrl.assets.geometry import reach
from vecrl.assets.meshes import Mesh
from vecrl.assets.visuals import Visual
from vecrl.physics.model import Model
from vecrl.physics.records import Record
from vecrl.physics.terrain_grid import NOTHING
from vecrl.physics.upload import as_struct
from vecrl.rays import cast
from vecrl.rays.mesh_trees import Forest
from vecrl.rays.native import KINDS
from vecrl.sim.launch import as_array
from vecrl.sim.sim import Sim

HEADROOM = 1e-3  # cells; a ray this near a block's top looks at its triangles

_grids: weakref.WeakKeyDictionary[Model, Any] = weakref.WeakKeyDictionary()  # all sensors and cameras share one


def targets_of(
    sim: Sim,
    visuals: Mapping[str, Sequence[Visual]],
    planes: Sequence[Pose],
    num_envs: int,
    loose: Sequence[Sequence[Visual]] = (),
) -> Any:
    """Returns a `cast.Targets`, with room for the poses of `num_envs` environments. `visuals` are by actor.

    `loose` are groups that belong to no actor. Their pieces come last, and each has its own `placing_rows`.
    """
    device, model, forest = str(sim.device), sim.core.model, Forest()
    groups = [
        [_piece(each, sim.actor_names.index(name), first_link(sim, name) + each.link, forest) for each in own]
        for name, own in visuals.items()
        if own
    ]
    actors, links = itertools.count(len(model.trees)), itertools.count(len(model.links))
    groups += [[_piece(each, next(actors), next(links), forest) for each in own] for own in loose if own]
    pieces = list(itertools.chain(*groups))
    record = {
        "pieces": pieces,
        "group_starts": [0, *itertools.accumulate(map(len, groups))],
        "planes": [[*plane.rotation[:, 2], plane.rotation[:, 2] @ plane.pos] for plane in planes],
    }
    targets = as_struct(record | forest.tables(), cast.Targets, device)
    if model.terrain:
        if model not in _grids:
            _grids[model] = as_struct(_grid(model.terrain), cast.Grid, device)
        targets.grid = _grids[model]
    targets.poses = as_array(sim.core.table.memory.new_zeros(num_envs, len(pieces), 7), wp.transform)
    targets.scales = as_array(sim.core.table.memory.new_zeros(num_envs, len(pieces)))
    targets.bounds = as_array(sim.core.table.memory.new_zeros(num_envs, len(groups), 4), wp.vec4)
    wp.synchronize_device(device)  # the copies went on Warp's stream, and launches go on torch's
    return targets


def _piece(visual: Visual, actor: int, link: int, forest: Forest) -> Record:
    shape, (centre, radius) = visual.shape, centre_and_reach(visual)
    piece = {"kind": KINDS[shape.kind], "size": shape.size, "reach": radius, "actor": actor, "link": link}
    piece["pose"] = (*shape.pose.apply(centre), *shape.pose.quat)
    return piece | forest.add(Mesh(visual.mesh.vertices - centre, visual.mesh.faces)) if visual.mesh else piece


def first_row(level: int, rows: int) -> int:
    """Where a level starts in `Grid.tops`, whose rows all have the grid's length, so that no table is needed."""
    return 2 * (rows - (rows >> level)) + level


def _grid(terrain: Record) -> Record:
    (rows, columns), levels = terrain["size"].tolist(), int(max(terrain["size"]) - 1).bit_length() + 1
    blocks = terrain["tops"].reshape(rows, columns) + HEADROOM
    tops = np.zeros((first_row(levels, rows), columns), np.float32)
    for level in range(levels):
        tops[first_row(level, rows) :][: len(blocks), : blocks.shape[1]] = blocks
        padded = np.pad(blocks, [(0, side % 2) for side in blocks.shape], constant_values=NOTHING)
        pairs = np.maximum(padded[::2], padded[1::2])
        blocks = np.maximum(pairs[:, ::2], pairs[:, 1::2])
    return {key: terrain[key] for key in ("origin", "scale", "size", "face_starts", "face_ids")} | {
        "levels": levels,
        "bottom": terrain["bottom"] - HEADROOM,
        "top": blocks.item(),
        "faces": terrain["faces"].reshape(-1, 3),
        "tops": tops.ravel(),
    }


def first_link(sim: Sim, actor: str) -> int:
    """Where an actor's links start among those of all."""
    return int(sim.core.model.trees[sim.actor_names.index(actor)]["first_link"])


def link_rows(sim: Sim, field: str) -> torch.Tensor:
    """A live view with a row for each number of each link, and a column for each environment."""
    return sim.core.table.memory[sim.core.model.layout.rows[field], : sim.num_envs]


def placing_rows(sim: Sim) -> list[torch.Tensor]:
    """What `cast.place_pieces` takes."""
    return [link_rows(sim, field) for field in ("body_pos", "body_quat", "scale")]


def centre_and_reach(visual: Visual) -> tuple[Any, float]:
    """A ball that holds it, in the frame of its shape."""
    if not visual.mesh:
        return np.zeros(3), reach(visual.shape)
    vertices = visual.mesh.vertices
    centre = (vertices.min(0) + vertices.max(0)) / 2
    return centre, float(np.linalg.norm(vertices - centre, axis=1).max())
