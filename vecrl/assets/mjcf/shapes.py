"""Geoms as shapes and grounds, and the rules for which of them touch."""

from dataclasses import replace
from typing import Any

import numpy as np
from mujoco import mjtGeom

from vecrl.assets.description import ContactRules, Pose, Shape, Softness, Surface, as_vector
from vecrl.assets.hulls import USUAL_HULL_VERTICES, convex_hull, points_on_a_sphere
from vecrl.assets.meshes import Mesh
from vecrl.assets.mjcf.compiling import name_of
from vecrl.assets.mjcf.support import disabled
from vecrl.assets.solids import Solids
from vecrl.assets.world import Ground
from vecrl.support.rotations import Array

GROUND_TYPES = (int(mjtGeom.mjGEOM_PLANE), int(mjtGeom.mjGEOM_HFIELD))


def pose_of(pos: Array, quat: Array) -> Pose:
    """MuJoCo's quaternions have w first."""
    return Pose.of(pos, np.roll(quat, -1))


def softness_of(solref: Array, solimp: Array) -> Softness:
    return Softness(tuple(solref.tolist()), tuple(solimp.tolist()))


def shapes_of(model: Any, geom: int, solids: Solids) -> list[Shape]:
    if model.geom_type[geom] != mjtGeom.mjGEOM_MESH:
        return [shape_of(model, geom)]
    mesh, pose = model.geom_dataid[geom], pose_of(model.geom_pos[geom], model.geom_quat[geom])
    vertices, faces = mesh_of(model, mesh)
    link = name_of(model, "body", model.geom_bodyid[geom])
    shapes = solids.shapes(vertices[faces], pose, link, _hull_points(model, mesh))
    return [replace(shape, surface=_surface(model, geom), name=name_of(model, "geom", geom)) for shape in shapes]


def mesh_of(model: Any, mesh: int) -> Mesh:
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]].astype(float)
    return Mesh(vertices, model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]].copy())


def shape_of(model: Any, geom: int) -> Shape:
    """Of a geom that is not a mesh."""
    kind, size = mjtGeom(model.geom_type[geom]), model.geom_size[geom]
    pose = pose_of(model.geom_pos[geom], model.geom_quat[geom])
    if kind == mjtGeom.mjGEOM_ELLIPSOID:
        shape = convex_hull(points_on_a_sphere(USUAL_HULL_VERTICES) * size, pose)
        shape = replace(shape, ellipsoid=(pose, as_vector(size)))
    elif kind == mjtGeom.mjGEOM_BOX:
        shape = Shape("box", as_vector(size), pose)
    elif kind == mjtGeom.mjGEOM_SPHERE:
        shape = Shape("sphere", as_vector([size[0], size[0], 0]), pose)
    else:
        shape = Shape("capsule" if kind == mjtGeom.mjGEOM_CAPSULE else "cylinder", as_vector(size[[0, 0, 1]]), pose)
    return replace(shape, surface=_surface(model, geom), name=name_of(model, "geom", geom))


def ground_of(model: Any, geom: int) -> Ground:
    pose, body = pose_of(model.geom_pos[geom], model.geom_quat[geom]), model.geom_bodyid[geom]
    while body:
        pose, body = pose_of(model.body_pos[body], model.body_quat[body]) @ pose, model.body_parentid[body]
    ground = Ground(
        name_of(model, "geom", geom), _surface(model, geom), pose, link=name_of(model, "body", model.geom_bodyid[geom])
    )
    if model.geom_type[geom] == mjtGeom.mjGEOM_PLANE:
        return ground
    field = model.hfield(model.geom_dataid[geom])
    heights = field.data.T * field.size[2]  # its rows run along y
    x, y = (2 * field.size[:2] / np.subtract(heights.shape, 1)).tolist()
    return replace(ground, heights=tuple(map(tuple, heights.tolist())), cell_size=(x, y))


def _hull_points(model: Any, mesh: int) -> Array:
    """The vertices of MuJoCo's own hull, which obeys `maxhullvert`; or all of them, if it made none."""
    points = mesh_of(model, mesh).vertices
    if model.mesh_graphadr[mesh] < 0:
        return points
    graph = model.mesh_graph[model.mesh_graphadr[mesh] :]  # two counts, each vertex's first edge, and each one's index
    return points[graph[2 + graph[0] : 2 + 2 * graph[0]]]


def contact_rules(model: Any) -> ContactRules:
    excluded = [divmod(int(signature), 1 << 16) for signature in model.exclude_signature]
    pairs = [
        (
            name_of(model, "geom", model.pair_geom1[pair]),
            name_of(model, "geom", model.pair_geom2[pair]),
            Surface(
                float(model.pair_friction[pair, 0]),
                bool(model.pair_dim[pair] == 1),
                float(model.pair_margin[pair]),
                softness_of(model.pair_solref[pair], model.pair_solimp[pair]),
                turning_axes=max(int(model.pair_dim[pair]) - 3, 0),
                torsional_friction=float(model.pair_friction[pair, 2]),
                rolling_friction=float(model.pair_friction[pair, 3]),
            ),
        )
        for pair in range(model.npair)
    ]
    links = tuple((name_of(model, "body", first), name_of(model, "body", second)) for first, second in excluded)
    return ContactRules(links, tuple(pairs), filter_parents=not disabled(model, "FILTERPARENT"))


def _surface(model: Any, geom: int) -> Surface:
    return Surface(
        friction=float(model.geom_friction[geom, 0]),
        frictionless=bool(model.geom_condim[geom] == 1),
        margin=float(model.geom_margin[geom]),
        softness=softness_of(model.geom_solref[geom], model.geom_solimp[geom]),
        priority=int(model.geom_priority[geom]),
        contype=int(model.geom_contype[geom]),
        conaffinity=int(model.geom_conaffinity[geom]),
        turning_axes=max(int(model.geom_condim[geom]) - 3, 0),
        torsional_friction=float(model.geom_friction[geom, 1]),
        rolling_friction=float(model.geom_friction[geom, 2]),
    )
