"""The passes of `Backprop`, by autograd, for what is not a plain MLP: a task's own module, and a GRU."""

import torch
from torch import nn

from vecrl.learn.homes import Homes


class Autograd:
    def __init__(self, network: nn.Module, dtype: torch.dtype) -> None:
        self._network, self._dtype = network, dtype
        self._homes = Homes(network)
        self._outputs: list[torch.Tensor] = []  # of the last forward pass

    @torch.no_grad()
    def evaluate(self, inputs: torch.Tensor) -> torch.Tensor:
        if not len(inputs):  # as when no episode timed out; a user's reshape would fail on it
            return self.evaluate(inputs.new_zeros(1, inputs.shape[1]))[:0]
        with self._precision(inputs):
            return self._call(inputs)

    @torch.enable_grad()
    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """The result is the caller's to change."""
        with self._precision(inputs):
            self._outputs[:] = [self._call(self._prepare(inputs))]
        return self._outputs[0].detach().clone()

    def backward(self, gradient: torch.Tensor) -> None:
        self._outputs.pop().backward(gradient)
        self._homes.bring_back()

    def _call(self, inputs: torch.Tensor) -> torch.Tensor:
        outputs = self._network(inputs).float()
        self._homes.bring_back()
        return outputs

    def _prepare(self, inputs: torch.Tensor) -> torch.Tensor:
        return inputs

    def _precision(self, inputs: torch.Tensor) -> torch.autocast:
        is_low = self._dtype != torch.float32
        return torch.autocast(inputs.device.type, torch.bfloat16, enabled=is_low, cache_enabled=False)


class Unrolled(Autograd):
    """Backpropagation through time: `forward` goes through a GRU over whole rollouts, then through the network.

    It takes rows of `Memory.for_training`: those of the first step, then of the second, and so on.
    """

    def __init__(self, network: nn.Module, dtype: torch.dtype, gru: nn.GRUCell, steps: int) -> None:
        super().__init__(network, dtype)
        self._gru, self._steps = gru, steps

    def _prepare(self, inputs: torch.Tensor) -> torch.Tensor:
        gru, states = self._gru, []
        observations, saved_states, masks = inputs.split([gru.input_size, gru.hidden_size, 1], dim=1)
        state = saved_states.chunk(self._steps)[0]
        for observation, mask in zip(observations.chunk(self._steps), masks.chunk(self._steps), strict=True):
            states.append(state := gru(observation, state * mask))
        return torch.cat([observations, torch.cat(states)], dim=1)
