"""`Optimizer` has made all parameters views of one vector, so a kernel can know each by its place there."""

import torch
from torch import nn


def whole(networks: nn.Module, member: torch.Tensor | None) -> torch.Tensor:
    """The vector of which `member` is a view: that of the parameters, or of their gradients."""
    count = sum(map(torch.numel, networks.parameters()))
    assert member is not None
    assert member.untyped_storage().nbytes() == count * member.itemsize
    return member.detach().as_strided((count,), (1,), 0)


def places_of(parameter: torch.Tensor) -> torch.Tensor:
    """On the CPU, in the parameter's shape."""
    return int(parameter.storage_offset()) + torch.arange(parameter.numel()).view(parameter.shape)
