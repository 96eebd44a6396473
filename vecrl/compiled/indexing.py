"""Rules for the operations that take indices. A computed index is checked, and never leaves its tensor."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from vecrl.compiled.expressions import Builder, Term
from vecrl.compiled.graph import MOST_COLUMNS, Nodes, UnsupportedError, Value, offsets_of
from vecrl.compiled.pointwise import Arguments, Rule
from vecrl.compiled.trace import View

MOST_CHOICES = 16  # among which a computed index picks in registers; with more it reads memory
_BY_LIST = ("index", "index_put", "_index_put_impl")
_BY_DIM = {"gather", "index_select", "index_add", "index_copy", "index_fill", "index_reduce"}
_BY_DIM |= {"scatter", "scatter_add", "scatter_reduce"}


class Index(NamedTuple):
    view: Any  # a `View`, or a tensor
    dim: int
    size: int  # of what it indexes
    may_be_negative: bool


def complaint(line: str, culprit: int, size: int) -> str:
    return f"{line or 'In the step'}: an index is {culprit}, in a dimension of size {size}. Keep it within that."


def indices_of(name: str, given: Arguments) -> list[Index]:
    """For any operation, with a rule or without."""
    if name in _BY_LIST:
        found, dim = [], 0
        for view in given["indices"]:
            is_mask = view is not None and view.dtype in (torch.bool, torch.uint8)
            found += [Index(view, dim, given["self"].shape[dim], True)] if view is not None and not is_mask else []
            dim += len(view.shape) if is_mask else 1
        return found
    if name in _BY_DIM and (shape := given["self"].shape):
        return [Index(given["index"], given["dim"] % len(shape), shape[given["dim"]], name == "index_fill")]
    if name == "embedding":
        return [Index(given["indices"], 0, given["weight"].shape[0], False)]
    return [Index(given["index"], 0, int(np.prod(given["self"].shape)), True)] if name in ("take", "put") else []


def _fixed(build: Builder, index: Index) -> Nodes | None:
    """Its numbers, if they are the same in every step and environment."""
    view, graph = index.view, build.graph
    if graph.env_dimension(view) is not None:
        return None
    if view.memory.tensor is not None and not view.memory.is_written and not view.memory.tensor.is_inference():
        graph.check_size(view, MOST_COLUMNS)
        numbers = build.frozen[view] = view.of(view.memory.tensor).flatten().tolist()
    else:
        nodes = [graph.nodes[node] for node in graph.read(view).nodes.ravel()]
        if any(node.operation != "literal" for node in nodes):
            return None
        numbers = [node.detail for node in nodes]
    return np.array(numbers, np.int64).reshape(view.shape) % max(index.size, 1)  # the traced step has checked them


def _checked(build: Builder, index: Index) -> Value:
    def inside(given: Term) -> Term:
        place = (given < 0).pick(given + index.size, given) if index.may_be_negative else given
        wrong = (place < 0) | (place >= index.size)
        build.check(wrong, given, index.size)
        return wrong.pick(0, place)

    return build.each(inside, torch.int64, build.value(index.view, torch.int64))


def _literals(build: Builder, numbers: Nodes) -> Value:
    nodes = [build.graph.literal(number, "L") for number in numbers.ravel().tolist()]
    return Value(np.array(nodes, np.int64).reshape(numbers.shape), None, torch.int64)


def _placed(value: Value, first: int, ndim: int) -> Value:
    """With its dimensions from `first` on, among `ndim`."""
    nodes = value.nodes.reshape((1,) * first + value.nodes.shape + (1,) * (ndim - first - value.nodes.ndim))
    return Value(nodes, None if value.env is None else value.env + first, value.dtype)


def _read(build: Builder, source: View, indices: Sequence[Index], rest: View, firsts: Sequence[int]) -> Value:
    """`rest` is the source at index 0, in the result's dimensions. Each index begins at its dimension of `firsts`."""
    graph, ndim = build.graph, len(rest.shape)
    graph.check_size(build.result, MOST_COLUMNS * graph.num_envs)
    fixed = [_fixed(build, index) for index in indices]
    places = [
        _placed(_checked(build, index) if numbers is None else _literals(build, numbers), first, ndim)
        for index, numbers, first in zip(indices, fixed, firsts, strict=True)
    ]
    env, strides = graph.env_dimension(rest), [source.strides[index.dim] for index in indices]
    starts = Value(offsets_of(rest, env), env, torch.int64)
    own_env = graph.env_dimension(source)
    is_local = own_env not in [index.dim for index in indices] and (own_env is None) == (env is None)
    is_few = len(indices) == 1 and indices[0].size <= MOST_CHOICES
    is_fixed = all(numbers is not None for numbers in fixed)
    if (
        is_local
        and (is_few or is_fixed)
        and (env is None or own_env is None or rest.strides[env] == source.strides[own_env])
    ):
        whole = graph.read(source)
        at = dict(zip(offsets_of(source, own_env).ravel().tolist(), whole.nodes.ravel().tolist(), strict=True))

        def chosen(start: Term, *terms: Term) -> Term:
            if is_fixed:
                numbers = (graph.nodes[term.node].detail for term in terms)
                return Term(graph, at[start.node + sum(map(int.__mul__, numbers, strides))])
            result = Term(graph, at[start.node])
            for choice in range(1, indices[0].size):
                result = terms[0].equals(choice).pick(Term(graph, at[start.node + choice * strides[0]]), result)
            return result

        return build.each(chosen, source.dtype, starts, *places)
    load = graph.lookup(source, 0 if env is None else rest.strides[env])

    def number(value: int, which: int) -> Term:
        return Term(graph, graph.input(value, "L", hash((build.call.origin, which))))

    def loaded(start: Term, *terms: Term) -> Term:
        offset = terms[0] * number(strides[0], 0)
        for which in range(1, len(terms)):
            offset += terms[which] * number(strides[which], which)
        return Term(graph, load((offset + number(start.node, -1)).node))

    return build.each(loaded, source.dtype, starts, *places)


def _read_block(build: Builder, source: View, indices: Sequence[Index]) -> Value:
    """The indices broadcast together, and their dimensions take the place of those that they index."""
    dims = [index.dim for index in indices]
    count, others = (
        max(len(index.view.shape) for index in indices),
        [d for d in range(len(source.shape)) if d not in dims],
    )
    first = dims[0] if dims == list(range(dims[0], dims[-1] + 1)) else 0
    shape, strides = [source.shape[dim] for dim in others], [source.strides[dim] for dim in others]
    shape[first:first], strides[first:first] = [1] * count, [0] * count
    rest = View(source.memory, source.offset, tuple(shape), tuple(strides))
    return _read(build, source, indices, rest, [first + count - len(index.view.shape) for index in indices])


def _index(build: Builder, given: Arguments) -> Value:
    return _read_block(build, given["self"], indices_of("index", given))


def _index_select(build: Builder, given: Arguments) -> Value:
    if len(given["index"].shape) != 1 or not given["self"].shape:
        raise UnsupportedError
    return _read_block(build, given["self"], indices_of("index_select", given))


def _embedding(build: Builder, given: Arguments) -> Value:
    return _read_block(build, given["weight"], indices_of("embedding", given))


def _gather(build: Builder, given: Arguments) -> Value:
    source, indices = given["self"], indices_of("gather", given)
    if not indices or len(given["index"].shape) != len(source.shape):
        raise UnsupportedError
    shape = tuple(1 if dim == indices[0].dim else size for dim, size in enumerate(given["index"].shape))
    return _read(build, source, indices, View(source.memory, source.offset, shape, source.strides), [0])


def _written(build: Builder, target: View, index: Index, update: Value, adds: bool, per_number: bool = False) -> Value:
    """The target, with the update's slices along the index's dimension put where the index says, in order."""
    value, dim = build.value(target), index.dim
    if value.env == dim or (not per_number and len(index.view.shape) != 1):
        raise UnsupportedError
    fixed, ndim = _fixed(build, index), len(target.shape)
    update = _placed(update, ndim - update.nodes.ndim, ndim)
    places = _placed(
        _checked(build, index) if fixed is None else _literals(build, fixed), 0 if per_number else dim, ndim
    )
    count = index.view.shape[dim if per_number else 0]
    if dim in (update.env, places.env) or (fixed is None and count * value.nodes.size > 4 * MOST_COLUMNS):
        raise UnsupportedError
    build.common_env([value, update, places], ndim)
    if value.env is None and (update.env is not None or places.env is not None):
        raise UnsupportedError
    columns = _placed(_literals(build, np.arange(index.size)), dim, ndim)

    def put(old: Term, new: Term, column: Term, place: Term) -> Term:
        if fixed is not None:
            return (old + new if adds else new) if column.node == place.node else old
        return column.equals(place).pick(old + new if adds else new, old)

    for turn in range(count):
        new, place = (
            x._replace(nodes=x.nodes.take([min(turn, x.nodes.shape[dim] - 1)], dim)) for x in (update, places)
        )
        if fixed is None or per_number:
            value = build.each(put, target.dtype, value, new, columns, place)
        else:
            column = (slice(None),) * dim + (slice(fixed[turn], fixed[turn] + 1),)
            old = value._replace(nodes=value.nodes[column])
            value.nodes[column] = build.each(put, target.dtype, old, new, place, place).nodes
    return value


def _index_put(build: Builder, given: Arguments) -> Value:
    target, views = given["self"], [view for view in given["indices"] if view]
    if len(views) != 1:
        raise UnsupportedError
    update = build.value(given["values"], target.dtype)
    if views[0].dtype != torch.bool:
        if len(given["values"].shape) > len(target.shape):
            raise UnsupportedError
        return _written(build, target, indices_of("index_put", given)[0], update, given["accumulate"])
    first, ndim = given["indices"].index(views[0]), len(target.shape)
    if given["accumulate"] or update.env is not None or update.nodes.ndim > ndim - first - len(views[0].shape):
        raise UnsupportedError
    return build.each(Term.pick, target.dtype, _placed(build.value(views[0]), first, ndim), update, build.value(target))


def _writing(name: str, source: str, adds: bool = False) -> Rule:
    def rule(build: Builder, given: Arguments) -> Value:
        target, indices, per_number = given["self"], indices_of(name, given), name.startswith("scatter")
        update: Any = given.get(source, given.get("value"))
        if not indices or given.get("alpha", 1) != 1 or "reduce" in given:
            raise UnsupportedError
        if per_number:
            shape, dim = given["index"].shape, indices[0].dim
            is_whole = shape[:dim] + shape[dim + 1 :] == target.shape[:dim] + target.shape[dim + 1 :]
            if not is_whole or (isinstance(update, View) and update.shape != shape):
                raise UnsupportedError
        return _written(build, target, indices[0], build.value(update, target.dtype), adds, per_number)

    return rule


RULES: dict[str, Rule] = {
    "index": _index,
    "index_select": _index_select,
    "embedding": _embedding,
    "gather": _gather,
    "index_put": _index_put,
    "_index_put_impl": _index_put,
    "index_copy": _writing("index_copy", "source"),
    "index_add": _writing("index_add", "source", adds=True),
    "index_fill": _writing("index_fill", "value"),
    "scatter": _writing("scatter", "src"),
    "scatter_add": _writing("scatter_add", "src", adds=True),
}
