"""Adam (Kingma and Ba 2015) and Muon (Jordan et al. 2024), on all parameters as one vector.

The step count and the learning rate are tensors, so a step can be replayed in a CUDA graph.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import nn

MOMENTUM, SQUARES_MOMENTUM, EPSILON = 0.9, 0.999, 1e-8
# Five rounds of x -> a x + b x^3 + c x^5 take every singular value that matters to about 1.
NEWTON_SCHULZ, ROUNDS = (3.4445, -4.775, 2.0315), 5
MUON_SIZE = 0.3  # the root mean square of its step, in learning rates; about that of Adam's


class Optimizer:
    """Makes each parameter, and its `grad`, a view of one flat tensor.

    The matrices that `muon` names move along their momentum with its singular values made equal, and the rest
    follow Adam. Each inner list is worked on as one batch, so its members should be of like size.
    """

    def __init__(self, networks: nn.Module, learning_rate: float, muon: Sequence[Sequence[str]] = ()) -> None:
        named = dict(networks.named_parameters())
        self._shapes = {name: parameter.shape for name, parameter in named.items()}
        self.parameters = torch.cat([parameter.detach().flatten() for parameter in named.values()])
        self.gradient, self._mean, self._square, self._direction = (torch.zeros_like(self.parameters) for _ in range(4))
        self.learning_rate = self.parameters.new_tensor(learning_rate)
        self._steps = self.parameters.new_zeros(())
        values, gradients = map(self._by_name, (self.parameters, self.gradient))
        for name, parameter in named.items():
            parameter.data, parameter.grad = values[name], gradients[name]
        self._prepare(muon)

    def step(self, max_norm: float) -> None:
        """Shortens `gradient` to `max_norm`, moves the parameters against it, and clears it."""
        gradient = self.gradient.mul_((max_norm / (torch.linalg.vector_norm(self.gradient) + 1e-6)).clamp_max_(1))
        self._steps += 1
        self._mean.lerp_(gradient, 1 - MOMENTUM)
        self._square.mul_(SQUARES_MOMENTUM).addcmul_(gradient, gradient, value=1 - SQUARES_MOMENTUM)
        spread = torch.div(self._square, 1 - SQUARES_MOMENTUM**self._steps, out=self._direction).sqrt_().add_(EPSILON)
        torch.div(self._mean, spread.mul_(1 - MOMENTUM**self._steps), out=self._direction)
        for batch in self._muon:
            batch.replace_directions()
        self.parameters.addcmul_(self._direction, self.learning_rate, value=-1)
        gradient.zero_()

    def state_dict(self) -> dict[str, torch.Tensor]:
        """Live views, by parameter, under the names of torch's Adam."""
        means, squares = self._by_name(self._mean), self._by_name(self._square)
        return {
            f"{name}/{key}": tensor
            for name in self._shapes
            for key, tensor in {"step": self._steps, "exp_avg": means[name], "exp_avg_sq": squares[name]}.items()
        }

    def load_state_dict(self, state: Mapping[str, torch.Tensor]) -> None:
        for name, tensor in self.state_dict().items():
            if state[name].shape != tensor.shape:
                raise KeyError(name)
            tensor.copy_(state[name])

    def _prepare(self, muon: Sequence[Sequence[str]]) -> None:
        """Makes what `step` needs besides the state."""
        gradients, means, directions = map(self._by_name, (self.gradient, self._mean, self._direction))
        self._muon = [_MuonBatch([(gradients[n], means[n], directions[n]) for n in names]) for names in muon]

    def _by_name(self, flat: torch.Tensor) -> dict[str, torch.Tensor]:
        pieces = flat.split([shape.numel() for shape in self._shapes.values()])
        return {name: piece.view(shape) for (name, shape), piece in zip(self._shapes.items(), pieces, strict=True)}


class _MuonBatch:
    """Takes (gradient, momentum, direction) for each matrix. Padding with zeros changes no singular value."""

    def __init__(self, matrices: Sequence[tuple[torch.Tensor, torch.Tensor, torch.Tensor]]) -> None:
        self._wide = [[view.T if view.shape[0] > view.shape[1] else view for view in views] for views in matrices]
        rows, columns = (max(views[0].shape[axis] for views in self._wide) for axis in range(2))
        self._stack = matrices[0][0].new_zeros(len(matrices), rows, columns)

    def replace_directions(self) -> None:
        for padded, (gradient, momentum, _) in zip(self._stack, self._wide, strict=True):
            torch.lerp(gradient, momentum, MOMENTUM, out=padded[: len(gradient), : gradient.shape[1]])
        x = self._stack / (torch.linalg.vector_norm(self._stack, dim=(1, 2), keepdim=True) + 1e-12)
        a, b, c = NEWTON_SCHULZ
        for _ in range(ROUNDS):
            gram = torch.bmm(x, x.mT)
            x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
        for padded, (_, _, direction) in zip(x, self._wide, strict=True):
            rows, columns = direction.shape
            torch.mul(padded[:rows, :columns], MUON_SIZE * columns**0.5, out=direction)
