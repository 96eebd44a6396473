"""What CUDA allows each of torch's operations to mix, where it puts the result, and when it makes the host wait."""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.pretend_cuda.cards import HOST, Cards, Work, tensors_in

COMPOSITE, CPU = torch._C.DispatchKey.CompositeImplicitAutograd, torch._C.DispatchKey.CPU
INDEXING = {"index", "index_put", "_index_put_impl"}
# Besides the pointwise operations, these read a host tensor of no dimensions as a number.
TAKE_NUMBERS = {"fill", "masked_fill", "index_fill", "floor_divide", "rsub", *INDEXING}
READ_THEIR_VALUE = {"masked_fill", "index_fill"}  # even from a tensor on the card
MATRIX_PRODUCTS = {"mm", "bmm", "mv", "dot", "addmm", "baddbmm", "addmv"}


class Traits(NamedTuple):
    family: str  # its name, whether it works in place or not
    takes_numbers: bool
    written: tuple[tuple[int, str], ...]  # the arguments' places and names
    is_composite: bool
    reads_values: bool
    counts_values: bool  # to learn the size of its result


@functools.cache
def traits_of(operation: Any) -> Traits:
    family = operation.overloadpacket.__name__.rstrip("_")
    packet = getattr(torch.ops.aten, family, operation.overloadpacket)
    is_pointwise = any(torch.Tag.pointwise in getattr(packet, name).tags for name in packet.overloads())
    arguments = enumerate(operation._schema.arguments)
    return Traits(
        family,
        is_pointwise or family in TAKE_NUMBERS or family.startswith("_foreach"),
        tuple((place, each.name) for place, each in arguments if each.alias_info and each.alias_info.is_write),
        # A few, such as `silu_backward`, have a kernel of their own as well, and a card runs that.
        operation.has_kernel_for_dispatch_key(COMPOSITE) and not operation.has_kernel_for_dispatch_key(CPU),
        torch.Tag.data_dependent_output in operation.tags,
        torch.Tag.dynamic_output_shape in operation.tags,
    )


class Rules(TorchDispatchMode):
    def __init__(self, cards: Cards) -> None:
        super().__init__()
        self._cards = cards

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # the wrapper that hides a mode from torch.compile takes time in every operation

    def __torch_dispatch__(
        self, operation: Any, types: Any, arguments: tuple[Any, ...] = (), keywords: dict[str, Any] | None = None
    ) -> Any:
        cards, keywords, traits = self._cards, keywords or {}, traits_of(operation)
        with torch._C.DisableTorchFunction():
            if traits.is_composite:  # in inference mode, torch has not yet taken it apart
                with self:
                    return operation._op_dk(COMPOSITE, *arguments, **keywords)
            if operation.is_view:
                return operation(*arguments, **keywords)
            if traits.family in ("copy", "_foreach_copy", "_to_copy"):
                return self._copy(operation, arguments, keywords)
            device = self._working_device(operation, arguments, keywords)
            if device.type != "cuda":
                return operation(*arguments, **keywords)
            reads_value = traits.family in READ_THEIR_VALUE and self._is_on(arguments[-1], device)
            if reads_value or _waits(traits, arguments, keywords):
                cards.wait(str(operation))
            if traits.family in MATRIX_PRODUCTS and not (arguments[0].is_floating_point() or arguments[0].is_complex()):
                raise NotImplementedError(f'"{traits.family}_cuda" not implemented for {arguments[0].dtype}')
            result = operation(*arguments, **keywords)
            for tensor in tensors_in([result]):
                cards.place(tensor, device)
            cards.listener(Work("torch", operation.overloadpacket.__name__, arguments, result))
            return result

    def _working_device(self, operation: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> torch.device:
        cards, traits = self._cards, traits_of(operation)
        tensors = list(tensors_in((*arguments, *keywords.values())))
        if "device" in keywords and cards.asked:  # any tensor is only a pattern for the new one
            return cards.asked
        if not tensors:
            return cards.destination()
        if traits.family == "set" and arguments[1:]:
            return self._same_device(operation, arguments[:2])
        if len(devices := set(map(cards.device_of, tensors))) == 1:
            return devices.pop()
        if traits.family in INDEXING:
            return self._indexed_device(operation, *arguments[:3])
        given = (arguments[place] if place < len(arguments) else keywords.get(name) for place, name in traits.written)
        inputs = [tensor for tensor in tensors if not (traits.takes_numbers and self._is_number(tensor))]
        return self._same_device(operation, [*tensors_in(given), *inputs])

    def _indexed_device(self, operation: Any, tensor: torch.Tensor, indices: list[Any], *values: Any) -> torch.device:
        """A card takes indices from the host, at the price of a copy. It never takes values so."""
        cards = self._cards
        device = self._same_device(operation, [tensor, *(each for each in values if not self._is_number(each))])
        for index in tensors_in(indices):
            if cards.device_of(index) == HOST:
                self._transfer(index, index, HOST, device, non_blocking=False)
            elif cards.device_of(index) != device:
                raise RuntimeError(
                    f"indices should be either on cpu or on the same device as the indexed tensor ({device})"
                )
        return device

    def _is_on(self, value: Any, device: torch.device) -> bool:
        return isinstance(value, torch.Tensor) and self._cards.device_of(value) == device

    def _is_number(self, tensor: torch.Tensor) -> bool:
        return tensor.ndim == 0 and self._is_on(tensor, HOST)

    def _same_device(self, operation: Any, memories: Iterable[Any]) -> torch.device:
        first, *others = dict.fromkeys(map(self._cards.device_of, memories))
        if others:
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but {operation} found {first} and {others[0]}"
            )
        return first

    def _copy(self, operation: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """The only operations that may cross."""
        cards, name = self._cards, operation.overloadpacket.__name__
        non_blocking = bool(keywords.get("non_blocking") or any(arguments[2:]))
        result = operation(*arguments, **keywords)
        if name == "_to_copy":
            cards.place(result, cards.asked or cards.device_of(arguments[0]))
            if non_blocking and cards.device_of(result) == HOST != cards.device_of(arguments[0]):
                cards.pin(result)
            arguments = (result, arguments[0])
        stays_on_a_card = False
        for target, source in zip(tensors_in(arguments[:1]), tensors_in(arguments[1:2]), strict=False):
            start, end = cards.device_of(source), cards.device_of(target)
            if start != end:
                self._transfer(source, target, start, end, non_blocking)
            stays_on_a_card |= start == end != HOST
        if stays_on_a_card:
            cards.listener(Work("torch", name, arguments, result))
        return result

    def _transfer(
        self, source: torch.Tensor, target: torch.Tensor, start: torch.device, end: torch.device, non_blocking: bool
    ) -> None:
        cards, name = self._cards, f"a copy from {start} to {end}"
        if not target.numel():
            return
        if HOST in (start, end) and not non_blocking:
            cards.wait(name)
        elif HOST in (start, end) and not cards.is_pinned(source if start == HOST else target):
            cards.refuse_in_capture(f"{name}, of memory that is not pinned")
        cards.listener(Work("copy", name, (target, source), target))


def _waits(traits: Traits, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
    """For a value, or for the size of the result."""
    if traits.family in INDEXING:
        is_a_fill = len(arguments) > 2 and arguments[2].ndim == 0 and len(list(tensors_in(arguments[1]))) == 1
        return not is_a_fill and any(index.dtype == torch.bool for index in tensors_in(arguments[1]))
    return traits.reads_values or (traits.counts_values and keywords.get("output_size") is None)
