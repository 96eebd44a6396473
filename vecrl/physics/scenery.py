"""The shapes of an MJCF scene that never move, as a terrain for height queries."""

import numpy as np

from vecrl.assets.description import Shape, Surface
from vecrl.assets.terrain import Terrain, from_solids
from vecrl.assets.world import Ground
from vecrl.physics.blueprint import Blueprint
from vecrl.support.rotations import Array

SIDES = 48  # of a round shape, which then lacks at most 0.5% of its radius


def scenery_of(blueprint: Blueprint) -> Terrain | None:
    solids = [
        _triangles(shape) @ (pose := actor.pose @ link.pose @ shape.pose).rotation.T + pose.pos
        for name, actor in blueprint.actors.items()
        if name in blueprint.file_actors and actor.fixed_base and not actor.asset.dofs
        for link in actor.asset.links
        for shape in link.shapes
    ]
    return from_solids(Ground("", Surface()), np.concatenate(solids)) if solids else None


def _triangles(shape: Shape) -> Array:
    from scipy.spatial import ConvexHull  # slow to import

    hull = ConvexHull(_corners(shape))
    triangles = hull.points[hull.simplices]
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    is_inwards = (normals * hull.equations[:, :3]).sum(1) < 0
    return np.where(is_inwards[:, None, None], triangles[:, ::-1], triangles)


def _corners(shape: Shape) -> Array:
    if shape.kind == "hull":
        return np.array(shape.vertices)
    if shape.kind == "box":
        return (2 * np.indices((2, 2, 2)).reshape(3, -1).T - 1) * np.array(shape.size)
    around = np.linspace(0, 2 * np.pi, SIDES, endpoint=False)[:, None]
    up = np.zeros(1) if shape.kind == "cylinder" else np.linspace(0, np.pi / 2, SIDES // 4 + 1)
    directions = np.stack(np.broadcast_arrays(np.cos(around) * np.cos(up), np.sin(around) * np.cos(up), np.sin(up)), -1)
    top = shape.size[0] * directions.reshape(-1, 3) + (0, 0, shape.size[2])
    return np.concatenate([top, -top])
