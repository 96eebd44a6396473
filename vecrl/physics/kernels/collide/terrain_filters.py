"""Sieves for a run of a terrain's faces, which give a bit for each face that passes.

Few faces pass, and a CPU cannot foresee which. So these have no branches, which Warp's own language cannot promise.
"""

import warp as wp

from ..tables import Face, Terrain

RUN = 30  # the most faces that one call takes

_MEETING = """
int passed = 0;
#ifdef __CUDACC__
for (int k = 0; k < count; ++k) {
    const auto& face = *wp::address(faces, *wp::address(ids, first + k));
    bool meets = true;
    for (int axis = 0; axis < 3; ++axis) {
        const float a = face.a.c[axis], b = face.b.c[axis], c = face.c.c[axis];
        const float low = a < b ? a : b, high = a < b ? b : a;
        meets &= (low < c ? low : c) - point.c[axis] <= box.c[axis];
        meets &= (c < high ? high : c) - point.c[axis] >= -box.c[axis];
    }
    passed |= (int)(meets) << k;
}
#else
// The fourth number of a corner is the next one's first, and is ignored.
typedef float Corner __attribute__((ext_vector_type(4), aligned(4)));
typedef int Verdicts __attribute__((ext_vector_type(4)));
const Corner centre = {point.c[0], point.c[1], point.c[2], 0.0f}, half = {box.c[0], box.c[1], box.c[2], 0.0f};
for (int k = 0; k < count; ++k) {
    const float* numbers = (const float*)wp::address(faces, *wp::address(ids, first + k));
    Corner a, b, c;
    __builtin_memcpy(&a, numbers, 16), __builtin_memcpy(&b, numbers + 3, 16), __builtin_memcpy(&c, numbers + 6, 16);
    const Corner low = a < b ? a : b, high = b < a ? a : b;
    const Verdicts meets = ((low < c ? low : c) - centre <= half) & ((c < high ? high : c) - centre >= -half);
    passed |= (int)(__builtin_reduce_and(meets | Verdicts{0, 0, 0, -1}) < 0) << k;
}
#endif
return passed;
"""
_OVER = """
int passed = 0;
#ifndef __CUDACC__
#pragma clang loop vectorize(disable) unroll(disable)
#endif
for (int k = 0; k < count; ++k) {
    const auto& face = *wp::address(faces, *wp::address(ids, first + k));
    const float ax = face.a.c[0] - x, bx = face.b.c[0] - x, cx = face.c.c[0] - x;
    const float ay = face.a.c[1] - y, by = face.b.c[1] - y, cy = face.c.c[1] - y;
    const float at_a = bx * cy - by * cx, at_b = cx * ay - cy * ax, at_c = ax * by - ay * bx;
    const float low = at_a < at_b ? at_a : at_b, high = at_b < at_a ? at_a : at_b;
    passed |= (int)(((low < at_c ? low : at_c) >= 0.0f) != ((at_c < high ? high : at_c) <= 0.0f)) << k;
}
return passed;
"""
_LOWEST_BIT = """
#ifdef __CUDACC__
int bit = 0;
while ((bits >> bit & 1) == 0) ++bit;
return bit;
#else
return __builtin_ctz(bits);
#endif
"""


@wp.func_native(_MEETING)
def _meeting(
    faces: wp.array[Face], ids: wp.array[int], first: int, count: int, point: wp.vec3, box: wp.vec3
) -> int: ...


@wp.func_native(_OVER)
def _over(faces: wp.array[Face], ids: wp.array[int], first: int, count: int, x: float, y: float) -> int: ...


@wp.func_native(_LOWEST_BIT)
def lowest_bit(bits: int) -> int: ...


@wp.func
def faces_meeting(terrain: Terrain, first: int, end: int, point: wp.vec3, half_extents: wp.vec3) -> int:
    """Of the run of entries from `first`, those whose boxes meet the one about `point`."""
    return _meeting(terrain.faces, terrain.face_ids, first, wp.min(end - first, RUN), point, half_extents)


@wp.func
def faces_over(terrain: Terrain, first: int, end: int, point: wp.vec3) -> int:
    """Of the run of entries from `first`, those that the upright line through `point` crosses or grazes."""
    return _over(terrain.faces, terrain.face_ids, first, wp.min(end - first, RUN), point[0], point[1])
