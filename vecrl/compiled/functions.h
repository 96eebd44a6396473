// The functions that libraries round differently, from exactly rounded steps in double precision. So each gives the
// same bits on every device, and for a float nearly always the nearest one.
namespace fused {

constexpr double PI = 3.141592653589793;
constexpr double LN2_HIGH = 0.6931471803691238, LN2_LOW = 1.9082149292705877e-10;  // the first has 32 bits

SMALL D real(double x) { return all<D>(x); }
SMALL D infinity() { return real(from_bits(0x7ffull << 52)); }
SMALL D not_a_number() { return real(from_bits(0xfffull << 51)); }
SMALL D within(D x, double bound) { return smaller(larger(x, real(-bound)), real(bound)); }
SMALL D polynomial(D, double last) { return real(last); }
template <class... Rest> SMALL D polynomial(D x, double first, Rest... rest) { return first + x * polynomial(x, rest...); }

// 1 + x / N + x^2 / (N (N + 1)) + ..., taking STEP factors into each term: the tails of exp, sin and cos.
template <int N, int LAST, int STEP> SMALL D taylor(D x) {
    if constexpr (N > LAST) return real(1);
    else return 1. + x * (1. / (STEP == 1 ? N : N * (N + 1))) * taylor<N + STEP, LAST, STEP>(x);
}

// 1 / N + x / (N + 2) + x^2 / (N + 4) + ...: those of atan and atanh.
template <int N, int LAST> SMALL D odd_series(D x) {
    if constexpr (N == LAST) return real(1. / N);
    else return 1. / N + x * odd_series<N + 2, LAST>(x);
}

// The sine, of x plus a number of quarter turns.
LARGE D wave(D x, D quarters) {
    D n = nearest(x * (2 / PI));
    D rest = within(x - n * 1.5707963267341256 - n * 6.077100506303966e-11 - n * 2.0222662487959506e-21, 0.8);
    D quadrant = n - 4. * down(n * 0.25) + quarters, square = -(rest * rest);
    B is_cosine = eq(quadrant, real(1)) | eq(quadrant, real(3));
    D value = pick(is_cosine, taylor<1, 15, 2>(square), rest * taylor<2, 16, 2>(square));
    return pick(eq(quadrant, real(2)) | eq(quadrant, real(3)), -value, value);
}

SMALL D two_to_the(D n) { return with_bits(raised(bits_of(n + (4503599627370496. + 1023)), all<L>(52))); }

LARGE D exponential(D given) {
    D x = within(given, 760), n = nearest(x * 1.4426950408889634), half = down(n * 0.5);
    return taylor<1, 13, 1>(x - n * LN2_HIGH - n * LN2_LOW) * two_to_the(half) * two_to_the(n - half);
}

// exp(x) - 1
LARGE D growth(D x) { return pick(lt(size(x), real(0.35)), x * taylor<2, 14, 1>(x), exponential(x) - 1.); }

// tanh
LARGE D saturated(D x) {
    D grown = growth(2. * within(x, 20));
    return grown / (grown + 2.);
}

LARGE D logarithm(D given) {
    B is_tiny = lt(given, real(1e-300));
    L bits = bits_of(pick(is_tiny, given * 18014398509481984., given));
    L exponent = lowered(sub(bits, bits_of(real(0.7071067811865476))), all<L>(52));
    D mantissa = with_bits(sub(bits, raised(exponent, all<L>(52))));
    D n = to<D>(to<I>(exponent)) - pick(is_tiny, real(54), real(0)), ratio = (mantissa - 1.) / (mantissa + 1.);
    D value = n * LN2_HIGH + (2. * ratio * odd_series<1, 21>(ratio * ratio) + n * LN2_LOW);
    value = pick(lt(given, infinity()), value, given);
    return pick(lt(given, real(0)), not_a_number(), pick(eq(given, real(0)), -infinity(), value));
}

// log(1 + x)
LARGE D log_of_growth(D x) {
    D sum = 1. + x;
    return pick(eq(sum, real(1)) | eq(x, infinity()), x, logarithm(sum) * (x / (sum - 1.)));
}

LARGE D power(D x, D y) {
    D value = pick(eq(size(x), real(1)), real(1), exponential(y * logarithm(size(x))));
    B is_whole = eq(y, down(y)), is_odd = is_whole & ne(y * 0.5, down(y * 0.5));
    value = pick(lt(x, real(0)) & lt(-infinity(), x) & ~is_whole, not_a_number(), value);
    return pick(eq(y, real(0)), real(1), pick(is_odd, signed_as(value, x), value));
}

// atan2. Halving the angle twice makes the series short.
LARGE D angle(D y, D x) {
    D a = size(x), b = size(y), slope = smaller(a, b) / larger(a, b);
    slope = pick(eq(a, b), pick(eq(a, real(0)), real(0), real(1)), slope);
    slope = slope / (1. + root(1. + slope * slope));
    slope = slope / (1. + root(1. + slope * slope));
    D value = 4. * slope * odd_series<1, 23>(-(slope * slope));
    value = pick(lt(a, b), PI / 2 - value, value);
    return signed_as(pick(lt(bits_of(x), all<L>(0)), PI - value, value), y);
}

// For floats within (-1, 1). The polynomial interpolates erfinv(x) / x at Chebyshev's points, to 1e-13.
LARGE D inverse_erf(D x) {
    D depth = -logarithm((1. - x) * (1. + x));
    return x * polynomial(
        logarithm(1. + 0.25 * depth) * 1.2350342842678115 - 1.,
        2.0774359229883133, 1.5565551701388065, 0.24510617592734724, -0.09224568044966959, 0.09685552084541994,
        0.02216179451143803, -0.07105908380761602, 0.013201393791902896, 0.04135804423885592, -0.020300696951571016,
        -0.020017313322262732, 0.017357265276223617, 0.0074422344130217425, -0.012047989540900066,
        -0.0011535794705895622, 0.007294257581252638, -0.0013211902302736047, -0.003893777764756348,
        0.0017814007209285276, 0.0017970653870693768, -0.0013678984060049473, -0.0006846215235426601,
        0.0007565156861935148, 0.00019897284287809748, -0.00029646284701009877, -3.851673074760159e-05,
        7.35697409131304e-05, 3.6608920006490273e-06, -8.63356412632897e-06);
}

// fmod. Each round is exact, and takes 28 bits off the quotient; a float has at most 277 of them.
LARGE F leftover(F dividend, F divisor) {
    D rest = size(to<D>(dividend)), step = size(to<D>(divisor));
    for (int round = 0; round < 12 && any(le(step, rest)); ++round) {
        L excess = sub(lowered(sub(bits_of(rest), bits_of(step)), all<L>(52)), all<L>(27));
        D scaled = with_bits(add(bits_of(step), raised(larger(excess, all<L>(0)), all<L>(52))));
        rest = pick(le(step, rest), rest - chop(rest / scaled) * scaled, rest);
    }
    return pick(lt(real(0), step), signed_as(to<F>(rest), dividend), to<F>(not_a_number()));
}

// A 32-bit hash with the constants of Wellons's lowbias32.
SMALL I mix(I value) {
    U x = (U)value;
    x = (x ^ (x >> 16)) * 0x7FEB352Du;
    x = (x ^ (x >> 15)) * 0x846CA68Bu;
    return (I)(x ^ (x >> 16));
}

}  // namespace fused
