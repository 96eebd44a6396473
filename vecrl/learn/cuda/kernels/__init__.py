"""What the learner's kernels share. They are one module, to be compiled once, and round alike on every device."""

import warp as wp

MODULE = wp.get_module("vecrl_cuda_learner")
MODULE.options.update(enable_backward=False, fuse_fp=False)

Floats, Table = wp.array(dtype=float), wp.array2d(dtype=float)
Ints, Flags = wp.array(dtype=int), wp.array2d(dtype=wp.bool)
ELU, RELU, SILU, TANH = range(4)  # as in `networks.ACTIVATION_TYPES`


@wp.func_native("""
#ifdef __CUDA_ARCH__
return __fmaf_rn(a, b, c);
#else
return __builtin_fmaf(a, b, c);
#endif
""")
def multiply_add(a: float, b: float, c: float) -> float: ...


@wp.func_native("union { int bits; float value; } number = {(exponent + 127) << 23}; return number.value;")
def power_of_two(exponent: int) -> float: ...


@wp.func
def clipped(x: float, low: float, high: float) -> float:
    """NaN stays NaN."""
    return wp.where(x < low, low, wp.where(x > high, high, x))


@wp.func
def exponential(x: float) -> float:
    """Within 3e-7 of itself. Beyond +-80 it stays as it is there."""
    bounded = clipped(x, -80.0, 80.0)
    doublings = wp.rint(bounded * 1.44269504)
    r = multiply_add(doublings, 2.12194440e-4, multiply_add(doublings, -0.693359375, bounded))
    series = multiply_add(r, multiply_add(r, multiply_add(r, 1.0 / 720.0, 1.0 / 120.0), 1.0 / 24.0), 1.0 / 6.0)
    series = multiply_add(r, multiply_add(r, multiply_add(r, series, 0.5), 1.0), 1.0)
    return series * power_of_two(int(doublings))


@wp.func
def activated(kind: int, x: float) -> wp.vec2:
    """The activation's value, and its slope."""
    if kind == RELU:
        return wp.vec2(wp.where(x < 0.0, 0.0, x), wp.where(x > 0.0, 1.0, 0.0))
    if kind == ELU:
        slope = exponential(wp.where(x > 0.0, 0.0, x))
        return wp.vec2(wp.where(x > 0.0, x, slope - 1.0), slope)
    gate = 1.0 / (1.0 + exponential(wp.where(kind == SILU, -x, -2.0 * x)))
    if kind == SILU:
        return wp.vec2(x * gate, gate + x * gate * (1.0 - gate))
    return wp.vec2(2.0 * gate - 1.0, 4.0 * gate * (1.0 - gate))
