"""A balanced tree of boxes around a mesh's triangles, for `meshes.h`."""

import hashlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vecrl.assets.meshes import Mesh
from vecrl.assets.surfaces import normals_of
from vecrl.physics.records import Record

MOST_LEAF_FACES = 4
GROWTH = 4e-6  # of each triangle, as a share of the mesh's size


class MeshTree(NamedTuple):
    nodes: NDArray[np.float32]  # the rows of `cast.Node`, level by level
    faces: NDArray[np.float32]  # (count, 4, 3), leaf by leaf: a corner, the two edges from it, and the normal
    leaves: int
    growth: float


class Forest:
    """The trees of several meshes, in shared tables. Equal meshes, such as those of a robot's legs, get one."""

    def __init__(self) -> None:
        self._trees: list[MeshTree] = []
        self._fields: dict[bytes, Record] = {}

    def add(self, mesh: Mesh) -> Record:
        """Returns the mesh's fields of `cast.Piece`."""
        if (key := hashlib.sha256(mesh.vertices.tobytes() + mesh.faces.tobytes()).digest()) not in self._fields:
            tree = tree_of(mesh)
            self._fields[key] = {
                "first_node": sum(len(each.nodes) for each in self._trees),
                "first_face": sum(len(each.faces) for each in self._trees),
                "leaves": tree.leaves,
                "leaf_faces": len(tree.faces) // tree.leaves,
                "growth": tree.growth,
            }
            self._trees.append(tree)
        return self._fields[key]

    def tables(self) -> Record:
        """Returns its fields of `cast.Targets`."""
        if not self._trees:
            return {}
        faces = np.concatenate([tree.faces for tree in self._trees]).reshape(-1, 3)
        return {"nodes": np.concatenate([tree.nodes for tree in self._trees]), "faces": faces}


def tree_of(mesh: Mesh) -> MeshTree:
    """Each box is halved at the median along its longest side. A few faces repeat, so that all leaves have as many."""
    levels = (-(-len(mesh.faces) // MOST_LEAF_FACES) - 1).bit_length()
    leaves = 2**levels
    count = leaves * -(-len(mesh.faces) // leaves)
    corners = mesh.vertices.astype(np.float32)[mesh.faces[np.arange(count) * len(mesh.faces) // count]].T
    centres, order = corners.mean(1), np.arange(count)
    splits = np.zeros((2 * leaves - 1, 4), np.float32)
    for nodes in (2**level for level in range(levels)):
        groups = centres.take(order, axis=1).reshape(3, nodes, -1)
        axes = np.ptp(groups, axis=2).argmax(0)
        places = groups[axes, np.arange(nodes)]
        halves = places.argsort(1, kind="stable")
        order = np.take_along_axis(order.reshape(nodes, -1), halves, 1).ravel()
        medians = places[np.arange(nodes), halves[:, halves.shape[1] // 2]]
        splits[nodes - 1 : 2 * nodes - 1] = np.column_stack([np.eye(3)[axes], medians])

    corners, growth = corners.take(order, axis=2), GROWTH * float(np.abs(mesh.vertices).max())
    boxes = [np.concatenate([corners.min(1), -corners.max(1)]).reshape(6, leaves, -1).min(2) - 4 * growth]
    while boxes[0].shape[1] > 1:
        boxes.insert(0, np.minimum(boxes[0][:, ::2], boxes[0][:, 1::2]))
    bounds = np.concatenate(boxes, axis=1).T * (1, 1, 1, -1, -1, -1)
    first, second, third = corners.swapaxes(0, 1)
    faces = np.stack([first.T, (second - first).T, (third - first).T, normals_of(corners.astype(float)).T], 1)
    return MeshTree(np.hstack([bounds, splits], dtype=np.float32), faces, leaves, growth)
