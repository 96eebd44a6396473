"""`Optimizer`, by optimizer.h."""

from collections.abc import Sequence

import torch

from vecrl.compute.threads import kernel_threads
from vecrl.learn.cpu.jobs import Job, padded, struct
from vecrl.learn.optimizer import EPSILON, MOMENTUM, MUON_SIZE, NEWTON_SCHULZ, ROUNDS, SQUARES_MOMENTUM, Optimizer

WEIGHTS_PER_WORKER = 4096  # with fewer, waking a thread costs more than it saves


class CpuOptimizer(Optimizer):
    def step(self, max_norm: float) -> None:
        self._adam(max_norm=max_norm)
        if self._matrices:
            self._orthogonalize(self._matrices, self._workers)

    def _prepare(self, muon: Sequence[Sequence[str]]) -> None:
        is_muons, rate = torch.zeros_like(self.parameters, dtype=torch.bool), self.learning_rate
        values, directions, flags = map(self._by_name, (self.parameters, self._direction, is_muons))
        matrices = []
        # The largest first, so that threads end together.
        for name in sorted((name for names in muon for name in names), key=lambda name: -values[name].numel()):
            flags[name].fill_(True)
            (outputs, inputs), (side, rows) = values[name].shape, sorted(values[name].shape)
            matrix = struct("MuonMatrix", parameters=values[name], direction=directions[name])
            matrix.set(outputs=outputs, inputs=inputs, x=padded(rows, side), next=padded(rows, side))
            matrices.append(matrix.set(gram=padded(side, side), polynomial=padded(side, side)))
        self._matrices, self._workers = len(matrices), int(is_muons.sum()) // WEIGHTS_PER_WORKER
        self._orthogonalize = Job("Muon", kernel_threads(), matrices=matrices, learning_rate=rate, rounds=ROUNDS)
        self._orthogonalize.members.set(size=MUON_SIZE, **dict(zip("abc", NEWTON_SCHULZ, strict=True)))
        self._adam = Job(
            "Adam",
            parameters=self.parameters,
            gradient=self.gradient,
            mean=self._mean,
            square=self._square,
            direction=self._direction,
            steps=self._steps,
            learning_rate=rate,
            is_muons=is_muons,
            count=len(is_muons),
            epsilon=EPSILON,
            momentum=MOMENTUM,
            squares_momentum=SQUARES_MOMENTUM,
        )
