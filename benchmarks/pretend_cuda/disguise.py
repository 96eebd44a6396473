"""What Python sees of a tensor: the device that it says it is on, and its ways to another."""

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from benchmarks.pretend_cuda.cards import HOST, Cards

PROPERTIES: dict[str, Callable[[torch.device], object]] = {
    "device": lambda device: device,
    "is_cuda": lambda device: device != HOST,
    "is_cpu": lambda device: device == HOST,
}
FROM_DATA = {"tensor", "as_tensor", "asarray", "new_tensor"}
HOST_KERNELS = "vecrl.learn.cpu"  # it packs addresses into a struct of its own, where no launch could check them


class Disguise(TorchFunctionMode):
    """Torch itself is only ever told of the CPU. `Rules` learns the true destination from `cards`."""

    def __init__(self, cards: Cards) -> None:
        super().__init__()
        self._cards = cards
        self._methods: dict[str, Callable[..., Any]] = {
            "to": self._to,
            "cpu": lambda tensor, **options: self._to(tensor, HOST, **options),
            "cuda": lambda tensor, device=None, **options: self._to(tensor, cards.resolve(device), **options),
            "type_as": self._to,
            "get_device": lambda tensor: -1 if (device := cards.device_of(tensor)) == HOST else device.index,
            "pin_memory": lambda tensor: cards.pin(self._call(torch.clone, (tensor,), {})),
            "is_pinned": cards.is_pinned,
        }

    def __torch_function__(
        self, function: Any, types: Any, arguments: tuple[Any, ...] = (), keywords: dict[str, Any] | None = None
    ) -> Any:
        cards, name, keywords = self._cards, getattr(function, "__name__", ""), keywords or {}
        if name == "__get__" and (answer := PROPERTIES.get(getattr(function.__self__, "__name__", ""))):
            return answer(cards.device_of(arguments[0]))
        if name == "__set__" and function.__self__ is torch.Tensor.grad:
            self._check_gradient(*arguments)
        if method := self._methods.get(name):
            return method(*arguments, **keywords)
        if name in ("__get__", "__set__", "device", "_parse_to"):  # these may name a card, and make nothing on it
            return function(*arguments, **keywords)
        if name in ("numpy", "__array__", "tolist", "data_ptr", "__deepcopy__"):
            return self._on_whole_memory(function, arguments, keywords)
        if keywords.get("pin_memory"):
            return cards.pin(self.__torch_function__(function, types, arguments, keywords | {"pin_memory": False}))
        if name in FROM_DATA:
            return self._from_data(function, arguments, keywords)
        return self._call(function, arguments, keywords)

    def _call(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        cards = self._cards
        before = cards.asked, cards.given
        try:
            cards.asked, cards.given = None, (*arguments, *keywords.values())
            if keywords.get("device") is not None:
                cards.asked = cards.resolve(keywords["device"])
                keywords = keywords | {"device": HOST if cards.asked in cards.devices else cards.asked}
            if keywords.get("generator") is not None:
                _check_generator(keywords["generator"], cards.destination())
            return function(*arguments, **keywords)
        finally:
            cards.asked, cards.given = before

    def _to(self, tensor: torch.Tensor, *arguments: Any, copy: bool = False, **keywords: Any) -> torch.Tensor:
        if arguments and isinstance(like := arguments[0], torch.Tensor):
            arguments = (self._cards.device_of(like), like.dtype, *arguments[1:])
        elif arguments and type(arguments[0]) is int:
            arguments = (self._cards.resolve(arguments[0]), *arguments[1:])
        named, dtype, non_blocking, memory_format = torch._C._nn._parse_to(*arguments, **keywords)
        home = self._cards.device_of(tensor)
        device = home if named is None else self._cards.resolve(named)
        options = {"dtype": dtype, "non_blocking": non_blocking, "memory_format": memory_format}
        return self._call(torch.Tensor.to, (tensor,), options | {"device": device, "copy": copy or device != home})

    def _from_data(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> torch.Tensor:
        """Torch fills such a tensor on the host, and then moves it."""
        cards, tensors = self._cards, [each for each in arguments if isinstance(each, torch.Tensor)]
        implied = cards.device_of(tensors[0]) if tensors else HOST
        device = implied if keywords.get("device") is None else cards.resolve(keywords["device"])
        made = function(*arguments, **keywords | {"device": HOST})
        if keywords.get("requires_grad"):
            return self._to(made.detach(), device).requires_grad_()
        return self._to(made, device)

    def _on_whole_memory(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """These reach the numbers through no operation that `Rules` would see."""
        cards, name, tensor = self._cards, function.__name__, arguments[0]
        if (device := cards.device_of(tensor)) == HOST:
            return function(*arguments, **keywords)
        if name == "tolist" or keywords.get("force"):
            return function(self._to(tensor, HOST), **keywords)
        if name == "data_ptr":
            if sys._getframe(2).f_globals["__name__"].startswith(HOST_KERNELS):
                cards.check_address(function(tensor), HOST, "A tensor for the CPU's learner")
            return function(tensor)
        if name == "__deepcopy__":
            with cards.unchecked():
                return cards.place(function(*arguments), device)
        raise TypeError(f"can't convert {device} device type tensor to numpy. Use Tensor.cpu() first.")

    def _check_gradient(self, tensor: torch.Tensor, gradient: torch.Tensor | None) -> None:
        if gradient is not None and (found := self._cards.device_of(gradient)) != self._cards.device_of(tensor):
            raise RuntimeError(f"attempting to assign a gradient on {found} to a tensor on another device")


def _check_generator(generator: torch.Generator | None, device: torch.device) -> None:
    """Not among the `Rules`, since an operation is handed another object for the same generator."""
    if generator is not None and generator.device.type != device.type:
        raise RuntimeError(f"Expected a '{device.type}' device type for generator but found '{generator.device.type}'")
