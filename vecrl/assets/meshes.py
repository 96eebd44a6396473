"""Finds and reads mesh files."""

import io
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vecrl.assets.description import Vector, as_vector
from vecrl.assets.mesh_checks import checked_dae, checked_obj, checked_ply, checked_stl
from vecrl.assets.mesh_paths import first_file, places_to_look
from vecrl.errors import VecrlError
from vecrl.support.files import read_bytes
from vecrl.support.rotations import Array
from vecrl.support.shell import as_command

FORMATS = {".stl": checked_stl, ".obj": checked_obj, ".dae": checked_dae, ".ply": checked_ply}


class Mesh(NamedTuple):
    vertices: Array
    faces: NDArray[Any]  # (count, 3) indices, anticlockwise from outside


def find_mesh(reference: str, robot_file: Path, asset_root: Path | None = None) -> Path | None:
    return first_file(places_to_look(reference, robot_file, asset_root))


def read_triangles(path: Path) -> Array:
    """Returns (triangles, 3 corners, 3)."""
    return np.concatenate([mesh.vertices[mesh.faces] for mesh, _ in read_meshes(path)])


def read_meshes(path: Path, with_colours: bool = False) -> list[tuple[Mesh, Vector | None]]:
    """Each part, with its material's colour. A DAE's unit and node transforms apply, but not its up axis, as in ROS."""
    content = io.BytesIO(checked_bytes(path))
    import trimesh  # it takes a second, and most robots have no collision mesh

    parts = []
    try:
        beside = trimesh.resolvers.FilePathResolver(str(path)) if with_colours else None
        scene = trimesh.load_scene(content, path.suffix.lower()[1:], beside, process=False, skip_materials=not beside)
        for node in scene.graph.nodes_geometry:
            transform, name = scene.graph[node]
            mesh = scene.geometry[name]
            if isinstance(mesh, trimesh.Trimesh) and len(mesh.faces):
                unit = trimesh.units.unit_conversion(mesh.units, "meters") if path.suffix.lower() == ".dae" else 1
                vertices = unit * trimesh.transform_points(mesh.vertices, transform)
                parts.append((Mesh(vertices, np.array(mesh.faces)), _colour_of(mesh) if with_colours else None))
        is_sound = all(np.isfinite(part.vertices[part.faces]).all() for part, _ in parts)
    except Exception as error:  # each format's reader fails in its own ways
        raise VecrlError(f"{path} cannot be read as a mesh ({error}). Export it again.") from None
    if not parts or not is_sound:
        raise VecrlError(f"{path} holds no triangles, or some that are not finite. Export it again.")
    return parts


def checked_bytes(path: Path) -> bytes:
    if path.suffix.lower() not in FORMATS:
        raise VecrlError(f"{path} is not a mesh format that vecrl reads. Convert it to one of {', '.join(FORMATS)}.")
    data = read_bytes(path)
    if data.startswith(b"version https://git-lfs"):
        fetch = as_command("git", "-C", path.parent, "lfs", "pull")
        raise VecrlError(f"{path} is a Git LFS pointer, and not the mesh itself. Fetch the mesh: {fetch}")
    try:
        return FORMATS[path.suffix.lower()](data)
    except (ValueError, SyntaxError) as error:  # the second is lxml's
        raise VecrlError(f"{path} cannot be read as a mesh: {error}. Export it again.") from None


def _colour_of(mesh: Any) -> Vector | None:
    """Textures are not drawn, and a material that has one has no telling colour of its own."""
    material = getattr(mesh.visual, "material", None)
    rgba = getattr(material, "baseColorFactor", None)
    if rgba is None and getattr(material, "image", True) is None:
        rgba = material.diffuse if material else None
    return None if rgba is None else as_vector(np.divide(rgba[:3], 255))
