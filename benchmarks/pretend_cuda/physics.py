"""Has the engine of a card run the CPU's kernel, which is cached and many times faster than one lane at a time."""

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any
from unittest import mock
from weakref import WeakKeyDictionary

import torch

from benchmarks.pretend_cuda.cards import HOST, Cards, Work
from vecrl.physics.compiler import Variant
from vecrl.physics.engine import Engine

# The engine's methods that launch one kernel, and their parameters that are addresses.
LAUNCHES = {"launch": (), "find_heights": ("points", "heights")}


@contextlib.contextmanager
def physics_on(cards: Cards) -> Iterator[None]:
    """Arguments are found by name, so the others may change."""
    homes: WeakKeyDictionary[Engine, torch.device] = WeakKeyDictionary()
    real_init, real_variant = Engine.__init__, Variant.of

    def init(engine: Engine, *arguments: Any, **keywords: Any) -> None:
        call = inspect.signature(real_init).bind(engine, *arguments, **keywords)
        homes[engine] = cards.resolve(call.arguments["device"])
        cards.check_address(call.arguments["address"], homes[engine], "The engine's table")
        call.arguments["device"] = "cpu"
        with cards.unchecked():
            real_init(*call.args, **call.kwargs)

    def variant(*arguments: Any, **keywords: Any) -> Variant:
        call = inspect.signature(real_variant).bind(*arguments, **keywords)
        call.arguments["device"] = "cpu"
        return real_variant(*call.args, **call.kwargs)

    def checked(name: str) -> Any:
        method = getattr(Engine, name)
        signature = inspect.signature(method)

        def launch(engine: Engine, *arguments: Any, **keywords: Any) -> Any:
            device = homes.get(engine, HOST)
            for parameter in LAUNCHES[name]:
                address = signature.bind(engine, *arguments, **keywords).arguments[parameter]
                cards.check_address(address, device, f"'{parameter}' of {name}")
            if device != HOST:
                cards.listener(Work("Warp", f"Engine.{name}"))
            with cards.unchecked():
                return method(engine, *arguments, **keywords)

        return launch

    with (
        mock.patch.multiple(Engine, __init__=init, **{name: checked(name) for name in LAUNCHES}),
        mock.patch.object(Variant, "of", variant),
    ):
        yield
