"""Rules for the operations that work number by number. Each takes the builder and the call's arguments by name."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from vecrl.compiled.expressions import Builder, Term, promoted
from vecrl.compiled.graph import TYPES, UnsupportedError, Value

Arguments = dict[str, Any]
Rule = Callable[[Builder, Arguments], Any]
Formula = Callable[..., Term]


def _formula(formula: Formula, names: str = "self", types: str = "BILFD", gives_bool: bool = False) -> Rule:
    """Integers become floats for one whose `types` have none."""

    def rule(build: Builder, given: Arguments) -> Value:
        operands = [given[name] for name in names.split()]
        dtype = torch.bool if types == "B" else promoted(*operands)
        if "L" not in types and "F" in types and not dtype.is_floating_point:
            dtype = torch.float32
        if TYPES.get(dtype, "?") not in types:
            raise UnsupportedError
        return build.each(formula, torch.bool if gives_bool else dtype, *(build.value(x, dtype) for x in operands))

    return rule


def _precise(function: str, *others: Any) -> Formula:
    """In double precision and with exactly rounded steps, so every device gives the same, nearest float."""
    return lambda x, *rest: x.to("D").call(function, *(each.to("D") for each in rest), *others).to(x.type)


def _sum(formula: Formula) -> Rule:
    def rule(build: Builder, given: Arguments) -> Value:
        if given["alpha"] == 1 and isinstance(given["alpha"], int):
            return _formula(lambda a, b: formula(a, b, lambda x: x), "self other")(build, given)
        return _formula(lambda a, b, alpha: formula(a, b, lambda x: alpha * x), "self other alpha")(build, given)

    return rule


def _remainder(a: Term, b: Term) -> Term:
    rest = a.call("leftover", b)
    return (rest.differs(0) & ((rest < 0) ^ (b < 0))).pick(rest + b, rest)


def _floor_divide(a: Term, b: Term) -> Term:
    rest = a.call("leftover", b)
    near = (a - rest) / b
    near = (rest.differs(0) & ((rest < 0) ^ (b < 0))).pick(near - 1, near)
    return near if a.type in "IL" else b.equals(0).pick(a / b, near.call("nearest"))


def _dividing(formula: Formula) -> Rule:
    def rule(build: Builder, given: Arguments) -> Value:
        def checked(a: Term, b: Term) -> Term:
            if a.type in "IL":
                build.check(b.equals(0))
            return formula(a, b)

        return _formula(checked, "self other", "ILF")(build, given)

    return rule


def _divide(build: Builder, given: Arguments) -> Value:
    rules = {
        None: _formula(lambda a, b: a / b, "self other", "FD"),
        "floor": _dividing(_floor_divide),
        "trunc": _dividing(lambda a, b: _whole("chop")(a / b)),
    }
    return rules[given.get("rounding_mode")](build, given)


def _whole(function: str) -> Formula:
    return lambda x: x.call(function) if x.type in "FD" else x


def _round(build: Builder, given: Arguments) -> Value:
    if given.get("decimals"):
        raise UnsupportedError
    return _formula(_whole("nearest"))(build, given)


# Torch has these as cases of their own. The exponent is written into the kernel.
_POWERS: dict[float, Formula] = {
    0.5: lambda x: x.call("root"),
    -0.5: lambda x: 1 / x.call("root"),
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / (x * x),
}


def _power(build: Builder, given: Arguments) -> Value:
    exponent = given["exponent"]
    if isinstance(exponent, int | float) and exponent in (1, 2, 3):
        dtype, count = promoted(given["self"], exponent), int(exponent)
        return build.each(
            lambda x: functools.reduce(operator.mul, [x] * count), dtype, build.value(given["self"], dtype)
        )
    if not promoted(given["self"], exponent).is_floating_point:
        raise UnsupportedError
    if isinstance(exponent, int | float) and exponent in _POWERS:
        return _formula(_POWERS[exponent], types="FD")(build, given)
    return _formula(_precise("power"), "self exponent", "FD")(build, given)


def _clamp(build: Builder, given: Arguments) -> Value:
    bounds = {name: {"min": "larger", "max": "smaller"}[name] for name in ("min", "max") if given.get(name) is not None}

    def clamped(x: Term, *limits: Term) -> Term:
        for function, limit in zip(bounds.values(), limits, strict=True):
            x = x.call(function, limit)
        return x

    return _formula(clamped, " ".join(["self", *bounds]), "ILFD")(build, given)


def _choice(condition: str, yes: str, no: str) -> Rule:
    def rule(build: Builder, given: Arguments) -> Value:
        dtype = promoted(given[yes], given[no]) if no == "other" else given[no].dtype
        choices = build.value(given[yes], dtype), build.value(given[no], dtype)
        return build.each(Term.pick, dtype, build.value(given[condition], torch.bool), *choices)

    return rule


def _nan_to_num(build: Builder, given: Arguments) -> Value:
    if not (dtype := given["self"].dtype).is_floating_point:
        return build.value(given["self"])
    defaults = {"nan": 0.0, "posinf": torch.finfo(dtype).max, "neginf": torch.finfo(dtype).min}
    given = given | {name: value for name, value in defaults.items() if given[name] is None}

    def replaced(x: Term, nan: Term, high: Term, low: Term) -> Term:
        return x.differs(x).pick(nan, x.equals(math.inf).pick(high, x.equals(-math.inf).pick(low, x)))

    return _formula(replaced, "self nan posinf neginf")(build, given)


def _shift(function: str) -> Rule:
    def rule(build: Builder, given: Arguments) -> Value:
        count = given["other"]
        if not isinstance(count, int) or not 0 <= count < 8 * given["self"].dtype.itemsize:
            raise UnsupportedError
        return _formula(lambda x: x.call(function, count), types="IL")(build, given)

    return rule


def _copy(name: str) -> Rule:
    """Writing converts the type."""
    return lambda build, given: build.value(given[name])


def _filled(number: str | int) -> Rule:
    def rule(build: Builder, given: Arguments) -> Value:
        dtype = build.result.dtype
        if isinstance(number, str):
            return build.value(given[number], dtype)
        if dtype not in TYPES:
            raise UnsupportedError
        return Value(np.array(build.graph.literal(number, TYPES[dtype])), None, dtype)

    return rule


def _test(formula: Formula, names: str = "self other", types: str = "ILFD") -> Rule:
    return _formula(formula, names, types, gives_bool=True)


def _real(formula: Formula, names: str = "self") -> Rule:
    return _formula(formula, names, "FD")


def _size(x: Term) -> Term:
    return x.call("size")


def _sigmoid(x: Term) -> Term:
    return 1 / (1 + _precise("exponential")(-x))


def _arc(x: Term, of_sine: bool) -> Term:
    given = x.to("D")
    other = ((1 - given) * (1 + given)).call("root")
    return (given.call("angle", other) if of_sine else other.call("angle", given)).to(x.type)


def _logarithm(base: float) -> Formula:
    return lambda x: (x.to("D").call("logarithm") / math.log(base)).to(x.type)


def _hypot(x: Term, y: Term) -> Term:
    a, b = x.to("D"), y.to("D")
    return (a * a + b * b).call("root").to(x.type)


def _lerp(start: Term, end: Term, weight: Term) -> Term:
    return (_size(weight) < 0.5).pick(start + weight * (end - start), end - (end - start) * (1 - weight))


def _elu(x: Term, alpha: Term, scale: Term, input_scale: Term) -> Term:
    return (x <= 0).pick(_precise("growth")(x * input_scale) * (alpha * scale), x * scale)


def _softplus(x: Term, beta: Term, threshold: Term) -> Term:
    return (x * beta > threshold).pick(x, _precise("log_of_growth")(_precise("exponential")(x * beta)) / beta)


_FUNCTIONS = {
    "exp": "exponential",
    "expm1": "growth",
    "log": "logarithm",
    "log1p": "log_of_growth",
    "tanh": "saturated",
}
_ROUNDINGS = {"floor": "down", "ceil": "up", "trunc": "chop"}
_BY_NAMES: dict[str, Rule] = {
    "clone _to_copy": _copy("self"),
    "copy": _copy("src"),
    "zero zeros zeros_like new_zeros empty empty_like empty_strided new_empty": _filled(0),
    "ones ones_like new_ones": _filled(1),
    "full full_like new_full": _filled("fill_value"),
    "fill": _filled("value"),
    "scalar_tensor": _filled("s"),
    "add": _sum(lambda a, b, scaled: a + scaled(b)),
    "sub": _sum(lambda a, b, scaled: a - scaled(b)),
    "rsub": _sum(lambda a, b, scaled: b - scaled(a)),
    "mul": _formula(lambda a, b: a * b, "self other"),
    "div": _divide,
    "floor_divide": _dividing(_floor_divide),
    "remainder": _dividing(_remainder),
    "fmod": _dividing(lambda a, b: a.call("leftover", b)),
    "neg": _formula(lambda x: -x),
    "abs": _formula(_size, types="ILFD"),
    "sign sgn": _formula(lambda x: (x > 0).to(x.type) - (x < 0).to(x.type), types="ILFD"),
    "copysign": _real(lambda a, b: a.call("signed_as", b), "self other"),
    "reciprocal": _real(lambda x: 1 / x),
    "sqrt": _real(_POWERS[0.5]),
    "rsqrt": _real(_POWERS[-0.5]),
    "pow": _power,
    "round": _round,
    "frac": _real(lambda x: x - x.call("chop")),
    "maximum": _formula(lambda a, b: a.call("larger", b) if a.type != "B" else a | b, "self other"),
    "minimum": _formula(lambda a, b: a.call("smaller", b) if a.type != "B" else a & b, "self other"),
    "clamp clamp_min clamp_max": _clamp,
    "where": _choice("condition", "self", "other"),
    "masked_fill": _choice("mask", "value", "self"),
    "nan_to_num": _nan_to_num,
    "lerp": _real(_lerp, "self end weight"),
    "addcmul": _formula(lambda x, a, b, value: x + value * a * b, "self tensor1 tensor2 value", "ILFD"),
    "addcdiv": _real(lambda x, a, b, value: x + value * a / b, "self tensor1 tensor2 value"),
    "lt": _test(lambda a, b: a < b),
    "le": _test(lambda a, b: a <= b),
    "gt": _test(lambda a, b: a > b),
    "ge": _test(lambda a, b: a >= b),
    "eq": _test(Term.equals, types="BILFD"),
    "ne": _test(Term.differs, types="BILFD"),
    "isnan": _test(lambda x: x.differs(x), "self"),
    "isinf": _test(lambda x: _size(x).equals(math.inf), "self", "FD"),
    "bitwise_and": _formula(lambda a, b: a & b, "self other", "BIL"),
    "bitwise_or": _formula(lambda a, b: a | b, "self other", "BIL"),
    "bitwise_xor": _formula(lambda a, b: a ^ b, "self other", "BIL"),
    "bitwise_not": _formula(lambda x: ~x, types="BIL"),
    "logical_and": _test(lambda a, b: a & b, types="B"),
    "logical_or": _test(lambda a, b: a | b, types="B"),
    "logical_xor": _test(lambda a, b: a ^ b, types="B"),
    "logical_not": _test(lambda x: ~x, "self", "B"),
    "__lshift__ __ilshift__ bitwise_left_shift": _shift("raised"),
    "__rshift__ __irshift__ bitwise_right_shift": _shift("lowered"),
    "sin": _real(_precise("wave", 0)),
    "cos": _real(_precise("wave", 1)),
    "tan": _real(lambda x: (x.to("D").call("wave", 0) / x.to("D").call("wave", 1)).to(x.type)),
    "asin": _real(lambda x: _arc(x, True)),
    "acos": _real(lambda x: _arc(x, False)),
    "atan": _real(_precise("angle", 1)),
    "atan2": _real(_precise("angle"), "self other"),
    "log2": _real(_logarithm(2)),
    "log10": _real(_logarithm(10)),
    "hypot": _formula(_hypot, "self other", "F"),
    "deg2rad": _real(lambda x: x * (math.pi / 180)),
    "rad2deg": _real(lambda x: x * (180 / math.pi)),
    "sigmoid": _real(_sigmoid),
    "silu": _real(lambda x: x * _sigmoid(x)),
    "relu": _formula(lambda x: x.call("larger", 0), types="ILFD"),
    "leaky_relu": _real(lambda x, slope: (x > 0).pick(x, x * slope), "self negative_slope"),
    "hardtanh": _real(lambda x, low, high: x.call("larger", low).call("smaller", high), "self min_val max_val"),
    "elu": _real(_elu, "self alpha scale input_scale"),
    "softplus": _real(_softplus, "self beta threshold"),
    **{name: _real(_precise(function)) for name, function in _FUNCTIONS.items()},
    **{name: _formula(_whole(function)) for name, function in _ROUNDINGS.items()},
}
RULES = {name: rule for names, rule in _BY_NAMES.items() for name in names.split()}
# For `Tracer.apply`.
FUNCTIONS: dict[str, Formula] = {"mix": lambda x: x.call("mix"), "inverse_erf": _precise("inverse_erf")}
