// Numbers that hold one value for each ray of a bundle: a SIMD vector on a CPU, and one ray's own on a GPU.
//
// A ray's result must not depend on the others in its bundle, so that every width gives the same bits. So choose with
// `?:`, ask `any` only to skip work that would change no ray, and use only arithmetic that is exactly rounded.

#define RAYS_FUNCTION CUDA_CALLABLE inline
#define UNROLLED _Pragma("unroll")
#define EACH_LANE(lane) UNROLLED for (int lane = 0; lane < LANES; lane++)

namespace rays {

#ifdef __CUDACC__
constexpr int LANES = 1;
typedef float Floats;
typedef int Ints;
typedef unsigned Bits;
typedef bool Mask;
#define IN_LANE(x, lane) (x)
#define CONVERTED(x, Type) Type(x)
RAYS_FUNCTION bool any(Mask mask) { return mask; }
RAYS_FUNCTION int count_of(Mask mask) { return mask; }
RAYS_FUNCTION int largest(Ints x) { return x; }
RAYS_FUNCTION Floats root(Floats x) { return sqrtf(x); }
RAYS_FUNCTION Floats magnitude(Floats x) { return fabsf(x); }
RAYS_FUNCTION Floats rounded_down(Floats x) { return floorf(x); }
#else
constexpr int LANES = CPU_LANES;
typedef float Floats __attribute__((ext_vector_type(LANES)));
typedef int Ints __attribute__((ext_vector_type(LANES)));
typedef unsigned Bits __attribute__((ext_vector_type(LANES)));
typedef Ints Mask;
#define IN_LANE(x, lane) (x)[lane]
#define CONVERTED(x, Type) __builtin_convertvector(x, Type)
RAYS_FUNCTION bool any(Mask mask) { return __builtin_reduce_or(mask) < 0; }
RAYS_FUNCTION int count_of(Mask mask) { return -__builtin_reduce_add(mask); }
RAYS_FUNCTION int largest(Ints x) { return __builtin_reduce_max(x); }
RAYS_FUNCTION Floats root(Floats x) { return __builtin_elementwise_sqrt(x); }
RAYS_FUNCTION Floats magnitude(Floats x) { return __builtin_elementwise_abs(x); }
RAYS_FUNCTION Floats rounded_down(Floats x) { return __builtin_elementwise_floor(x); }
#endif

constexpr float FAR = 1e30f;

// Both give `b` if either is NaN, so `clamped` is always within its bounds.
template <class T> RAYS_FUNCTION T smaller(T a, T b) { return a < b ? a : b; }
template <class T> RAYS_FUNCTION T larger(T a, T b) { return a > b ? a : b; }
template <class T> RAYS_FUNCTION T clamped(T x, T low, T high) { return smaller(larger(x, low), high); }
RAYS_FUNCTION Floats positive_part(Floats x) { return larger(x, Floats(0)); }
RAYS_FUNCTION Floats sign_of(Floats x) { return x < 0.0f ? Floats(-1) : Floats(1); }
RAYS_FUNCTION Floats as_floats(Ints x) { return CONVERTED(x, Floats); }
RAYS_FUNCTION Ints truncated(Floats x) { return CONVERTED(x, Ints); }

RAYS_FUNCTION Ints lane_numbers() {
    Ints numbers;
    EACH_LANE(lane) IN_LANE(numbers, lane) = lane;
    return numbers;
}

template <class Lanes, class T> RAYS_FUNCTION Lanes gathered(const T* items, Ints indices) {
    if (!any(indices != IN_LANE(indices, 0))) return Lanes(items[IN_LANE(indices, 0)]);
    Lanes found;
    EACH_LANE(lane) IN_LANE(found, lane) = items[unsigned(IN_LANE(indices, lane))];
    return found;
}

// Lanes from `count` on repeat the last item.
template <class Lanes, class T> RAYS_FUNCTION Lanes loaded(const T* items, int count) {
    Lanes found;
    if (LANES == 1 || count >= LANES) {
        EACH_LANE(lane) IN_LANE(found, lane) = items[lane];
        return found;
    }
    return gathered<Lanes>(items, smaller(lane_numbers(), Ints(count - 1)));
}

RAYS_FUNCTION void store(float* items, int count, Floats x) {
    if (LANES == 1 || count >= LANES) {
        EACH_LANE(lane) items[lane] = IN_LANE(x, lane);
    } else {
        for (int lane = 0; lane < count; lane++) items[lane] = IN_LANE(x, lane);
    }
}

#ifndef __CUDACC__
typedef float Four __attribute__((ext_vector_type(4), aligned(4)));
#define PICK_FOUR(a, b, c, d, n) n + a, n + b, n + c, n + d
#define PICK_EIGHT(a, b, c, d, n) PICK_FOUR(a, b, c, d, n), PICK_FOUR(a, b, c, d, n + 4)
#define EIGHT(four, k) __builtin_shufflevector(four(k), four(k + 4), PICK_EIGHT(0, 1, 2, 3, 0))
#if CPU_LANES == 16
#define IN_EACH_FOUR(a, b, c, d) PICK_EIGHT(a, b, c, d, 0), PICK_EIGHT(a, b, c, d, 8)
#define SIDE_BY_SIDE(four, k) __builtin_shufflevector(EIGHT(four, k), EIGHT(four, k + 8), IN_EACH_FOUR(0, 1, 2, 3))
#else
#define IN_EACH_FOUR(a, b, c, d) PICK_EIGHT(a, b, c, d, 0)
#define SIDE_BY_SIDE EIGHT
#endif

// `found[k]` has each lane's `items[stride * index + k]`. Transposing takes a third of the time of four gathers.
RAYS_FUNCTION void gather_fours(const float* items, Ints indices, int stride, Floats* found) {
    auto four = [&](int lane) { return *(const Four*)(items + (long long)stride * indices[lane]); };
    Floats rows[4] = {SIDE_BY_SIDE(four, 0), SIDE_BY_SIDE(four, 1), SIDE_BY_SIDE(four, 2), SIDE_BY_SIDE(four, 3)};
    Floats pairs[4];
    UNROLLED for (int k = 0; k < 2; k++) {
        pairs[k] = __builtin_shufflevector(rows[2 * k], rows[2 * k + 1], IN_EACH_FOUR(0, LANES, 1, LANES + 1));
        pairs[k + 2] = __builtin_shufflevector(rows[2 * k], rows[2 * k + 1], IN_EACH_FOUR(2, LANES + 2, 3, LANES + 3));
    }
    UNROLLED for (int k = 0; k < 4; k += 2) {
        found[k] = __builtin_shufflevector(pairs[k], pairs[k + 1], IN_EACH_FOUR(0, 1, LANES, LANES + 1));
        found[k + 1] = __builtin_shufflevector(pairs[k], pairs[k + 1], IN_EACH_FOUR(2, 3, LANES + 2, LANES + 3));
    }
}
#endif

struct Vec {
    Floats x, y, z;
};

RAYS_FUNCTION Vec vec(float x, float y, float z) { return {Floats(x), Floats(y), Floats(z)}; }
RAYS_FUNCTION Vec vec(const wp::vec3& v) { return vec(v.c[0], v.c[1], v.c[2]); }
RAYS_FUNCTION Vec operator+(Vec a, Vec b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
RAYS_FUNCTION Vec operator-(Vec a, Vec b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
RAYS_FUNCTION Vec operator-(Vec a) { return {-a.x, -a.y, -a.z}; }
RAYS_FUNCTION Vec operator*(Vec a, Floats b) { return {a.x * b, a.y * b, a.z * b}; }
RAYS_FUNCTION Vec operator*(Vec a, Vec b) { return {a.x * b.x, a.y * b.y, a.z * b.z}; }
RAYS_FUNCTION Floats dot(Vec a, Vec b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
RAYS_FUNCTION Vec cross(Vec a, Vec b) { return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x}; }
RAYS_FUNCTION Vec unit(Vec a) { return a * (1.0f / root(larger(dot(a, a), Floats(1e-36f)))); }
RAYS_FUNCTION Vec chosen(Mask mask, Vec a, Vec b) { return {mask ? a.x : b.x, mask ? a.y : b.y, mask ? a.z : b.z}; }
RAYS_FUNCTION Vec magnitude(Vec a) { return {magnitude(a.x), magnitude(a.y), magnitude(a.z)}; }

RAYS_FUNCTION Vec gathered_vec(const wp::vec3* items, Ints indices, int stride = 1) {
    if (!any(indices != IN_LANE(indices, 0))) return vec(items[(long long)stride * IN_LANE(indices, 0)]);
    Vec found;
    EACH_LANE(lane) {
        const float* item = items[(long long)stride * IN_LANE(indices, lane)].c;
        IN_LANE(found.x, lane) = item[0], IN_LANE(found.y, lane) = item[1], IN_LANE(found.z, lane) = item[2];
    }
    return found;
}

// No part is quite zero, so that a ray reaches every plane along the axes, if only very far away.
RAYS_FUNCTION Floats reciprocal(Floats x) { return 1.0f / (magnitude(x) > 1e-18f ? x : Floats(1e-18f)); }
RAYS_FUNCTION Vec reciprocal(Vec a) { return {reciprocal(a.x), reciprocal(a.y), reciprocal(a.z)}; }

// The same for every ray.
struct Rotation {
    wp::vec3 x, y, z;  // the turned axes

    RAYS_FUNCTION Rotation(float i, float j, float k, float w)
        : x(1 - 2 * (j * j + k * k), 2 * (i * j + k * w), 2 * (i * k - j * w)),
          y(2 * (i * j - k * w), 1 - 2 * (i * i + k * k), 2 * (j * k + i * w)),
          z(2 * (i * k + j * w), 2 * (j * k - i * w), 1 - 2 * (i * i + j * j)) {}
    RAYS_FUNCTION Vec outwards(Vec v) const { return vec(x) * v.x + vec(y) * v.y + vec(z) * v.z; }
    RAYS_FUNCTION Vec inwards(Vec v) const { return {dot(vec(x), v), dot(vec(y), v), dot(vec(z), v)}; }
};

template <class T> RAYS_FUNCTION T* row_of(const wp::array_t<T>& table, int row) {
    return (T*)((char*)table.data + (long long)row * table.strides[0]);
}

}  // namespace rays
