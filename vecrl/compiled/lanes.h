// The types that generated kernels compute on, and their exactly rounded operations. WIDTH is defined before this.
// F, D, I and L hold a float, a double, an int and a 64-bit int for each of WIDTH environments. B is an I of 0 or -1.
namespace fused {

#ifdef __CUDACC__
#define SMALL static __device__ __forceinline__
#define LARGE static __device__ __noinline__
#define KERNEL SMALL
#define FOR_ROWS(count) _Pragma("unroll 4") for (long long row = 0; row < count; ++row)
SMALL double from_bits(unsigned long long bits) { return __longlong_as_double(bits); }
#else
#define SMALL static inline __attribute__((always_inline))
#define LARGE static __attribute__((noinline))
#define KERNEL LARGE
#define FOR_ROWS(count) _Pragma("nounroll") for (long long row = 0; row < count; ++row)
SMALL double from_bits(unsigned long long bits) { return __builtin_bit_cast(double, bits); }
#endif
#define ARGUMENTS long long env, const unsigned long long* addresses, const long long* numbers

#if WIDTH > 1
#define LANES __attribute__((ext_vector_type(WIDTH)))
#define LANE(x, lane) (x)[lane]
#define FOR_LANES _Pragma("unroll") for (int lane = 0; lane < WIDTH; ++lane)
template <class To, class From> SMALL To to(From x) { return __builtin_convertvector(x, To); }
#else
#define LANES
#define LANE(x, lane) (x)
#define FOR_LANES for (int lane = 0; lane < 1; ++lane)
template <class To, class From> SMALL To to(From x) { return (To)x; }
#endif

typedef float F LANES;
typedef double D LANES;
typedef int I LANES;
typedef long long L LANES;
typedef unsigned U LANES;
typedef unsigned long long UL LANES;
typedef I B;

#if WIDTH > 1
template <class T> SMALL B truth(T comparison) { return to<B>(comparison); }
SMALL bool any(B mask) { return __builtin_reduce_or(mask) != 0; }
SMALL L bits_of(D x) { return (L)x; }
SMALL D with_bits(L x) { return (D)x; }
#else
SMALL B truth(bool comparison) { return comparison ? -1 : 0; }
SMALL bool any(B mask) { return mask != 0; }
SMALL D with_bits(L x) { return from_bits(x); }
#ifdef __CUDACC__
SMALL L bits_of(D x) { return __double_as_longlong(x); }
#else
SMALL L bits_of(D x) { return __builtin_bit_cast(L, x); }
#endif
#endif

#ifdef __CUDACC__
#define EXACT(name, for_cuda, for_clang) \
    SMALL F name(F x) { return for_cuda##f(x); } \
    SMALL D name(D x) { return ::for_cuda(x); }
#else
#define EXACT(name, for_cuda, for_clang) \
    SMALL F name(F x) { return __builtin_elementwise_##for_clang(x); } \
    SMALL D name(D x) { return __builtin_elementwise_##for_clang(x); }
#endif
EXACT(root, sqrt, sqrt)
EXACT(down, floor, floor)
EXACT(up, ceil, ceil)
EXACT(chop, trunc, trunc)
EXACT(nearest, rint, rint)
EXACT(size, fabs, abs)

template <class T, class Number> SMALL T all(Number x) { return (T)x; }

#define FOR_EVERY_TYPE(T, Mask) \
    SMALL T pick(B mask, T yes, T no) { return to<Mask>(mask) != 0 ? yes : no; } \
    SMALL B lt(T a, T b) { return truth(a < b); } \
    SMALL B le(T a, T b) { return truth(a <= b); } \
    SMALL B eq(T a, T b) { return truth(a == b); } \
    SMALL B ne(T a, T b) { return truth(a != b); }
FOR_EVERY_TYPE(F, I)
FOR_EVERY_TYPE(D, L)
FOR_EVERY_TYPE(I, I)
FOR_EVERY_TYPE(L, L)

// As in torch, a NaN wins over any number.
#define FOR_FLOATS(T) \
    SMALL T add(T a, T b) { return a + b; } \
    SMALL T sub(T a, T b) { return a - b; } \
    SMALL T mul(T a, T b) { return a * b; } \
    SMALL T quotient(T a, T b) { return a / b; } \
    SMALL T neg(T x) { return -x; } \
    SMALL T larger(T a, T b) { return pick(lt(a, b) | ne(b, b), b, a); } \
    SMALL T smaller(T a, T b) { return pick(lt(b, a) | ne(b, b), b, a); } \
    SMALL T signed_as(T a, T b) { return pick(lt(bits_of(to<D>(b)), all<L>(0)), -size(a), size(a)); }
FOR_FLOATS(F)
FOR_FLOATS(D)

// Integers wrap around. A divisor of 0 is reported elsewhere; it and -1 could stop a CPU.
#define FOR_INTEGERS(T, Unsigned) \
    SMALL T add(T a, T b) { return (T)((Unsigned)a + (Unsigned)b); } \
    SMALL T sub(T a, T b) { return (T)((Unsigned)a - (Unsigned)b); } \
    SMALL T mul(T a, T b) { return (T)((Unsigned)a * (Unsigned)b); } \
    SMALL T neg(T x) { return sub(all<T>(0), x); } \
    SMALL T larger(T a, T b) { return pick(lt(a, b), b, a); } \
    SMALL T smaller(T a, T b) { return pick(lt(b, a), b, a); } \
    SMALL T size(T x) { return larger(x, neg(x)); } \
    SMALL T both(T a, T b) { return a & b; } \
    SMALL T either(T a, T b) { return a | b; } \
    SMALL T one(T a, T b) { return a ^ b; } \
    SMALL T flip(T x) { return ~x; } \
    SMALL T raised(T x, T count) { return (T)((Unsigned)x << (Unsigned)count); } \
    SMALL T lowered(T x, T count) { return x >> count; } \
    LARGE T quotient(T a, T b) { \
        B negates = eq(b, all<T>(-1)); \
        return pick(negates, neg(a), a / pick(negates | eq(b, all<T>(0)), all<T>(1), b)); \
    } \
    SMALL T leftover(T a, T b) { return sub(a, mul(quotient(a, b), b)); }
FOR_INTEGERS(I, U)
FOR_INTEGERS(L, UL)

// A number that does not fit becomes the least one, as on an x86. Each device would choose otherwise.
template <class To, class From> SMALL To truncated(From x) {
    constexpr long long least = sizeof(To) == sizeof(I) ? -2147483647ll - 1 : -9223372036854775807ll - 1;
    B fits = lt(size(x), -to<From>(all<L>(least)));
    return pick(fits, to<To>(pick(fits, x, all<From>(0))), to<To>(all<L>(least)));
}

template <class Number> SMALL Number number(const long long* numbers, int slot) {
    return *(const Number*)(numbers + slot);
}

SMALL L counted_from(long long env) {
    L ids;
    FOR_LANES LANE(ids, lane) = env + lane;
    return ids;
}

// Memory holds a bool as a byte of 0 or 1.
template <class T, class Stored> SMALL T as_loaded(T x, const Stored*) { return x; }
SMALL B as_loaded(B x, const unsigned char*) { return ne(x, all<B>(0)); }
template <class T, class Stored> SMALL T as_stored(T x, Stored*) { return x; }
SMALL B as_stored(B x, unsigned char*) { return x & 1; }

#if WIDTH > 1
#define BY_LANE LARGE
#else
#define BY_LANE SMALL
#endif

template <class T, class Stored> BY_LANE T lookup(const Stored* at, long long stride, L offsets) {
    T x;
    FOR_LANES LANE(x, lane) = at[lane * stride + LANE(offsets, lane)];
    return as_loaded(x, at);
}

template <class T, class Stored> BY_LANE T gather(const Stored* at, long long stride) {
    T x;
    FOR_LANES LANE(x, lane) = at[lane * stride];
    return x;
}

template <class T, class Stored> BY_LANE void scatter(Stored* at, long long stride, T x) {
    FOR_LANES at[lane * stride] = LANE(x, lane);
}

template <class T, long long STRIDE, class Stored> SMALL T load(const Stored* at) {
    typedef Stored Row LANES __attribute__((aligned(sizeof(Stored))));
    if constexpr (STRIDE == 0) return as_loaded(all<T>(*at), at);
    else if constexpr (STRIDE == 1) return as_loaded(to<T>(*(const Row*)at), at);
    else return as_loaded(gather<T>(at, STRIDE), at);
}

template <long long STRIDE, class T, class Stored> SMALL void store(Stored* at, T x) {
    typedef Stored Whole LANES;
    typedef Stored Row LANES __attribute__((aligned(sizeof(Stored))));
    x = as_stored(x, at);
    if constexpr (STRIDE == 0) *at = LANE(x, 0);
    else if constexpr (STRIDE == 1) *(Row*)at = to<Whole>(x);
    else scatter(at, STRIDE, x);
}

// The verdict is one word, so that threads cannot mix two of them: the culprit, above the check's number plus 1.
LARGE void report(const unsigned long long* addresses, int check, B wrong, L culprit) {
    long long* verdict = (long long*)addresses[0];
    L shown = larger(smaller(culprit, all<L>(1ll << 46)), all<L>(-(1ll << 46)));
    FOR_LANES if (LANE(wrong, lane) && !*verdict) *verdict = LANE(shown, lane) * 65536 + check + 1;
}

SMALL void give_notice(const unsigned long long* addresses) { ((long long*)addresses[0])[1] = 1; }

}  // namespace fused
