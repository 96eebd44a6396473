"""Lays the work arrays out in one piece of local memory, so small that a CUDA warp's fits the L1 cache."""

import ctypes
from typing import Any

import warp as wp

from .data import Lists, WorkArrays
from .lanes import Real

REAL_BYTES = ctypes.sizeof(Real)
PER_BODY = ("origin", "frame", "offset", "inertia", "force", "motion", "load", "articulated_inertia", "is_added_to")
PER_DOF = ("axis", "terms", "pivot", "acceleration", "gradient", "curvature", "direction", "kinks")
# Each of these is dead once the contacts are listed, and the other of its pair is first written after that.
# `compute_inverse_weights` needs `frame`, `articulated_inertia` and `pivot` at once, so they lie apart.
SHARES_WITH = {"frame": "terms", "touches": "articulated_inertia", "corners": "pivot"}


def item_bytes(name: str) -> int:
    """The compiler pads a struct of vectors further than Warp knows, so that each of them is aligned."""
    size = wp.types.type_size_in_bytes(WorkArrays.vars[name].type.dtype)
    return -(-size // REAL_BYTES) * REAL_BYTES if size > REAL_BYTES else size


def find_places(variant: Any) -> tuple[dict[str, Any], int]:
    """Returns each local array's first `Real` and length, and how many `Real`s they take together."""
    lengths = dict.fromkeys(PER_BODY, variant.bodies) | dict.fromkeys(PER_DOF, variant.dofs)
    lengths |= {"spans": variant.trees + 1, "unsolved": variant.trees}
    lengths |= variant.local_lists._asdict() if variant.local_lists else {}
    sizes = {name: length * item_bytes(name) for name, length in lengths.items()}
    places: dict[str, Any] = {}
    reals = 0
    for name in (name for name in sizes if name not in SHARES_WITH):
        together = [name, *(other for other in sizes if SHARES_WITH.get(other) == name)]
        places |= {each: wp.vec2i(reals, lengths[each]) for each in together}
        reals += -(-max(sizes[each] for each in together) // REAL_BYTES)
    return places, reals


@wp.func
def part(like: wp.array[Any], memory: wp.array[Real], place: wp.vec2i) -> Any:
    return wp.array(ptr=wp.address_of(memory[place[0]]), shape=(place[1],), dtype=like.dtype)


def lay_out(variant: Any) -> tuple[int, Any]:
    """Returns the memory's size in `Real`s, and the function that finds the arrays in it."""
    places, reals = find_places(variant)
    has_local_lists = variant.local_lists is not None
    has_local_pool = has_local_lists and variant.local_lists.pool > 0

    @wp.func
    def arrays_in(memory: wp.array[Real], lists: Lists) -> WorkArrays:
        work = WorkArrays()
        work.origin = part(work.origin, memory, wp.static(places["origin"]))
        work.frame = part(work.frame, memory, wp.static(places["frame"]))
        work.offset = part(work.offset, memory, wp.static(places["offset"]))
        work.inertia = part(work.inertia, memory, wp.static(places["inertia"]))
        work.force = part(work.force, memory, wp.static(places["force"]))
        work.motion = part(work.motion, memory, wp.static(places["motion"]))
        work.load = part(work.load, memory, wp.static(places["load"]))
        work.articulated_inertia = part(work.articulated_inertia, memory, wp.static(places["articulated_inertia"]))
        work.is_added_to = part(work.is_added_to, memory, wp.static(places["is_added_to"]))
        work.axis = part(work.axis, memory, wp.static(places["axis"]))
        work.terms = part(work.terms, memory, wp.static(places["terms"]))
        work.pivot = part(work.pivot, memory, wp.static(places["pivot"]))
        work.acceleration = part(work.acceleration, memory, wp.static(places["acceleration"]))
        work.gradient = part(work.gradient, memory, wp.static(places["gradient"]))
        work.curvature = part(work.curvature, memory, wp.static(places["curvature"]))
        work.direction = part(work.direction, memory, wp.static(places["direction"]))
        work.kinks = part(work.kinks, memory, wp.static(places["kinks"]))
        work.spans = part(work.spans, memory, wp.static(places["spans"]))
        work.unsolved = part(work.unsolved, memory, wp.static(places["unsolved"]))
        work.long_contacts = lists.contacts
        work.tangents = lists.tangents
        work.turnings = lists.turnings
        if wp.static(has_local_pool):
            work.pool = part(work.pool, memory, wp.static(places["pool"]))
        else:
            work.pool = lists.pool
        if wp.static(has_local_lists):
            work.contacts = part(work.contacts, memory, wp.static(places["contacts"]))
            work.touches = part(work.touches, memory, wp.static(places["touches"]))
            work.corners = part(work.corners, memory, wp.static(places["corners"]))
            work.conjugate = part(work.conjugate, memory, wp.static(places["conjugate"]))
        else:
            work.contacts = lists.contacts
            work.touches = lists.touches
            work.corners = lists.corners
            work.conjugate = lists.conjugate
        for body in range(work.is_added_to.shape[0]):
            work.is_added_to[body] = 0
        return work

    return reals, arrays_in


@wp.func
def share_of(items: wp.array[Any], block: int, blocks: int) -> Any:
    """One CUDA thread's part of a list that is in global memory."""
    length = items.shape[0] // blocks
    return wp.array(ptr=wp.address_of(items[block * length]), shape=(length,), dtype=items.dtype)
