"""The point of a triangle that is nearest to the origin, for one lane."""

import warp as wp


@wp.func
def blend(weights: wp.vec3, a: wp.vec3, b: wp.vec3, c: wp.vec3) -> wp.vec3:
    return a * weights[0] + b * weights[1] + c * weights[2]


@wp.func
def nearest_on_triangle(a: wp.vec3, b: wp.vec3, c: wp.vec3) -> tuple[wp.vec3, bool]:
    """Returns the corners' weights, and whether the point is off the edges. Corners may coincide."""
    normal = wp.cross(b - a, c - a)
    areas = wp.vec3(
        wp.dot(wp.cross(b, c - b), normal), wp.dot(wp.cross(c, a - c), normal), wp.dot(wp.cross(a, b - a), normal)
    )
    whole = areas[0] + areas[1] + areas[2]
    if areas[0] >= 0.0 and areas[1] >= 0.0 and areas[2] >= 0.0 and whole > 1e-30:
        return areas / whole, True
    ab, to_ab = nearest_on_edge(a, b)
    bc, to_bc = nearest_on_edge(b, c)
    ca, to_ca = nearest_on_edge(c, a)
    if to_ab <= to_bc and to_ab <= to_ca:
        return wp.vec3(1.0 - ab, ab, 0.0), False
    if to_bc <= to_ca:
        return wp.vec3(0.0, 1.0 - bc, bc), False
    return wp.vec3(ca, 0.0, 1.0 - ca), False


@wp.func
def nearest_on_edge(start: wp.vec3, end: wp.vec3) -> tuple[float, float]:
    """Returns the share of the way along, and the squared distance."""
    edge = end - start
    ahead = -wp.dot(start, edge)
    share = 0.0
    if ahead > 0.0:
        share = wp.min(ahead / wp.dot(edge, edge), 1.0)
    return share, wp.length_sq(start + edge * share)
