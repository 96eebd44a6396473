"""Rules for the operations that combine or rearrange the numbers of one environment."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from vecrl.compiled.expressions import Builder, Term
from vecrl.compiled.graph import TYPES, UnsupportedError, Value
from vecrl.compiled.pointwise import Arguments, Rule
from vecrl.compiled.trace import View

MOST_PRODUCTS = 512  # in a matrix product for one environment; torch is faster at more


def total(terms: Sequence[Term]) -> Term:
    return functools.reduce(operator.add, terms)


def _extreme(function: str) -> Callable[[Sequence[Term]], Term]:
    logical = operator.or_ if function == "larger" else operator.and_
    return lambda terms: functools.reduce(logical if terms[0].type == "B" else lambda a, b: a.call(function, b), terms)


def _place_of(function: str) -> Callable[[Sequence[Term]], Term]:
    """The first of equals, or the first NaN."""

    def rule(terms: Sequence[Term]) -> Term:
        best = terms[0].to("I") if terms[0].type == "B" else terms[0]
        place = Term(best.graph, best.graph.literal(0, "L"))
        for index, term in enumerate((each.to(best.type) for each in terms[1:]), start=1):
            is_better = (term > best if function == "larger" else term < best) | (
                term.differs(term) & best.equals(best)
            )
            best, place = is_better.pick(term, best), is_better.pick(index, place)
        return place

    return rule


def _reduced(
    build: Builder, given: Arguments, rule: Callable[[list[Term]], Term], dtype: torch.dtype, gives: Any = None
) -> Value:
    value, dims = build.value(given["self"], dtype), given.get("dim")
    ndim = value.nodes.ndim
    dims = [dim % max(ndim, 1) for dim in ([dims] if isinstance(dims, int) else dims or range(ndim))]
    kept = build.along(rule, gives or dtype, value, dims)
    if given.get("keepdim") or not ndim:
        return kept
    env = None if kept.env is None else kept.env - sum(dim < kept.env for dim in dims)
    return Value(kept.nodes.squeeze(tuple(dims)), env, kept.dtype)


def _reduction(rule: Callable[[list[Term]], Term]) -> Rule:
    return lambda build, given: _reduced(build, given, rule, build.result.dtype)


def _best(function: str, gives: str) -> Rule:
    def rule(build: Builder, given: Arguments) -> Any:
        dtype = given["self"].dtype
        value = functools.partial(_reduced, build, given, _extreme(function), dtype)
        place = functools.partial(_reduced, build, given, _place_of(function), dtype, torch.int64)
        if "other" in given:
            raise UnsupportedError
        return place() if gives == "place" else (value(), place()) if isinstance(build.result, tuple) else value()

    return rule


def _norm(build: Builder, given: Arguments) -> Value:
    rules: dict[float, Callable[[list[Term]], Term]] = {
        1: lambda terms: total([term.call("size") for term in terms]),
        2: lambda terms: total([term * term for term in terms]).call("root"),
        math.inf: lambda terms: _extreme("larger")([term.call("size") for term in terms]),
    }
    if given["ord"] not in rules:
        raise UnsupportedError
    return _reduced(build, given, rules[given["ord"]], build.result.dtype)


def _spread(takes_root: bool) -> Rule:
    def rule(build: Builder, given: Arguments) -> Value:
        correction = 1 if given.get("correction") is None else given["correction"]

        def spread(terms: list[Term]) -> Term:
            wide = [term.to("D") for term in terms]
            mean = total(wide) / len(wide)
            variance = total([(term - mean) * (term - mean) for term in wide]) / max(len(wide) - correction, 0)
            return (variance.call("root") if takes_root else variance).to(terms[0].type)

        return _reduced(build, given, spread, build.result.dtype)

    return rule


def _scanning(rule: Callable[[list[Term]], list[Term]]) -> Rule:
    def scan(build: Builder, given: Arguments) -> Value:
        dtype = build.result.dtype
        return build.along(rule, dtype, build.value(given["self"], dtype), [given["dim"]])

    return scan


def _running_sums(terms: list[Term]) -> list[Term]:
    kind = terms[0].type
    wide = [term.to("D") if kind == "F" else term for term in terms]  # as torch adds on a CPU
    return [total(wide[: count + 1]).to(kind) for count in range(len(terms))]


def _softmax(terms: list[Term]) -> list[Term]:
    largest = _extreme("larger")(terms)
    weights = [(term - largest).to("D").call("exponential").to(term.type) for term in terms]
    return [weight / total(weights) for weight in weights]


def _joining(adds_dimension: bool) -> Rule:
    def rule(build: Builder, given: Arguments) -> Value:
        result = build.result
        dim, ndim = given["dim"] % len(result.shape), len(result.shape) - adds_dimension
        parts = [build.value(each, result.dtype) for each in given["tensors"] if len(each.shape) == ndim]
        env = build.common_env(parts, ndim)
        if any(part.env != env for part in parts) or (env == dim and not adds_dimension):
            raise UnsupportedError
        nodes = (np.stack if adds_dimension else np.concatenate)([part.nodes for part in parts], dim)
        return Value(nodes, env + 1 if adds_dimension and env is not None and dim <= env else env, result.dtype)

    return rule


def _rearranging(change: Callable[[Any, Arguments], Any], dims: str) -> Rule:
    def rule(build: Builder, given: Arguments) -> Value:
        value = build.value(given["self"])
        if not given[dims] or not value.nodes.ndim or value.env in [dim % value.nodes.ndim for dim in given[dims]]:
            raise UnsupportedError
        return value._replace(nodes=change(value.nodes, given))

    return rule


def _repeat(build: Builder, given: Arguments) -> Value:
    value, counts = build.value(given["self"]), list(given["repeats"])
    nodes = value.nodes.reshape((1,) * (len(counts) - value.nodes.ndim) + value.nodes.shape)
    env = build.common_env([value], len(counts))
    if env is not None and counts[env] != 1:
        raise UnsupportedError
    if env is None and (env := build.graph.env_dimension(build.result)) is not None:
        if nodes.shape[env] != 1:
            raise UnsupportedError
        counts[env] = 1
    return Value(np.tile(nodes, counts), env, value.dtype)


def _pad(build: Builder, given: Arguments) -> Value:
    value = build.value(given["self"])
    widths = [(0, 0)] * value.nodes.ndim
    for index in range(0, len(given["pad"]), 2):
        widths[-1 - index // 2] = tuple(given["pad"][index : index + 2])
    if min(given["pad"], default=0) < 0 or (value.env is not None and any(widths[value.env])):
        raise UnsupportedError
    filler = int(build.value(given["value"], value.dtype).nodes)
    return value._replace(nodes=np.pad(value.nodes, widths, constant_values=filler))


def _cross(build: Builder, given: Arguments) -> Value:
    first, second = build.value(given["self"]), build.value(given["other"])
    dim = given["dim"] % first.nodes.ndim
    if dim in (first.env, second.env):
        raise UnsupportedError
    turned = [value._replace(nodes=np.roll(value.nodes, -turn, dim)) for turn in (1, 2) for value in (first, second)]
    return build.each(lambda a1, b1, a2, b2: a1 * b2 - a2 * b1, first.dtype, *turned)


def _product(left: str, right: str) -> Rule:
    def rule(build: Builder, given: Arguments) -> Value:
        views: list[View] = [given[left], given[right]]
        if math.prod(views[0].shape) * views[1].shape[-1] > MOST_PRODUCTS * build.graph.num_envs:
            raise UnsupportedError
        first, second = map(build.value, views)
        products = build.each(operator.mul, first.dtype, _widened(first, -1), _widened(second, -3))
        if products.env == products.nodes.ndim - 2:
            raise UnsupportedError
        sums = build.along(total, first.dtype, products, [-2])
        env = None if sums.env is None else min(sums.env, sums.nodes.ndim - 2)
        result = Value(sums.nodes.squeeze(-2), env, first.dtype)
        if "beta" not in given:
            return result
        if given["beta"] != 1 or given["alpha"] != 1:
            raise UnsupportedError
        return build.each(operator.add, first.dtype, result, build.value(given["self"]))

    return rule


def _widened(value: Value, dim: int) -> Value:
    place = dim + value.nodes.ndim + 1
    env = None if value.env is None else value.env + (place <= value.env)
    return Value(np.expand_dims(value.nodes, place), env, value.dtype)


def _arange(build: Builder, given: Arguments) -> Value:
    graph, result = build.graph, build.result
    start, step = given.get("start", 0), given.get("step", 1)
    graph.check_size(result, max(graph.num_envs, 512))
    kind = TYPES[result.dtype]
    if graph.env_dimension(result) is None:
        nodes = [graph.literal(start + step * index, kind) for index in range(result.shape[0])]
        return Value(np.array(nodes, np.int64), None, result.dtype)
    if not isinstance(start + step, int):
        raise UnsupportedError
    return Value(np.array([(Term(graph, graph.node("env", "L")) * step + start).to(kind).node]), 0, result.dtype)


def _eye(build: Builder, given: Arguments) -> Value:
    build.graph.check_size(build.result, 1024)
    dtype, identity = build.result.dtype, np.eye(build.result.shape[0], build.result.shape[1])
    ones, zeros = (build.graph.literal(number, TYPES[dtype]) for number in (1, 0))
    return Value(np.where(identity, ones, zeros), None, dtype)


RULES: dict[str, Rule] = {
    "sum": _reduction(total),
    "mean": _reduction(lambda terms: total(terms) / len(terms)),
    "prod": _reduction(lambda terms: functools.reduce(operator.mul, terms)),
    "any": _reduction(_extreme("larger")),
    "all": _reduction(_extreme("smaller")),
    "amax": _best("larger", "value"),
    "amin": _best("smaller", "value"),
    "max": _best("larger", "value"),
    "min": _best("smaller", "value"),
    "argmax": _best("larger", "place"),
    "argmin": _best("smaller", "place"),
    "linalg_vector_norm": _norm,
    "var": _spread(takes_root=False),
    "std": _spread(takes_root=True),
    "cumsum": _scanning(_running_sums),
    "_softmax": _scanning(_softmax),
    "cat": _joining(adds_dimension=False),
    "stack": _joining(adds_dimension=True),
    "roll": _rearranging(lambda nodes, given: np.roll(nodes, given["shifts"], given["dims"]), "dims"),
    "flip": _rearranging(lambda nodes, given: np.flip(nodes, given["dims"]), "dims"),
    "repeat": _repeat,
    "constant_pad_nd": _pad,
    "linalg_cross": _cross,
    "mm": _product("self", "mat2"),
    "bmm": _product("self", "mat2"),
    "addmm": _product("mat1", "mat2"),
    "arange": _arange,
    "eye": _eye,
}
