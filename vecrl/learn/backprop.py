"""An MLP's forward and backward passes, written out: no autograd graph, and buffers that are allocated once."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import nn

aten = torch.ops.aten


class Activation(NamedTuple):
    apply: Callable[[torch.Tensor, torch.Tensor], object]  # (z, out)
    differentiate: Callable[..., object]  # (gradient, saved, grad_input=out)
    saves_output: bool  # whether `saved` is its output, or else its input


_ACTIVATIONS: dict[type, Activation] = {
    nn.ELU: Activation(
        lambda z, out: aten.elu.out(z, out=out),
        lambda g, saved, **out: aten.elu_backward.grad_input(g, 1, 1, 1, True, saved, **out),
        True,
    ),
    nn.ReLU: Activation(
        lambda z, out: torch.clamp_min(z, 0, out=out),
        lambda g, saved, **out: aten.threshold_backward.grad_input(g, saved, 0, **out),
        True,
    ),
    nn.SiLU: Activation(lambda z, out: aten.silu.out(z, out=out), aten.silu_backward.grad_input, False),
    nn.Tanh: Activation(lambda z, out: torch.tanh(z, out=out), aten.tanh_backward.grad_input, True),
}


def cpu_features() -> Mapping[str, Any]:
    return torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return any(cpu_features().get(name) for name in ("avx512_bf16", "amx_bf16"))


class Backprop:
    """For a Sequential of Linear layers with one activation between them, and at most `rows` samples at a time.

    The layers compute in `dtype`. Parameters, their gradients, and what goes in and out are float32.
    A layer's pre-activations are its `z`.
    """

    def __init__(self, network: nn.Sequential, rows: int, dtype: torch.dtype) -> None:
        layers = [layer for layer in network if isinstance(layer, nn.Linear)]
        self._parameters = [(layer.weight, layer.bias) for layer in layers]
        self._activation = _ACTIVATIONS[type(network[1]) if len(layers) > 1 else nn.ReLU]
        self._rows, self._dtype = rows, dtype
        self._z = [layer.weight.new_empty(rows, layer.out_features, dtype=dtype) for layer in layers]
        self._hidden = [torch.empty_like(z) for z in self._z[:-1]]
        self._tape: list[tuple[torch.Tensor, torch.Tensor, torch.Tensor]] = []  # each layer's inputs, weight and z

    def evaluate(self, inputs: torch.Tensor) -> torch.Tensor:
        """For any number of samples."""
        outputs = inputs.new_empty(len(inputs), self._z[-1].shape[1])
        for piece, out in zip(inputs.split(self._rows), outputs.split(self._rows), strict=True):
            out.copy_(self.forward(piece))
        return outputs

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """The result is the caller's to change, until the next call."""
        rows, values = len(inputs), inputs.to(self._dtype)
        assert rows <= self._rows
        self._tape.clear()
        for index, parameters in enumerate(self._parameters):
            weight, bias = (parameter.to(self._dtype) for parameter in parameters)
            z = torch.addmm(bias, values, weight.T, out=self._z[index][:rows])
            self._tape.append((values, weight, z))
            if index < len(self._hidden):
                values = self._hidden[index][:rows]
                self._activation.apply(z, values)
        return z.float()

    def backward(self, gradient: torch.Tensor) -> None:
        """Takes the loss's gradient by the last outputs, and adds that by each parameter to its `grad`."""
        gradient = gradient.to(self._dtype)
        for index in reversed(range(len(self._tape))):
            inputs, weight, _ = self._tape[index]
            weight_gradient, bias_gradient = (parameter.grad for parameter in self._parameters[index])
            assert weight_gradient is not None
            assert bias_gradient is not None
            bias_gradient += gradient.sum(0)
            if self._dtype == torch.float32:
                weight_gradient.addmm_(gradient.T, inputs)
            else:
                weight_gradient += gradient.T @ inputs
            if index:
                z = self._tape[index - 1][2]
                saved, spare = (inputs, z) if self._activation.saves_output else (z, inputs)
                gradient = torch.mm(gradient, weight, out=spare)
                self._activation.differentiate(gradient, saved, grad_input=gradient)
        self._tape.clear()
