"""Has a card run the CPU's kernels of physics and of a step, which are cached and faster than one lane at a time."""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock
from weakref import WeakKeyDictionary

import torch

from benchmarks.pretend_cuda.cards import HOST, Cards, Work
from vecrl.compiled import lines, program, recorder
from vecrl.physics.compiler import CPU_WIDTH, Variant
from vecrl.physics.engine import Engine, Quantity
from vecrl.support.own_code import is_library


@contextlib.contextmanager
def physics_on(cards: Cards) -> Iterator[None]:
    homes: WeakKeyDictionary[Engine, torch.device] = WeakKeyDictionary()
    real_init, real_launch, real_heights, real_variant = Engine.__init__, Engine.launch, Engine.find_heights, Variant.of
    real_dynamics = Engine.find_dynamics

    def init(engine: Engine, model: Any, address: int, num_envs: int, device: str, *others: Any) -> None:
        homes[engine] = cards.resolve(device)
        cards.check_address(address, homes[engine], "The engine's table")
        with cards.unchecked():
            real_init(engine, model, address, num_envs, "cpu", *others)

    def launch(engine: Engine, *arguments: Any, method: Any = real_launch) -> None:
        if homes.get(engine, HOST) != HOST:
            cards.listener(Work("Warp", f"Engine.{method.__name__}"))
        with cards.unchecked():
            method(engine, *arguments)

    def find_heights(engine: Engine, points: int, count: int, width: int, heights: int, cuda_stream: int = 0) -> None:
        for name, address in {"points": points, "heights": heights}.items():
            cards.check_address(address, homes.get(engine, HOST), f"'{name}' of find_heights")
        launch(engine, points, count, width, heights, cuda_stream, method=real_heights)

    def find_dynamics(engine: Engine, quantities: tuple[Quantity, ...], stale: int, cuda_stream: int) -> None:
        for address in filter(None, (stale, *(quantity.address for quantity in quantities))):
            cards.check_address(address, homes.get(engine, HOST), "an argument of find_dynamics")
        launch(engine, quantities, stale, cuda_stream, method=real_dynamics)

    def init_part(part: program.Part, owner: program.Program, which: int, real: Any = program.Part.__init__) -> None:
        for tensor in owner.addressed:
            cards.check_address(tensor.data_ptr(), owner.tables[0].device, "A tensor of the compiled step")
        real(part, owner, which)

    with (
        mock.patch.object(program.Part, "__init__", init_part),
        mock.patch.object(lines, "is_library", lambda name: name.startswith(__package__) or is_library(name)),
        mock.patch.object(program, "CUDA_WIDTH", CPU_WIDTH),
        mock.patch.object(recorder, "on_one_device", lambda *pair: len(set(map(cards.device_of, pair))) == 1),
        mock.patch.multiple(
            Engine, __init__=init, launch=launch, find_heights=find_heights, find_dynamics=find_dynamics
        ),
        mock.patch.object(Variant, "of", lambda model, _: real_variant(model, "cpu")),
    ):
        yield
