"""Keeps parameters where the optimiser, checkpoints and CUDA graphs look for them."""

import warnings

import torch
from torch import nn

from vecrl.errors import VecrlError


class Homes:
    """Where a module's parameters and their gradients are now, so create it after the `Optimizer`.

    A task's own module may move them: by `flatten_parameters`, `zero_grad`, `to`, or an assignment.
    """

    def __init__(self, module: nn.Module) -> None:
        self._module = module
        self._homes = {name: (parameter.data, parameter.grad) for name, parameter in module.named_parameters()}
        if any(isinstance(part, nn.RNNBase) for part in module.modules()):
            # cuDNN then copies the weights at each call, which is less work than following its advice.
            warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")

    def bring_back(self) -> None:
        """With the values that they have now. A graph that holds a move must hold this too."""
        for name, parameter in self._module.named_parameters():
            value, gradient = self._homes.get(name, (None, None))
            if value is None or (value.shape, value.dtype) != (parameter.shape, parameter.dtype):
                raise VecrlError(
                    f"The parameter '{name}' was added, or changed its shape or type, during training, so it cannot "
                    "learn. Give the module its final parameters in create_learner_network."
                )
            if not _is_at(parameter, value):
                parameter.data = value.copy_(parameter.detach().clone())  # it may be another view of its home
            if parameter.grad is None:
                parameter.grad = gradient
            elif gradient is not None and not _is_at(parameter.grad, gradient):
                parameter.grad = gradient.copy_(parameter.grad.detach().clone())


def _is_at(tensor: torch.Tensor, home: torch.Tensor) -> bool:
    return tensor.data_ptr() == home.data_ptr() and tensor.stride() == home.stride()
