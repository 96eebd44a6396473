"""Finds and reads mesh files."""

import io
import os
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from vecrl.assets.description import Vector, as_vector
from vecrl.errors import VecrlError
from vecrl.support.files import is_file, read_bytes
from vecrl.support.rotations import Array

STL_HEADER_BYTES, STL_TRIANGLE_BYTES = 84, 50
FORMATS = (".stl", ".obj", ".dae", ".ply")


class Mesh(NamedTuple):
    vertices: Array
    faces: NDArray[Any]  # (count, 3) indices, anticlockwise from outside


def places_to_look(reference: str, robot_file: Path) -> list[Path]:
    """Where a file that `robot_file` refers to may be, the likeliest first. ROS need not be installed."""
    folder = Path(os.path.normpath(robot_file.absolute().parent))
    scheme, _, rest = reference.replace("\\", "/").rpartition("://")
    if scheme not in ("package", "model"):
        name = unquote(rest) if scheme else rest
        return list(dict.fromkeys([folder / name, folder.parent / name]))
    rest = rest.lstrip("/")
    package, _, inside = rest.partition("/")
    above = [folder, *folder.parents, *robot_file.resolve().parents]
    installed = [Path(root) for root in os.environ.get("ROS_PACKAGE_PATH", "").split(os.pathsep) if root]
    places = [root / inside for root in above if root.name == package]
    places += [root / rest for root in [*above[:4], *installed]]
    places += [root / inside for root in above[:3]]  # a copied package often has another name
    return list(dict.fromkeys(places))


def find_mesh(reference: str, robot_file: Path) -> Path | None:
    return next(filter(is_file, places_to_look(reference, robot_file)), None)


def read_triangles(path: Path) -> Array:
    """Returns (triangles, 3 corners, 3)."""
    return np.concatenate([mesh.vertices[mesh.faces] for mesh, _ in read_meshes(path)])


def read_meshes(path: Path, with_colours: bool = False) -> list[tuple[Mesh, Vector | None]]:
    """Each part, with its material's colour. A DAE's unit and node transforms apply, but not its up axis, as in ROS."""
    if path.suffix.lower() not in FORMATS:
        raise VecrlError(f"{path} is not a mesh format that vecrl reads. Convert it to one of {', '.join(FORMATS)}.")
    content = io.BytesIO(_tidied(read_bytes(path), path.suffix.lower()))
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


def _colour_of(mesh: Any) -> Vector | None:
    """Textures are not drawn, and a material that has one has no telling colour of its own."""
    material = getattr(mesh.visual, "material", None)
    rgba = getattr(material, "baseColorFactor", None)
    if rgba is None and getattr(material, "image", True) is None:
        rgba = material.diffuse if material else None
    return None if rgba is None else as_vector(np.divide(rgba[:3], 255))


def _tidied(data: bytes, suffix: str) -> bytes:
    """Removes what trimesh trips over: bytes after a binary STL, and a BOM, tabs or accents in text."""
    if suffix == ".stl":
        count = int.from_bytes(data[STL_HEADER_BYTES - 4 : STL_HEADER_BYTES], "little")
        if len(data) >= (length := STL_HEADER_BYTES + STL_TRIANGLE_BYTES * count):
            return data[:length]
    return data.decode("ascii", "ignore").replace("\t", " ").encode() if suffix in (".stl", ".obj") else data
