"""The geoms that MuJoCo's own viewer would show."""

from pathlib import Path
from typing import Any

import numpy as np
from mujoco import mjtGeom

from vecrl.assets.description import Asset, Vector, as_vector
from vecrl.assets.mjcf.compiling import compile_file, name_of
from vecrl.assets.mjcf.shapes import GROUND_TYPES, mesh_of, pose_of, shape_of
from vecrl.assets.options import ReadOptions, asset_root_of
from vecrl.assets.visuals import Visual, completed, hull_mesh

SHOWN_GROUPS = 3
SPECK = 1e-3  # m; the radius of what stands in for a missing mesh
DEFAULT_RGBA = (0.5, 0.5, 0.5, 1.0)


def mjcf_visuals(asset: Asset, path: Path) -> list[Visual]:
    _, model = compile_file(path, ReadOptions(asset_root=asset_root_of(asset, path)))
    names = [link.name for link in asset.links]
    visuals, spoiled = [], set()
    for geom in range(model.ngeom):
        body, rgba = name_of(model, "body", model.geom_bodyid[geom]), _rgba(model, geom)
        if body not in names or model.geom_group[geom] >= SHOWN_GROUPS or model.geom_type[geom] in GROUND_TYPES:
            continue
        if model.geom_type[geom] == mjtGeom.mjGEOM_SPHERE and model.geom_size[geom, 0] == SPECK:
            spoiled.add(names.index(body))
        elif rgba[3] > 0:
            colour = None if tuple(rgba) == DEFAULT_RGBA else as_vector(np.clip(rgba[:3], 0, 1))
            visuals.append(_visual(model, geom, names.index(body), colour))
    return completed(asset, visuals, spoiled)


def _rgba(model: Any, geom: int) -> Any:
    has_own = tuple(model.geom_rgba[geom]) != DEFAULT_RGBA or model.geom_matid[geom] < 0
    return model.geom_rgba[geom] if has_own else model.mat_rgba[model.geom_matid[geom]]


def _visual(model: Any, geom: int, link: int, colour: Vector | None) -> Visual:
    if model.geom_type[geom] != mjtGeom.mjGEOM_MESH:
        shape = shape_of(model, geom)
        return Visual(link, shape, hull_mesh(shape), colour)
    mesh = mesh_of(model, model.geom_dataid[geom])
    return Visual.of_mesh(link, mesh, pose_of(model.geom_pos[geom], model.geom_quat[geom]), colour)
