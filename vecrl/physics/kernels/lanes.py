"""`Real`, the number that holds one float for each environment of a block."""

import ctypes
import inspect
from typing import Any

import warp as wp

from . import WIDTH

try:
    from warp.experimental.build import add_builtin, add_native_type
except ImportError:  # Warp 1.17
    from warp.build_experimental import add_builtin, add_native_type

NAMESPACE = f"lanes{WIDTH}"

# Vectors that straddle cache lines are slow to load and store, so these are aligned to their size. ctypes cannot say
# so before Python 3.13, hence the alignof that Warp's check sees. No Real is ever passed by value from Python.
_VECTOR = f"""
typedef float Floats __attribute__((ext_vector_type({WIDTH}), aligned({4 * WIDTH})));
#define alignof(type) 4
#define LANES_ANY(mask) (__builtin_reduce_or(mask) != 0)
#define LANES_SQRT __builtin_elementwise_sqrt
#define LANES_FMA __builtin_elementwise_fma
#define LANES_GET(x, index) (x)[index]
#define LANES_SET(x, index, value) (Floats{{{", ".join(map(str, range(WIDTH)))}}} == float(index) ? Floats(value) : (x))
"""
_SCALAR = """
typedef float Floats;
#define LANES_ANY(mask) (mask)
#define LANES_SQRT sqrtf
#define LANES_FMA fmaf
#define LANES_GET(x, index) (x)
#define LANES_SET(x, index, value) (value)
"""
_OPERATIONS = """
#define LANES_FUNCTION CUDA_CALLABLE inline
struct Real { Floats lanes; };
LANES_FUNCTION Real real(float x) { return {Floats(x)}; }
LANES_FUNCTION Real neg(Real x) { return {-x.lanes}; }
LANES_FUNCTION Real lane_sqrt(Real x) { return {LANES_SQRT(x.lanes)}; }
LANES_FUNCTION Real fused(Real a, Real b, Real c) { return {LANES_FMA(a.lanes, b.lanes, c.lanes)}; }
LANES_FUNCTION Real if_less(Real a, Real b, Real yes, Real no) { return {a.lanes < b.lanes ? yes.lanes : no.lanes}; }
LANES_FUNCTION bool any_less(Real a, Real b) { return LANES_ANY(a.lanes < b.lanes); }
LANES_FUNCTION float in_lane(Real x, int lane) { return LANES_GET(x.lanes, lane); }
LANES_FUNCTION Real with_lane(Real x, int lane, float value) { return {LANES_SET(x.lanes, lane, value)}; }
LANES_FUNCTION bool compiled_with(int feature) { return (LANES_FEATURES & feature) != 0; }
#ifndef __CUDACC__
LANES_FUNCTION int claim(wp::array_t<int> cursor, int count) {
    return __atomic_fetch_add(cursor.data, count, __ATOMIC_RELAXED);
}
LANES_FUNCTION void prefetch(wp::array_t<Real> rows, int row) {
    __builtin_prefetch((char*)rows.data + (long long)row * rows.strides[0], 0, 2);
}
#endif
#define LANES_DECLARE(array, length) Real local_memory[length]; (array).data = local_memory
#define LANES_OPERATOR(name, op) \\
    LANES_FUNCTION Real name(Real a, Real b) { return {a.lanes op b.lanes}; } \\
    LANES_FUNCTION Real name(Real a, float b) { return {a.lanes op b}; } \\
    LANES_FUNCTION Real name(float a, Real b) { return {a op b.lanes}; }
LANES_OPERATOR(add, +)
LANES_OPERATOR(sub, -)
LANES_OPERATOR(mul, *)
LANES_OPERATOR(div, /)
"""
# wp.zeros spells the type without its namespace, hence the `using`.
PREAMBLE = f"namespace {NAMESPACE} {{{_VECTOR if WIDTH > 1 else _SCALAR}{_OPERATIONS}}}\nusing {NAMESPACE}::Real;\n"


class Real(ctypes.Structure):
    _fields_ = (("lanes", ctypes.c_float * WIDTH),)


add_native_type(Real, native_name=f"{NAMESPACE}::Real")


def _builtin(name: str, result: type | None, **arguments: type) -> Any:
    # Overloads must differ in their arguments, so a builtin that takes no Real needs a name per width.
    key = name if Real in arguments.values() else f"{name}{WIDTH}"
    return add_builtin(key, arguments, result, native_name=f"{NAMESPACE}::{name}")


for _operator in ("add", "sub", "mul", "div"):
    for _left, _right in ((Real, Real), (Real, float), (float, Real)):
        _builtin(_operator, Real, a=_left, b=_right)
_builtin("neg", Real, x=Real)
real = _builtin("real", Real, x=float)
lane_sqrt = _builtin("lane_sqrt", Real, x=Real)
fused = _builtin("fused", Real, a=Real, b=Real, c=Real)  # a b + c, rounded once
if_less = _builtin("if_less", Real, a=Real, b=Real, yes=Real, no=Real)  # per lane: yes if a < b, else no
any_less = _builtin("any_less", bool, a=Real, b=Real)  # whether a < b in some lane
in_lane = _builtin("in_lane", float, x=Real, lane=int)
claim = _builtin("claim", int, cursor=wp.array[int], count=int)  # Warp's own atomics are plain sums on a CPU
prefetch = _builtin("prefetch", None, rows=wp.array[Real], row=int)  # a hint, on a CPU
compiled_with = _builtin("compiled_with", bool, feature=int)  # a constant, so what it rules out is dropped
with_lane = _builtin("with_lane", Real, x=Real, lane=int, value=float)
# Points an array at unwritten memory in the caller's frame. Warp's own local arrays are cleared, and at times copied.
declare = add_builtin(f"declare{WIDTH}", {"array": wp.array[Real], "length": int}, native_name="LANES_DECLARE")


_CHOOSES_INLINING = "inline" in inspect.signature(wp.func).parameters  # not in Warp 1.17


def inlined_func(function: Any) -> Any:
    """Like `wp.func`, for one so long that it would be called. The model and the work arrays would then be pointers
    to anywhere, and a copy of the model would take local memory."""
    return wp.func(function, inline=True) if _CHOOSES_INLINING else wp.func(function)


def called_func(function: Any) -> Any:
    """Like `wp.func`, for a long search with several callers. Inlining each call makes CUDA slow to compile."""
    return wp.func(function, inline=False) if _CHOOSES_INLINING and WIDTH == 1 else wp.func(function)


@wp.func
def any_positive(x: Real) -> bool:
    return any_less(real(0.0), x)


@wp.func
def if_positive(x: Real, yes: Real, no: Real) -> Real:
    return if_less(real(0.0), x, yes, no)


@wp.func
def at_least(x: Real, floor: float) -> Real:
    return if_less(x, real(floor), real(floor), x)


@wp.func
def clip(x: Real, bound: Real) -> Real:
    """Limits x to [-bound, bound], and passes NaN on."""
    return if_less(x, -bound, -bound, if_less(bound, x, bound, x))


@wp.func
def magnitude(x: Real) -> Real:
    return if_less(x, -x, -x, x)


@wp.func
def larger(a: Real, b: Real) -> Real:
    return if_less(a, b, b, a)


@wp.func
def smaller(a: Real, b: Real) -> Real:
    return if_less(b, a, b, a)


@wp.func
def is_less(a: Real, b: Real) -> Real:
    """1 where a < b, and 0 elsewhere."""
    return if_less(a, b, real(1.0), real(0.0))


@wp.func
def sign_of(x: Real) -> Real:
    return if_less(x, real(0.0), real(-1.0), real(1.0))
