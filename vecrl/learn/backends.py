"""Chooses who does each part of the learner's work: a device's own kernels where they can, and otherwise torch."""

from collections.abc import Callable
from typing import NamedTuple

import torch

from vecrl.compute.warp_runtime import can_launch_on
from vecrl.config.settings import TrainSettings
from vecrl.learn import cpu
from vecrl.learn.acting import Acting
from vecrl.learn.networks import ActorCritic
from vecrl.learn.normalizer import Moments, Normalizer, moments
from vecrl.learn.objective import Imitation, Objective
from vecrl.learn.optimizer import Optimizer
from vecrl.learn.outliers import Peaks, peaks_of
from vecrl.learn.symmetry import Mirror

# Beyond these numbers of weights, a library's matrix products win back more than its many calls cost.
MOST_IN_MUON_MATRIX, MOST_IN_CUDA_ACTOR = 2**18, 2**17


class Backend(NamedTuple):
    acting: type[Acting] = Acting
    objective: type[Objective] = Objective
    optimizer: type[Optimizer] = Optimizer
    normalize: Callable[[Normalizer, torch.Tensor], torch.Tensor] = Normalizer.forward
    moments: Moments = moments
    peaks: Peaks = peaks_of
    project: Callable[[Mirror, torch.Tensor], None] = Mirror.project


def general_backend(networks: torch.nn.Module, settings: TrainSettings, device: torch.device) -> Backend:
    """The parts that any learner has: the optimiser, and passes over observations."""
    steps_well = settings.optimizer == "adam" or max(map(torch.numel, networks.parameters())) <= MOST_IN_MUON_MATRIX
    if device.type == "cpu" and cpu.is_available():
        backend = Backend(normalize=cpu.normalize, moments=cpu.moments, peaks=cpu.peaks)
        return backend._replace(optimizer=cpu.CpuOptimizer) if steps_well else backend
    if device.type == "cuda" and can_launch_on(str(device)):
        from vecrl.learn import cuda  # Warp takes a while to parse kernels

        return Backend(project=cuda.project, optimizer=cuda.CudaOptimizer if steps_well else Optimizer)
    return Backend()


def backend_for(networks: ActorCritic, settings: TrainSettings, device: torch.device) -> Backend:
    """PPO's. Its kernels know only the usual networks, in float32."""
    backend = general_backend(networks, settings, device)
    is_usual = not networks.gru and not networks.own_roles and settings.precision == "float32"
    if is_usual and device.type == "cpu" and cpu.is_available():
        backend = backend._replace(acting=cpu.CpuActing, objective=cpu.CpuObjective)
    elif is_usual and device.type == "cuda" and can_launch_on(str(device)):
        from vecrl.learn import cuda

        backend = backend._replace(objective=cuda.CudaObjective)
        if sum(map(torch.numel, networks.actor.parameters())) <= MOST_IN_CUDA_ACTOR:
            backend = backend._replace(acting=cuda.CudaActing)
    return backend._replace(objective=Imitation) if settings.algorithm == "distill" else backend
