"""What a card launches for each of torch's operations: one kernel, but for those here.

These are estimates. `cuda_nodes --by_name` shows them in the form that `cuda_nodes --sim_device` measures. cuBLAS and
the reductions add a kernel or a memset at some sizes, which is left out.
"""

import torch

from benchmarks.pretend_cuda.cards import Work, tensors_in

KERNEL, COPY = "torch", "copy"
NO_WORK = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "_unsafe_view", "set_", "resize_"}
NO_WORK |= {"unsqueeze_", "squeeze_", "transpose_", "t_", "as_strided_", "detach_", "unsafe_split"}
# Each copies its first argument, and then works in place.
COPY_FIRST = {"masked_fill", "index_fill", "index_put", "index_add", "index_copy", "scatter", "scatter_add", "baddbmm"}
SEVERAL = {
    "randperm": [KERNEL] * 6,  # a range, keys, a sort, and a pass over equal keys
    "constant_pad_nd": [KERNEL] * 2,
    "nonzero": [KERNEL, COPY, KERNEL],
    "_local_scalar_dense": [COPY],
}


def nodes_of(work: Work) -> list[str]:
    """The kind of each."""
    name, arguments, result = work.name, work.arguments, next(tensors_in([work.result]), None)
    if work.kind == "Warp":
        return [work.kind]
    if name in NO_WORK or (result is not None and not result.numel()):
        return []
    if work.kind == "copy":  # only a block of bytes can cross, so a kernel first makes it one
        return [COPY] if _are_alike(*arguments) else [KERNEL, COPY]
    if name in ("copy_", "_to_copy"):
        return _copying(*arguments[:2])
    if name == "_foreach_copy_":
        pairs = list(zip(*arguments[:2], strict=True))
        is_fused = len({target.dtype for target, _ in pairs}) == 1 and all(_are_alike(*pair) for pair in pairs)
        return [KERNEL] if is_fused else [kind for pair in pairs for kind in _copying(*pair)]
    if name in SEVERAL or result is None:
        return SEVERAL.get(name, [KERNEL])
    if name == "clone":
        return _copying(result, arguments[0])
    if name in COPY_FIRST or (name == "addmm" and arguments[0].ndim > 1):  # a bias is added in the product's kernel
        return [*_copying(result, arguments[0]), KERNEL]
    if name in ("cat", "stack") and any(piece.dtype != result.dtype for piece in arguments[0]):
        return [KERNEL for piece in arguments[0] if piece.numel()]
    if name in ("sum", "cumsum", "where"):  # these convert their inputs in kernels of their own
        values = tensors_in(arguments[1:] if name == "where" else arguments[:1])
        return [KERNEL] * (1 + sum(each.dtype != result.dtype for each in values))
    return [KERNEL]


def _copying(target: torch.Tensor, source: torch.Tensor) -> list[str]:
    return [COPY if _are_alike(target, source) else KERNEL]


def _are_alike(target: torch.Tensor, source: torch.Tensor) -> bool:
    """Whether they are two blocks of bytes with one layout."""
    if target.dtype != source.dtype or target.shape != source.shape:
        return False
    order = sorted(range(target.ndim), key=target.stride, reverse=True)
    return all(each.permute(order).is_contiguous() for each in (target, source))
