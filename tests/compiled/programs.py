"""Random torch programs over tensors that last from step to step, as a task's do."""

import math
import random

import numpy as np
import torch
from torch.nn import functional

from vecrl.compiled.step import CompiledStep

PROGRAMS = [(0, 48), (1, 37), (2, 3), (3, 1), (4, 4), (5, 32)]  # seeds, and numbers of environments
# These are exactly rounded, so anything may follow them. `r` is the generator of the choices that a line has made.
EXACT = [
    lambda r, a, b: a + b,
    lambda r, a, b: a - r.choice([2, 0.3, True]) * b,
    lambda r, a, b: 1.5 - a * b,
    lambda r, a, b: a / (b.abs() + 1),
    lambda r, a, b: a % r.choice([3, 0.7, -2]),
    lambda r, a, b: torch.fmod(a, b.abs() + 1),
    lambda r, a, b: a // r.choice([2, 0.75, -3]),
    lambda r, a, b: torch.div(a, 3, rounding_mode="trunc"),
    lambda r, a, b: r.choice([torch.neg, torch.abs, torch.sign, torch.floor, torch.ceil, torch.round, torch.relu])(a),
    lambda r, a, b: r.choice([torch.lt, torch.le, torch.gt, torch.ge, torch.eq, torch.ne])(a, r.choice([b, 0, 0.5])),
    lambda r, a, b: r.choice([torch.logical_and, torch.logical_or, torch.logical_xor])(a, b),
    lambda r, a, b: ~(a & b) ^ (b | a),
    lambda r, a, b: (a << 3) >> 1,
    lambda r, a, b: r.choice([torch.maximum, torch.minimum, torch.copysign])(a, b),
    lambda r, a, b: a.clamp(r.choice([None, -1, -0.5]), 2),
    lambda r, a, b: torch.where(a > b, a, r.choice([b, 1.5, 2])),
    lambda r, a, b: a.masked_fill(b > 0, 3),
    lambda r, a, b: (a / b).nan_to_num(1, 2, -3),
    lambda r, a, b: a ** r.choice([2, 2.0]),
    lambda r, a, b: a.to(r.choice([torch.bool, torch.int32, torch.int64, torch.float32, torch.float64, torch.int16])),
    lambda r, a, b: r.choice([torch.amax, torch.amin, torch.argmax, torch.argmin, torch.any, torch.all])(a, dim(r, a)),
    lambda r, a, b: a.max(dim(r, a), keepdim=True)[r.randrange(2)],
    lambda r, a, b: a.long().sum(dim(r, a)),
    lambda r, a, b: a.long().cumsum(dim(r, a)),
    lambda r, a, b: r.choice([torch.cat, torch.stack])([a, b, a], dim(r, a)),
    lambda r, a, b: a.roll(r.choice([1, -2]), dim(r, a)),
    lambda r, a, b: a.flip(dim(r, a)),
    lambda r, a, b: a.sort(dim(r, a)).values,
    lambda r, a, b: a.repeat(*(r.choice([1, 1, 2]) for _ in a.shape)),
    lambda r, a, b: functional.pad(a, (1, 2), value=2),
    lambda r, a, b: a.transpose(dim(r, a), dim(r, a)),
    lambda r, a, b: a.select(dim(r, a), r.choice([0, -1])),
    lambda r, a, b: a.narrow(d := dim(r, a), 1, a.shape[d] - 1),
    lambda r, a, b: a[..., ::2],
    lambda r, a, b: a.unsqueeze(dim(r, a)).expand_as(b),
    lambda r, a, b: r.choice([a.flatten, a[..., None].clone, a.contiguous, lambda: a.reshape(len(a), -1)])(),
    lambda r, a, b: a[:, [2, 0, -1]],
    lambda r, a, b: a[..., torch.arange(2)],
    lambda r, a, b: a[ids(b) % len(a)],
    lambda r, a, b: a[:, ids(b) % a.shape[1] - 1],
    lambda r, a, b: a[torch.arange(len(a)), ids(b) % a.shape[1]],
    lambda r, a, b: a.gather(d := dim(r, a), b.long() % a.shape[d]),
    lambda r, a, b: a.index_select(d := dim(r, a), b.long() % a.shape[d]),
    lambda r, a, b: a.scatter(1, (b.long() % a.shape[1])[:, :1], 5),
    lambda r, a, b: a.long().scatter_add(d := dim(r, a), b.long() % a.shape[d], b.long()),
    lambda r, a, b: a.index_fill(1, torch.tensor([0, 2]), 7),
    lambda r, a, b: functional.one_hot(ids(a) % 3, 3),
    lambda r, a, b: a + torch.tensor([1.0, -2.0, 0.5]),
    lambda r, a, b: torch.tensor([1.0, -2.0, 0.5]).mul_(2) * a,
    lambda r, a, b: r.choice([torch.zeros_like, torch.ones_like, torch.rand_like])(a),
]
WRITES = [
    lambda r, a, b: a.copy_(b.clone()),
    lambda r, a, b: a.add_(b.clone()).clamp_(-9, 9),
    lambda r, a, b: a.masked_fill_(b > 0, 1),
    lambda r, a, b: torch.where(b > 0, a * 0 + 1, a, out=a),
    lambda r, a, b: a.__setitem__(ids(b) > 0, 2),
    lambda r, a, b: a.__setitem__((slice(None), [2, 0]), b[:, :2].clone()),
    lambda r, a, b: a.__setitem__(slice(1, None), a[:-1].clone()),
    lambda r, a, b: a.__setitem__((..., slice(1, None)), a[..., :-1].clone()),
    lambda r, a, b: a.__setitem__(0, 3),
    lambda r, a, b: a.index_add_(1, torch.tensor([1, 1, 0]), b.clone()).clamp_(-9, 9),
]
# Torch's last bit depends on the processor for these, so they end a chain.
ROUNDED = [
    lambda r, a, b: r.choice([torch.sin, torch.cos, torch.tanh, torch.atan, torch.sigmoid, torch.erf])(a),
    lambda r, a, b: r.choice([torch.exp, torch.expm1, torch.asin, torch.acos, torch.tan])(a.clamp(-1, 1)),
    lambda r, a, b: r.choice([torch.log, torch.log1p, torch.log2, torch.sqrt, torch.rsqrt])(a.abs() + 0.5),
    lambda r, a, b: r.choice([functional.elu, functional.silu, functional.softplus, functional.leaky_relu])(a),
    lambda r, a, b: r.choice([torch.atan2, torch.hypot])(a, b),
    lambda r, a, b: a.abs().pow(r.choice([1.5, 3, b.clamp(0, 2)])),
    lambda r, a, b: r.choice([torch.sum, torch.mean, torch.softmax])(a.abs(), dim(r, a)),
    lambda r, a, b: torch.stack([a, b, a * 2], -1).std(-1),
    lambda r, a, b: a.norm(r.choice([1, 2, torch.inf]), dim(r, a)),
    lambda r, a, b: a.clamp(-1, 1).lerp(b.clamp(-1, 1), 0.3),
    lambda r, a, b: torch.linalg.cross(a.clamp(-1, 1), b.clamp(-1, 1)),
    lambda r, a, b: a.abs() @ b.abs(),
    lambda r, a, b: torch.add(a.abs(), b.abs(), alpha=2),
]


def dim(r, tensor):
    """Mostly not the first, which is mostly the environments'."""
    return 0 if tensor.ndim < 2 or r.random() < 0.1 else r.randrange(1, tensor.ndim)


def ids(tensor):
    """Torch would read an index of no dimensions into Python."""
    return torch.atleast_1d(tensor.long())


def new_state(num_envs):
    generator = torch.Generator().manual_seed(0)
    shapes = [(num_envs,), (num_envs, 3), (num_envs, 3), (num_envs, 4, 3), (3, num_envs), (3,), (3, 3), (40,), ()]
    state = [2 * torch.randn(shape, generator=generator) for shape in shapes]
    return [*state, state[4].T, state[1].long(), state[0] > 0, (state[2] * 3).int(), state[3].double()]


def random_program(seed, num_envs, length):
    """Returns a function of a state, which changes that and returns some tensors."""
    chooser, lines, pool, ends = random.Random(seed), [], new_state(num_envs), []
    while len(lines) < length:
        kind = chooser.choices([EXACT, WRITES, ROUNDED], [7, 2, 2])[0]
        line = chooser.choice(kind), chooser.random(), chooser.randrange(len(pool)), chooser.randrange(len(pool))
        target = pool[line[2]]
        is_spread = any(size > 1 and not stride for size, stride in zip(target.shape, target.stride(), strict=True))
        try:
            result = None if kind is WRITES and is_spread else _run(line, [each.clone() for each in pool])
        except (RuntimeError, IndexError, TypeError, ValueError, NotImplementedError, ZeroDivisionError):
            continue
        if (
            is_spread
            if kind is WRITES
            else not 0 < result.numel() <= 40 * num_envs or result.double().abs().max() > 1e4
        ):
            continue
        result = _run(line, pool)
        lines.append((line, kind))
        pool += [result] * (kind is EXACT)
        ends += [len(pool) - 1] * (kind is EXACT and chooser.random() < 0.7)

    def program(state):
        values, rounded = list(state), []
        for line, kind in lines:
            result = _run(line, values)
            (values if kind is EXACT else rounded if kind is ROUNDED else []).append(result)
        return [values[end] for end in ends] + rounded

    return program


def _run(line, pool):
    function, seed, first, second = line
    return function(_Choices(seed), pool[first], pool[second])


class _Choices:
    """The same at every run of a line, with no generator that would keep a step from being compiled."""

    def __init__(self, seed):
        self._rest = seed

    def random(self):
        self._rest = self._rest * 997 % 1
        return self._rest

    def randrange(self, *bounds):
        return self.choice(range(*bounds))

    def choice(self, options):
        return options[int(self.random() * len(options))]


def compiled(work, num_envs):
    return CompiledStep(work, torch.zeros(num_envs), lambda state: state.add("work", work), object)


def calls_left(step):
    return [
        step.program.trace.calls[place].function for is_kernel, place, _ in step.program.plan.order if not is_kernel
    ]


def check_program(seed, num_envs, length=120):
    program, state, twin = random_program(seed, num_envs, length), new_state(num_envs), new_state(num_envs)
    step = compiled(lambda: program(state), num_envs)
    for turn in range(3):
        for own, other in zip(state[:4], twin[:4], strict=True):
            own.copy_(other.copy_(2 * torch.randn(own.shape)))
        results = []
        for run in (step, lambda: program(twin)):
            torch.manual_seed(turn)
            results.append(run())
        assert not step.obstacle
        torch.testing.assert_close([*results[0], *state], [*results[1], *twin], rtol=1e-5, atol=1e-5, equal_nan=True)
    return step


def check_functions():
    special = [0.0, -0.0, 1.0, -1.0, 2.0, -3.0, 0.5, math.inf, -math.inf, math.nan, 1e-42, 88.7, -104.0, 3e38, -1e-20]
    generator = torch.Generator().manual_seed(0)
    spread = torch.randn(2, 4096, generator=generator) * 10 ** (4 * torch.rand(2, 4096, generator=generator) - 2)
    x, y = torch.cat([torch.cartesian_prod(*[torch.tensor(special)] * 2).T, spread], dim=1)[:, :4320].contiguous()
    unary = ["sin", "cos", "tan", "exp", "expm1", "log", "log1p", "log2", "tanh", "asin", "acos", "atan"]
    binary = ["atan2", "pow", "fmod"]

    def results(x, y):
        angles = x.clamp(-1e6, 1e6)
        found = {name: getattr(torch, name)(angles if name in unary[:3] else x) for name in unary}
        return found | {name: getattr(torch, name)(x, y) for name in binary}

    step = compiled(lambda: results(x, y), len(x))
    actual, expected = step(), results(x.double(), y.double())
    assert not calls_left(step)
    with np.errstate(invalid="ignore"):
        expected["fmod"] = torch.from_numpy(np.fmod(x.double().numpy(), y.double().numpy()))
    for name, exact in expected.items():
        torch.testing.assert_close(actual[name], exact.float(), rtol=0, atol=0, equal_nan=True, msg=name)
