"""What an asset looks like: its file's visuals where those are at hand, and else its collision shapes."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vecrl.assets import urdf
from vecrl.assets.description import Asset, Pose, Shape, Vector, as_vector
from vecrl.assets.meshes import Mesh, find_mesh, read_meshes
from vecrl.assets.options import asset_root_of
from vecrl.assets.primitives import Primitive
from vecrl.assets.xml_file import Element, read_xml
from vecrl.errors import VecrlError, abridged

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Visual:
    """With a `mesh`, of any form, only the pose of `shape` counts."""

    link: int
    shape: Shape
    mesh: Mesh | None = None
    colour: Vector | None = None  # red, green and blue, from 0 to 1

    @classmethod
    def of_mesh(cls, link: int, mesh: Mesh, pose: Pose, colour: Vector | None) -> "Visual":
        return cls(link, Shape("hull", (0.0, 0.0, 0.0), pose), mesh, colour)


def solid_visuals(asset: Asset) -> list[Visual]:
    """The collision shapes."""
    colour = asset.colour if isinstance(asset, Primitive) else None
    shapes = [(index, shape) for index, link in enumerate(asset.links) for shape in link.shapes]
    return [Visual(index, shape, hull_mesh(shape), colour) for index, shape in shapes]


def completed(asset: Asset, visuals: list[Visual], spoiled_links: set[int]) -> list[Visual]:
    """A body that has no visuals, or lacks one that its file names, is drawn as its collision shapes."""
    body_of = [link.body for link in asset.links]
    spoiled = {body_of[link] for link in spoiled_links}
    solids = solid_visuals(asset)
    dressed = {body_of[visual.link] for visual in visuals} - (spoiled & {body_of[solid.link] for solid in solids})
    own = [visual for visual in visuals if body_of[visual.link] in dressed]
    return own + [solid for solid in solids if body_of[solid.link] not in dressed]


def urdf_visuals(asset: Asset, path: Path) -> list[Visual]:
    robot, names = read_xml(path), [link.name for link in asset.links]
    elements = [(link.text("name"), visual) for link in robot.all("link") for visual in link.all("visual")]
    materials = [
        material for owner in (robot, *(visual for _, visual in elements)) for material in owner.all("material")
    ]
    named = {material.attributes.get("name"): material for material in materials[::-1] if material.all("color")}
    visuals: list[Visual] = []
    spoiled, complaints = set(), []
    for name, element in (pair for pair in elements if pair[0] in names):
        try:
            found = list(
                _visuals(names.index(name), element, _colour(element, named), path, asset_root_of(asset, path))
            )
        except VecrlError as error:
            complaints.append(str(error))
            found = []
        visuals += found
        spoiled |= set() if found else {names.index(name)}
    if complaints:
        logger.warning("Drawing collision shapes in place of visuals that are wrong. %s", abridged(complaints, 1))
    return completed(asset, visuals, spoiled)


def _visuals(link: int, element: Element, colour: Vector | None, path: Path, root: Path | None) -> Iterator[Visual]:
    """Nothing for a mesh that is missing, which reading the asset has reported."""
    form, pose = urdf.form_of(element), urdf.pose_of(element)
    if form.tag != "mesh":
        yield Visual(link, urdf.primitive(form, pose), None, colour)
    elif file := find_mesh(form.text("filename"), path, root):
        scale = np.broadcast_to(urdf.mesh_scale(form), 3)
        for mesh, own_colour in read_meshes(file, with_colours=True):
            faces = mesh.faces if scale.prod() > 0 else mesh.faces[:, ::-1]
            yield Visual.of_mesh(link, Mesh(mesh.vertices * scale, faces), pose, own_colour or colour)


def _colour(visual: Element, named: dict[str | None, Element]) -> Vector | None:
    for material in visual.all("material")[:1]:
        for colour in (material.all("color") or named.get(material.attributes.get("name"), material).all("color"))[:1]:
            return as_vector(np.clip(colour.numbers("rgba", 4)[:3], 0, 1))
    return None


def hull_mesh(shape: Shape) -> Mesh | None:
    if shape.kind != "hull":
        return None
    from scipy.spatial import ConvexHull  # slow to import

    points = np.array(shape.vertices)
    faces = ConvexHull(points, qhull_options="QJ").simplices
    first, second, third = points[faces].transpose(1, 0, 2)
    inwards = (np.cross(second - first, third - first) * (first - points.mean(0))).sum(1) < 0
    return Mesh(points, np.where(inwards[:, None], faces[:, ::-1], faces))
