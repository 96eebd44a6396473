"""Arithmetic on meshes of millions of triangles, in batches that fit in a cache.

Vectors are columns here: x, y and z are an array's first axis, so NumPy's loops run along the long one.
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vecrl.support.rotations import Array

BATCH = 4096
LEAST_AREA = 1e-12

Indices = NDArray[np.int32]
Floats = NDArray[np.float32]


class Triangles(NamedTuple):
    """Edge 3 t + k runs from corner k of face t to the next."""

    points: Array  # (3, count)
    faces: Indices  # (count, 3), anticlockwise from outside

    @classmethod
    def of_corners(cls, triangles: Array) -> "Triangles":
        """Takes (count, 3 corners, 3)."""
        faces = np.arange(3 * len(triangles), dtype=np.int32).reshape(-1, 3)
        return cls(np.ascontiguousarray(triangles.reshape(-1, 3).T), faces)

    @classmethod
    def together(cls, parts: Iterable["Triangles"]) -> "Triangles":
        meshes = list(parts)
        firsts = itertools.accumulate((mesh.points.shape[1] for mesh in meshes), initial=0)
        faces = [mesh.faces + first for mesh, first in zip(meshes, firsts, strict=False)]
        return cls(np.concatenate([mesh.points for mesh in meshes], axis=1), np.concatenate(faces))

    def as_corners(self) -> Array:
        return self.points.T[self.faces]

    def bounds(self) -> Array:
        """The lowest x, y and z of any face, and then the highest."""
        used = np.zeros(self.points.shape[1], bool)
        for batch in batches(len(self.faces)):
            used[self.faces[batch].astype(np.intp)] = True
        points = self.points if used.all() else self.points.compress(used, axis=1)
        return np.stack([points.min(1), points.max(1)])

    def corners(self, which: Any = slice(None)) -> Array:
        """Returns (3, 3 corners, count)."""
        return columns(self.points, self.faces[which].T.astype(np.intp, order="C"))

    def batches(self) -> Iterator[Array]:
        return map(self.corners, batches(len(self.faces)))

    def normals(self) -> Floats:
        normals = np.empty((3, len(self.faces)), np.float32)
        for batch in batches(len(self.faces)):
            normals[:, batch] = normals_of(self.corners(batch))
        return normals

    def ends(self, edges: Indices) -> tuple[Indices, Indices]:
        """The points at which edges start, and those at which they end."""
        corners = self.faces.reshape(-1)
        return corners.take(edges), corners.take(next_edges(edges))

    def with_area(self) -> "Triangles":
        """For few faces."""
        return Triangles(self.points, self.faces.compress(have_area(areas(self.corners())), axis=0))


class Pile:
    """An array that grows at its end without being copied. Room that is never filled takes no memory."""

    def __init__(self, dtype: Any, room: int, row_shape: tuple[int, ...] = ()) -> None:
        self._rows, self.count = np.empty((room, *row_shape), dtype), 0

    def add(self, rows: NDArray[Any]) -> None:
        start, self.count = self.count, self.count + len(rows)
        if self.count > len(self._rows):
            shorten_or_extend(self._rows, self.count + self.count // 32)
        self._rows[start : self.count] = rows

    def finish(self) -> NDArray[Any]:
        shorten_or_extend(self._rows, self.count)
        return self._rows


def shorten_or_extend(rows: NDArray[Any], count: int) -> None:
    """In place, so there must be no view of `rows`."""
    rows.resize((count, *rows.shape[1:]), refcheck=False)


def batches(count: int, size: int = BATCH) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def columns(vectors: NDArray[Any], indices: NDArray[Any]) -> NDArray[Any]:
    return vectors.take(indices, axis=1, mode="wrap")  # the fastest mode


def next_edges(edges: Indices) -> Indices:
    following = edges + 1
    return following - 3 * (following // 3 - edges // 3)


def cross(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    product = np.empty_like(a)
    for axis in range(3):
        np.multiply(a[axis - 2], b[axis - 1], out=product[axis])
        product[axis] -= a[axis - 1] * b[axis - 2]
    return product


def unit(vectors: NDArray[Any]) -> NDArray[Any]:
    return vectors / np.maximum(np.sqrt(dot(vectors, vectors)), 1e-30)


def dot(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def areas(corners: Array) -> Array:
    return cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]) * 0.5


def have_area(area: Array) -> NDArray[np.bool_]:
    return np.abs(area).max(0) > LEAST_AREA


def normals_of(corners: Array) -> Floats:
    return unit(areas(corners)).astype(np.float32)


def hashed(rows: NDArray[Any]) -> NDArray[np.uint64]:
    """One number for each column of 32-bit numbers. Sorting the columns themselves would take ten times as long."""
    keys = np.zeros(rows.shape[1], np.uint64)
    for row in rows:
        keys += (row + row.dtype.type(0)).view(np.uint32)  # the sum turns -0 into 0
        keys *= np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(29)
    return keys


def repeated(keys: NDArray[np.uint64]) -> NDArray[np.intp]:
    """The indices of all the hashes that occur more than once, and of a few others."""
    in_order, bits = np.sort(keys), (1 << len(keys).bit_length()) - 1
    sieve = np.zeros(bits + 1, bool)
    sieve[in_order[1:][in_order[1:] == in_order[:-1]].view(np.int64) & bits] = True
    return np.flatnonzero(sieve.take(np.bitwise_and(keys.view(np.int64), bits, out=in_order.view(np.int64))))
