"""Which triangles of a mesh share an edge, and which of them must be turned over to face outwards."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vecrl.assets.surfaces import BATCH, Indices, Pile, Triangles, batches, hashed, repeated


class Edges(NamedTuple):
    """Where more than two edges join the same points, each is paired with the next."""

    first: Indices  # edges first[i] and second[i] join the same two points
    second: Indices
    opposed: NDArray[np.bool_]  # whether they run opposite ways, as between triangles that face the same side
    alone: Indices


def matched_edges(mesh: Triangles) -> Edges:
    found = [Pile(dtype, mesh.faces.size // 2) for dtype in (np.int32, np.int32, np.bool_, np.int32)]
    for ends, labels in _sorted_edges(mesh):
        edges, same = labels >> 1, ends[1:] == ends[:-1]
        pairs, shared = np.flatnonzero(same), np.append(same, False)
        shared[1:] |= same
        opposed = ((labels[1:] ^ labels[:-1]) & 1).astype(bool)
        parts = edges.take(pairs), edges[1:].take(pairs), opposed.take(pairs), edges[~shared]
        for pile, part in zip(found, parts, strict=True):
            pile.add(part)
    first, second, opposed, alone = (pile.finish() for pile in found)
    return Edges(first, second, opposed, np.sort(alone))


def _sorted_edges(mesh: Triangles) -> Iterator[tuple[NDArray[np.int64], Indices]]:
    """Yields a number for each edge's two ends, and its label: twice its index, plus one if it runs to the lower point.

    Edges with the same ends come together. Sorting values is several times as fast as sorting indices, so one number
    holds the lower end, as many bits of the gap to the other as fit, and the label.
    """
    welded = _welded(mesh.points)
    label_bits = (2 * mesh.faces.size).bit_length()
    gap_bits = min(63 - label_bits - len(welded).bit_length(), 30)
    keys, widest = np.empty(mesh.faces.size, np.int64), 0
    for batch in batches(len(keys), 3 * BATCH):
        starts = welded.take(mesh.faces.reshape(-1)[batch])
        ends = np.roll(starts, -1)
        ends[2::3] = starts[::3]
        gaps, own = np.abs(ends - starts), keys[batch]
        widest = max(widest, int(gaps.max()))
        own[:] = np.minimum(starts, ends)
        own <<= gap_bits
        own += gaps & (1 << gap_bits) - 1
        own <<= label_bits
        own += np.arange(2 * batch.start, 2 * batch.stop, 2, dtype=np.int32) + (ends < starts)
    keys.sort()

    for group in _whole_groups(keys, label_bits):
        both, labels = group >> label_bits, (group & (1 << label_bits) - 1).astype(np.int32)
        if widest >> gap_bits:  # then edges that seem alike may differ in the bits that were cut off
            starts, ends = (welded.take(each) for each in mesh.ends(labels >> 1))
            both = (both << 31 - gap_bits) + (np.abs(ends - starts) >> gap_bits)
            if (both[1:] < both[:-1]).any():
                order = both.argsort(kind="stable")
                both, labels = both.take(order), labels.take(order)
        yield both, labels


def _welded(points: NDArray[Any]) -> Indices:
    """For each point, the first that is the same in single precision."""
    count = points.shape[1]
    keys, firsts = np.empty(count, np.uint64), np.arange(count, dtype=np.int32)
    for batch in batches(count, 4 * BATCH):
        keys[batch] = hashed(points[:, batch].astype(np.float32))
    order = repeated(keys)
    order = order[keys[order].argsort()]
    if len(order):
        starts = np.flatnonzero(np.append(True, np.diff(keys[order]) != 0))
        firsts[order] = np.repeat(np.minimum.reduceat(order, starts), np.diff(starts, append=len(order)))
    return firsts


def _whole_groups(keys: NDArray[np.int64], label_bits: int) -> Iterator[NDArray[np.int64]]:
    """Batches of sorted keys, which never part two that differ only in their labels."""
    start = 0
    while start < len(keys):
        last = keys[min(start + 4 * BATCH, len(keys)) - 1]
        end = int(keys.searchsorted(last | (1 << label_bits) - 1, side="right"))
        yield keys[start:end]
        start = end


def facing_inwards(edges: Edges, volumes: NDArray[Any]) -> NDArray[np.bool_]:
    """Which triangles to turn, so that each connected piece faces one way and the sum of its `volumes` is positive."""
    crowded = np.zeros(len(edges.first), bool)  # where more than two triangles meet
    crowded[1:] = edges.first[1:] == edges.second[:-1]
    crowded[:-1] |= crowded[1:].copy()
    disagree = ~edges.opposed & ~crowded
    if not disagree.any() and volumes.min() >= 0:
        return np.zeros(len(volumes), bool)
    first, second = edges.first // 3, edges.second // 3
    np.copyto(second, first, where=disagree | crowded)
    count, patches = _components(len(volumes), first, second)

    # Node p is patch p as it is, and node p + count is the same patch reversed.
    first, second = patches[edges.first[disagree] // 3], patches[edges.second[disagree] // 3]
    _, pieces = _components(2 * count, np.r_[first, first + count], np.r_[second + count, second])
    of_patches = np.bincount(patches, volumes)
    backwards = np.bincount(pieces, np.r_[of_patches, -of_patches])[pieces[:count]] < -1e-9
    if not disagree.any() and volumes.sum() > 0:
        # A piece that ends at a crowded edge may be the underside of a solid, and then it rightly faces down.
        backwards[patches[np.r_[edges.first[crowded], edges.second[crowded]] // 3]] = False
    return backwards[patches]


def _components(count: int, first: Indices, second: Indices) -> tuple[int, Indices]:
    """The number of a graph's connected parts, and that of each node. SciPy's takes five times the memory."""
    parents = np.arange(count, dtype=np.int32)
    for batch in batches(len(first), 4 * BATCH):
        np.minimum.at(parents, np.maximum(first[batch], second[batch]), np.minimum(first[batch], second[batch]))
    for batch in batches(count):  # a parent comes before its children, so earlier batches already point to roots
        while ((above := parents.take(parents[batch])) != parents[batch]).any():
            parents[batch] = above
    is_root = parents == np.arange(count, dtype=np.int32)
    trees, labels = int(is_root.sum()), np.cumsum(is_root, dtype=np.int32).take(parents) - 1
    links = Pile(np.int32, 0, (2,))
    for batch in batches(len(first), 4 * BATCH):
        one, other = labels.take(first[batch]), labels.take(second[batch])
        links.add(np.stack([one[one != other], other[one != other]], 1))
    if not len(between := links.finish()):
        return trees, labels
    parts, of_trees = _components(trees, between[:, 0], between[:, 1])
    return parts, of_trees.take(labels)
