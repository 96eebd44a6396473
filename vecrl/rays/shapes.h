// Where rays first meet one shape, in that shape's frame. From inside, they meet the far wall, as in MuJoCo.

namespace rays {

// The distances at which a ray enters and leaves.
struct Span {
    Floats from, to;
};

RAYS_FUNCTION Span only_if(Mask met, Span a) { return {met ? a.from : Floats(FAR), met ? a.to : Floats(-FAR)}; }
RAYS_FUNCTION Span overlap(Span a, Span b) { return {larger(a.from, b.from), smaller(a.to, b.to)}; }
RAYS_FUNCTION Span joined(Span a, Span b) { return {smaller(a.from, b.from), larger(a.to, b.to)}; }

// `slowness` is the reciprocal of the direction's squared length, which need not be one.
RAYS_FUNCTION Span through_ball(Vec start, Vec direction, Floats slowness, float radius) {
    // From the nearest point, since the textbook discriminant loses a small ball that is far away.
    Floats middle = -dot(start, direction) * slowness;
    Vec nearest = start + direction * middle;
    Floats room = radius * radius - dot(nearest, nearest), half = root(positive_part(room) * slowness);
    return only_if(room >= 0.0f, {middle - half, middle + half});
}

RAYS_FUNCTION Span through_slab(Floats start, Floats inverse, float low, float high) {
    Floats first = (low - start) * inverse, second = (high - start) * inverse;
    return {smaller(first, second), larger(first, second)};
}

RAYS_FUNCTION Span through_box(Vec start, Vec inverse, const wp::vec3& low, const wp::vec3& high) {
    Span span = through_slab(start.x, inverse.x, low.c[0], high.c[0]);
    span = overlap(span, through_slab(start.y, inverse.y, low.c[1], high.c[1]));
    return overlap(span, through_slab(start.z, inverse.z, low.c[2], high.c[2]));
}

RAYS_FUNCTION Vec flat(Vec v) { return {v.x, v.y, Floats(0)}; }

// For any kind but a mesh. `size` is that of `Shape`.
RAYS_FUNCTION Floats distance_to(int kind, const wp::vec3& size, Vec start, Vec direction) {
    float radius = size.c[0], half_length = size.c[2];
    Span span;
    if (kind == BOX) {
        span = through_box(start, reciprocal(direction), wp::neg(size), size);
    } else if (kind == SPHERE) {
        span = through_ball(start, direction, Floats(1), radius);
    } else {
        Floats slowness = 1.0f / larger(dot(flat(direction), flat(direction)), Floats(1e-20f));
        span = through_slab(start.z, reciprocal(direction.z), -half_length, half_length);
        span = overlap(span, through_ball(flat(start), flat(direction), slowness, radius));
    }
    span = only_if(span.from <= span.to, span);
    if (kind == CAPSULE) {
        span = joined(span, through_ball(start - vec(0, 0, half_length), direction, Floats(1), radius));
        span = joined(span, through_ball(start + vec(0, 0, half_length), direction, Floats(1), radius));
    }
    return span.to >= 0.0f ? (span.from >= 0.0f ? span.from : span.to) : Floats(FAR);
}

RAYS_FUNCTION Vec normal_at(int kind, const wp::vec3& size, Vec point) {
    Floats zero = Floats(0), half_length = Floats(size.c[2]);
    if (kind == SPHERE || kind == CAPSULE) {
        return unit({point.x, point.y, point.z - clamped(point.z, -half_length, half_length)});
    }
    Vec out = magnitude(point) - vec(size), sideways;
    Floats beside;
    if (kind == BOX) {
        beside = larger(out.x, out.y);
        sideways = chosen(out.x > out.y, {sign_of(point.x), zero, zero}, {zero, sign_of(point.y), zero});
    } else {
        beside = root(dot(flat(point), flat(point))) - size.c[0];
        sideways = unit(flat(point));
    }
    return chosen(beside > out.z, sideways, {zero, zero, sign_of(point.z)});
}

// After Moller and Trumbore (1997). The triangle grows by about `growth`, so that no ray slips between two.
// The distance may be negative.
RAYS_FUNCTION Floats distance_to_triangle(Vec corner, Vec first, Vec second, float growth, Vec start, Vec direction) {
    Vec across = cross(direction, second), offset = start - corner, other = cross(offset, first);
    Floats volume = dot(first, across), inverse = 1.0f / volume;
    Floats u = dot(offset, across) * inverse, v = dot(direction, other) * inverse;
    Vec a = magnitude(first), b = magnitude(second);
    Floats extent = larger(larger(larger(a.x, a.y), a.z), larger(larger(b.x, b.y), b.z));
    Floats outside = larger(larger(-u, -v), u + v - 1.0f) - 1e-6f;
    Mask met = (outside * extent <= growth) & (magnitude(volume) > 1e-9f * extent * extent);
    return met ? dot(second, other) * inverse : Floats(FAR);
}

}  // namespace rays
