"""`Optimizer`, in 3 launches for Adam and 20 for Muon."""

from collections.abc import Sequence

import torch

from vecrl.learn.cuda.flat import places_of
from vecrl.learn.cuda.kernels.optimizer import begin_rounds, move, tie, update_moments
from vecrl.learn.optimizer import MUON_SIZE, NEWTON_SCHULZ, ROUNDS, Optimizer
from vecrl.learn.symmetry import Mirror
from vecrl.sim.launch import Launch


def project(mirror: Mirror, values: torch.Tensor) -> None:
    """`Mirror.project`, in one launch."""
    Launch(tie, len(values), values, *mirror)()


class CudaOptimizer(Optimizer):
    def step(self, max_norm: float) -> None:
        torch.linalg.vector_norm(self.gradient, dim=0, keepdim=True, out=self._norm)
        state = self._mean, self._square, self._steps.view(1), self._direction, self._places, self._stack.view(-1)
        Launch(update_moments, len(self.gradient), self.gradient, self._norm, float(max_norm), *state)()
        if self._rounds:
            self._rounds.run()
        self._move()

    def _prepare(self, muon: Sequence[Sequence[str]]) -> None:
        values, sizes = self._by_name(self.parameters), self._by_name(self._direction)
        names = [name for names in muon for name in names]
        side, length = (max((sorted(values[name].shape)[axis] for name in names), default=1) for axis in (0, 1))
        self._stack, self._norm = self.parameters.new_zeros(len(names) or 1, side, length), self.parameters.new_zeros(1)
        self._rounds = _Rounds(self._stack) if names else None
        places = torch.full(self.parameters.shape, -1)
        for name, padded in zip(names, places_of(self._stack), strict=False):
            own = places_of(values[name])
            wide = own.T if own.shape[0] > own.shape[1] else own
            places[wide] = padded[: wide.shape[0], : wide.shape[1]]
            sizes[name].fill_(MUON_SIZE * wide.shape[1] ** 0.5)
        self._places = places.int().to(self.parameters.device)
        result, scalars = self._rounds.result if self._rounds else self._stack, (self.learning_rate, self._steps)
        arguments = self._direction, self._places, result.view(-1), *(each.view(1) for each in scalars)
        self._move = Launch(move, len(places), self.parameters, *arguments)


class _Rounds:
    """Newton-Schulz on a stack of matrices, in three launches for each round. Padding with zeros changes nothing.

    With the Gram matrix G, a round multiplies by a + b G + c G^2, which is c (G + p)^2 + q. So each product can be
    added in place to a multiple of the identity, and no launch is spent on a copy.
    """

    def __init__(self, stack: torch.Tensor) -> None:
        (count, side, _), (a, b, c) = stack.shape, NEWTON_SCHULZ
        self._turns, self._norms = (stack, torch.zeros_like(stack)), stack.new_zeros(count)
        self.result = self._turns[ROUNDS % 2]
        self._squares = stack.new_zeros(ROUNDS, 2, count, side, side)
        diagonals = torch.tensor([b / (2 * c), a - b * b / (4 * c)] * ROUNDS, device=stack.device)
        arguments = stack.view(-1), self._norms, side, diagonals, self._squares.view(-1)
        self._begin = Launch(begin_rounds, max(stack.numel(), self._squares.numel()), *arguments)

    def run(self) -> None:
        x, following = self._turns
        torch.linalg.vector_norm(x, dim=(1, 2), out=self._norms)
        self._begin()
        for shifted, polynomial in self._squares:
            shifted.baddbmm_(x, x.mT)
            polynomial.baddbmm_(shifted, shifted, alpha=NEWTON_SCHULZ[2])
            x, following = torch.bmm(polynomial, x, out=following), x
