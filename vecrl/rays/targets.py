"""Puts what rays can meet on a simulator's device."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
import warp as wp

from vecrl.assets.description import Pose
from vecrl.assets.geometry import reach
from vecrl.assets.visuals import Visual
from vecrl.physics.records import Record
from vecrl.physics.terrain_grid import NOTHING
from vecrl.physics.upload import as_struct
from vecrl.rays import cast
from vecrl.rays.shapes import KINDS
from vecrl.sim.launch import Launch, as_array
from vecrl.sim.sim import Sim

HEADROOM = 1e-3  # cells; a ray this near a block's top looks at its triangles


class Targets:
    """`visuals` are by actor. `pos` and `quat` are (rows, envs), laid out as the simulator's links are.

    `place()` brings `struct`, which kernels take, up to date with them.
    """

    def __init__(
        self,
        sim: Sim,
        visuals: Mapping[str, Sequence[Visual]],
        planes: Sequence[Pose],
        pos: torch.Tensor,
        quat: torch.Tensor,
    ) -> None:
        self._device = device = str(sim.device)
        self._meshes: list[Any] = []
        groups = [[self._piece(each, first_link(sim, name)) for each in own] for name, own in visuals.items() if own]
        pieces, num_envs = list(itertools.chain(*groups)), pos.shape[1]
        record = {
            "pieces": pieces,
            "group_starts": [0, *itertools.accumulate(map(len, groups))],
            "planes": [[*plane.rotation[:, 2], plane.rotation[:, 2] @ plane.pos] for plane in planes],
            "grid": _grid(sim.core.model.terrain) if sim.core.model.terrain else {},
        }
        self.struct = struct = as_struct(record, cast.Targets, device)
        self._poses, self._bounds = pos.new_zeros(num_envs, len(pieces), 7), pos.new_zeros(num_envs, len(groups), 4)
        struct.poses, struct.bounds = as_array(self._poses, wp.transform), as_array(self._bounds, wp.vec4)
        self.place = Launch(cast.place, num_envs, struct, pos, quat)
        wp.synchronize_device(device)  # the copies went on Warp's stream, and launches go on torch's

    def _piece(self, visual: Visual, links_before: int) -> Record:
        shape, (centre, radius) = visual.shape, centre_and_reach(visual)
        piece = {"kind": KINDS[shape.kind], "size": shape.size, "link": links_before + visual.link, "reach": radius}
        piece["pose"] = (*shape.pose.apply(centre), *shape.pose.quat)
        if visual.mesh:
            points = wp.array(visual.mesh.vertices - centre, wp.vec3, device=self._device)
            self._meshes.append(wp.Mesh(points, wp.array(visual.mesh.faces.ravel(), wp.int32, device=self._device)))
            piece["mesh"] = self._meshes[-1].id
        return piece


def _grid(terrain: Record) -> Record:
    tops = [terrain["tops"].reshape(terrain["size"]) + HEADROOM]
    while tops[-1].size > 1:
        padded = np.pad(tops[-1], [(0, side % 2) for side in tops[-1].shape], constant_values=NOTHING)
        tops.append(padded.reshape(len(padded) // 2, 2, -1, 2).max((1, 3)))
    starts = itertools.accumulate((level.size for level in tops), initial=0)
    return {key: terrain[key] for key in ("origin", "scale", "size", "face_starts", "face_ids")} | {
        "levels": len(tops),
        "faces": terrain["faces"].reshape(-1, 3),
        "tops": np.concatenate([level.ravel() for level in tops]),
        "level_starts": [(start, level.shape[1]) for level, start in zip(tops, starts, strict=False)],
    }


def first_link(sim: Sim, actor: str) -> int:
    """Where an actor's links start among those of all."""
    return int(sim.core.model.trees[sim.actor_names.index(actor)]["first_link"])


def link_rows(sim: Sim, field: str) -> torch.Tensor:
    """A live view with a row for each number of each link, and a column for each environment."""
    return sim.core.table.memory[sim.core.model.layout.rows[field], : sim.num_envs]


def centre_and_reach(visual: Visual) -> tuple[Any, float]:
    """A ball that holds it, in the frame of its shape."""
    if not visual.mesh:
        return np.zeros(3), reach(visual.shape)
    vertices = visual.mesh.vertices
    centre = (vertices.min(0) + vertices.max(0)) / 2
    return centre, float(np.linalg.norm(vertices - centre, axis=1).max())
