"""Finds the convex edges of a ground's surface, and joins those that go straight on."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vecrl.assets.adjacency import Edges, matched_edges
from vecrl.assets.surfaces import (
    BATCH,
    Floats,
    Indices,
    Pile,
    Triangles,
    batches,
    columns,
    cross,
    dot,
    hashed,
    normals_of,
    repeated,
    shorten_or_extend,
    unit,
)
from vecrl.support.rotations import Array

LEAST_RIDGE_ANGLE = 0.002  # rad
ONWARDS = np.array([1.0, 0.61, 0.37])  # any direction that few edges are square to


class Ridges(NamedTuple):
    ends: Array  # (3, 2, count)
    outward: Floats
    face_normal: Floats  # of one of its two faces


def creases_among(edges: Edges, normals: Floats) -> Indices:
    """Returns (count, 2): the pairs of edges whose faces differ in direction."""
    creases = Pile(np.int32, len(edges.first), (2,))
    for first, second, _, _ in _creases(edges, normals):
        creases.add(np.stack([first, second], 1))
    return creases.finish()


def ridges_at(mesh: Triangles, creases: Indices) -> Iterator[Ridges]:
    for batch in batches(len(creases)):
        left, right = (normals_of(mesh.corners(edges // 3)) for edges in creases[batch].T)
        yield _convex(mesh, creases[batch, 0], left, right)


def ridges_of(own: Triangles, beside: Triangles) -> Iterator[Ridges]:
    """Those among the triangles of `own`, and those between one of them and one of `beside`."""
    mesh = Triangles.together([beside, own])
    edges = matched_edges(mesh)
    edges = edges._replace(opposed=edges.opposed & (edges.second >= beside.faces.size))
    for first, _, left, right in _creases(edges, mesh.normals()):
        yield _convex(mesh, first, left, right)


def _creases(edges: Edges, normals: Floats) -> Iterator[tuple[Indices, Indices, Floats, Floats]]:
    for batch in batches(len(edges.first), 2 * BATCH):
        first, second = edges.first[batch], edges.second[batch]
        left, right = columns(normals, first // 3), columns(normals, second // 3)
        creased = np.flatnonzero(edges.opposed[batch] & (np.abs(left - right).sum(0) > LEAST_RIDGE_ANGLE))
        if 2 * len(creased) > len(first) and edges.opposed[batch].all():  # the test of convexity will drop the rest
            yield first, second, left, right
        elif len(creased):
            yield first.take(creased), second.take(creased), columns(left, creased), columns(right, creased)


def _convex(mesh: Triangles, edges: Indices, left: Floats, right: Floats) -> Ridges:
    start, end = mesh.ends(edges)
    along = columns(mesh.points, end) - columns(mesh.points, start)
    convex = np.flatnonzero(dot(cross(left, right), along) > LEAST_RIDGE_ANGLE * np.sqrt(dot(along, along)))
    swap = (end - start) * (dot(along, ONWARDS) < 0)
    ends, left = columns(np.stack([start + swap, end - swap]), convex), columns(left, convex)
    return Ridges(columns(mesh.points, ends), unit(left + columns(right, convex)), left)


def joined_table(pieces: Iterable[Ridges], converted: Callable[[Array], Floats], room: int) -> Floats:
    """Returns (count, 4, 3): each ridge's `converted` start and end, its outward direction, and one face's normal.

    Pieces that go straight on become one. Ends that are not really there would offer a shape false ways out.
    """
    rows, lines = Pile(np.float32, room, (12,)), Pile(np.uint64, room)
    for ends, outward, face_normal in pieces:
        along = unit(ends[:, 1] - ends[:, 0])
        line = np.concatenate([along, outward, ends[:, 0] - along * dot(ends[:, 0], along)])
        lines.add(hashed(np.rint(line * 1e4).astype(np.int64).astype(np.int32)))
        rows.add(np.concatenate([*converted(ends).swapaxes(0, 1), outward, face_normal]).T)
    table = rows.finish()
    order, goes_on = _in_line(lines.finish(), table)
    if goes_on.any():
        table[order[np.r_[True, ~goes_on]], 3:6] = table[order[np.r_[~goes_on, True]], 3:6]
        kept, count = np.ones(len(table), bool), 0
        kept[order[1:][goes_on]] = False
        for batch in batches(len(table)):
            chosen = table[batch].compress(kept[batch], axis=0)
            table[count : count + len(chosen)] = chosen
            count += len(chosen)
        shorten_or_extend(table, count)
    return table.reshape(-1, 4, 3)


def _in_line(lines: NDArray[np.uint64], table: Floats) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """The pieces that share a line, in order along it, and whether each but the first starts where the last ended."""
    order = repeated(lines)
    order = order[np.lexsort([table[order, :3] @ ONWARDS, lines[order]])]
    meets = np.abs(table[order[1:], :3] - table[order[:-1], 3:6]).T < 1e-5
    return order, (lines[order[1:]] == lines[order[:-1]]) & meets[0] & meets[1] & meets[2]
