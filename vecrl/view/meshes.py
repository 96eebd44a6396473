"""Turns visuals into copies of a few meshes, so that moving them all takes a few messages."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import trimesh
from PIL import Image

from vecrl.assets.description import Pose, Vector
from vecrl.assets.visuals import Visual
from vecrl.support.rotations import Array
from vecrl.view.marker_solids import BALL, BOX, CYLINDER, unit_mesh

GROUND = np.array([0.17, 0.18, 0.19])  # linear light
SUN = np.array([0.35, 0.55, 0.76])  # across the first view, which shows slopes best
SQUARE = 0.25  # m
BAND = 0.9  # m; brightness repeats over this height, which tells a tread from the next


class Copy(NamedTuple):
    link: int  # among those of all actors
    pose: Pose
    scale: Vector
    colour: Vector


class Batch(NamedTuple):
    mesh: trimesh.Trimesh
    copies: list[Copy]
    is_smooth: bool


def batches_of(visuals: list[tuple[int, Visual]]) -> list[Batch]:
    """Takes each visual with the index of its link."""
    plain: dict[str, list[Copy]] = defaultdict(list)
    merged: dict[tuple[int, Vector], list[trimesh.Trimesh]] = defaultdict(list)
    for link, visual in visuals:
        assert visual.colour
        if visual.mesh:
            pose = visual.shape.pose
            vertices = visual.mesh.vertices @ pose.rotation.T + pose.pos
            merged[link, visual.colour].append(trimesh.Trimesh(vertices, visual.mesh.faces))
        for unit, pose, scale in () if visual.mesh else _as_units(visual):
            plain[unit].append(Copy(link, pose, scale, visual.colour))
    return [Batch(unit_mesh(unit), copies, unit != BOX) for unit, copies in plain.items()] + [
        Batch(trimesh.util.concatenate(parts), [Copy(link, Pose(), (1, 1, 1), colour)], False)
        for (link, colour), parts in merged.items()
    ]


def terrain_patches(triangles: Array, side: float) -> dict[tuple[int, int] | None, Array]:
    """By the square in which their middles lie. Those too large for one are under None."""
    is_large = np.ptp(triangles[..., :2], axis=1).max(1) > side
    small = triangles[~is_large]
    squares = np.floor(small[..., :2].mean(1) / side).astype(int)
    order = np.lexsort(squares.T)
    starts = np.flatnonzero(np.r_[True, np.diff(squares[order], axis=0).any(1)])[: len(small)]
    patches = zip(squares[order][starts].tolist(), np.split(small[order], starts[1:]), strict=False)
    large: dict[tuple[int, int] | None, Array] = {None: triangles[is_large]} if is_large.any() else {}
    return large | {(x, y): patch for (x, y), patch in patches}


def painted_ground(triangles: Array) -> trimesh.Trimesh:
    """Squares show motion over it. Light and shade, warm and cool, show which way each face slopes."""
    corners = triangles.reshape(-1, 3)
    mesh = trimesh.Trimesh(corners, np.arange(len(corners)).reshape(-1, 3), process=False)
    normals = np.repeat(mesh.face_normals * np.where(mesh.face_normals[:, 2:] < 0, -1, 1), 3, axis=0)
    brightness = 2 ** (4 * (normals @ SUN - SUN[2]).clip(-0.4, 0.4))
    brightness[normals[:, 2] < 0.5] = 2.0  # the scene's own light leaves walls dark enough
    brightness *= 1 + 0.25 * np.sin(2 * np.pi * corners[:, 2] / BAND)
    colours = GROUND * brightness[:, None] * (1 + np.outer(normals[:, 0] - normals[:, 1], (0.3, 0.05, -0.3)))
    squares = Image.fromarray(np.kron([[255, 220], [220, 255]], np.ones((64, 64))).astype(np.uint8)).convert("RGB")
    material = trimesh.visual.material.PBRMaterial(
        baseColorTexture=squares, metallicFactor=0.0, roughnessFactor=1.0, doubleSided=True
    )
    # The shift keeps the squares' edges off the walls of a height field, where they would flicker.
    mesh.visual = trimesh.visual.TextureVisuals(uv=corners[:, :2] / (2 * SQUARE) + 0.013, material=material)
    mesh.visual.vertex_attributes["color"] = np.pad(
        255 * colours.clip(0, 1), ((0, 0), (0, 1)), constant_values=255
    ).astype(np.uint8)
    return mesh


def _as_units(visual: Visual) -> Iterator[tuple[str, Pose, Vector]]:
    shape = visual.shape
    radius, _, half_length = shape.size
    if shape.kind != "sphere":
        yield BOX if shape.kind == "box" else CYLINDER, shape.pose, shape.size
    for end in {half_length, -half_length} if shape.kind in ("sphere", "capsule") else ():
        yield BALL, shape.pose @ Pose((0, 0, end)), (radius, radius, radius)
