"""The passes over a whole rollout that the normalisers and `Outliers` need, by columns.h."""

import threading
from typing import Any

import torch

from vecrl.learn.cpu.jobs import Job, struct
from vecrl.learn.normalizer import Normalizer

_jobs = threading.local()  # since several threads may each train


def scaling_of(normalizer: Normalizer) -> Any:
    mean, inverse_deviation, clip = normalizer.scaling()
    return struct("Scaling", mean=mean, inverse_deviation=inverse_deviation, clip=clip)


def normalize(normalizer: Normalizer, values: torch.Tensor) -> torch.Tensor:
    out = torch.empty(values.shape, dtype=values.dtype)
    _run("Normalize", values.flatten(0, -2), scaling=scaling_of(normalizer), out=out)
    return out


def moments(table: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    means, variances = table.new_empty(2, table.shape[1])
    _run("Moments", table, means=means, variances=variances, sums=torch.zeros(2, len(means), dtype=torch.float64))
    return means, variances


def peaks(table: torch.Tensor, groups: int) -> torch.Tensor:
    found = table.new_empty(2, groups, table.shape[1])
    _run("Peaks", table, peaks=found, groups=groups)
    return found


def _run(name: str, table: torch.Tensor, **members: Any) -> None:
    if not hasattr(_jobs, name):
        setattr(_jobs, name, Job(name))
    job = getattr(_jobs, name)
    job(table=table.contiguous(), rows=len(table), columns=table.shape[1], **members)
    vars(job.members).clear()  # or it would keep a rollout's memory for good
