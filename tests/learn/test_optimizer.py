import copy

import pytest
import torch
from torch import nn

from vecrl.learn.cpu import CpuOptimizer
from vecrl.learn.cuda import CudaOptimizer
from vecrl.learn.optimizer import MUON_SIZE, Optimizer

every_kind = pytest.mark.parametrize("kind", [Optimizer, CpuOptimizer, CudaOptimizer])


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(7, 20), nn.Linear(20, 9), nn.Linear(9, 2))


@every_kind
def test_adam_and_its_clipping_and_its_state_match_torchs(kind):
    ours = network()
    theirs = copy.deepcopy(ours)
    optimizer, adam = kind(ours.requires_grad_(False), 1e-2), torch.optim.Adam(theirs.parameters(), 1e-2)
    for size in (0.01, 10, 0.1, 1, 0.001):
        for own, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            other.grad = size * torch.randn_like(other)
            own.grad += other.grad
        optimizer.step(max_norm=1.0)
        nn.utils.clip_grad_norm_(theirs.parameters(), 1.0)
        adam.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    state = {f"{name}/{key}": value for name, p in theirs.named_parameters() for key, value in adam.state[p].items()}
    torch.testing.assert_close(optimizer.state_dict(), state)


@every_kind
@pytest.mark.parametrize("batches", [[["0.weight"], ["1.weight"]], [["0.weight", "1.weight"]]], ids=str)
def test_muon_keeps_a_gradients_singular_vectors_and_evens_out_its_values(kind, batches):
    layers = network().requires_grad_(False)
    optimizer, before = kind(layers, 1.0, batches), copy.deepcopy(layers.state_dict())
    optimizer.gradient.normal_()
    layers[0].weight.grad[:, 0] *= 20
    gradients = {name: parameter.grad.clone() for name, parameter in layers.named_parameters()}
    optimizer.step(max_norm=1e9)
    for name in ("0.weight", "1.weight"):
        left, _, right = torch.linalg.svd(gradients[name], full_matrices=False)
        values = left.T @ (before[name] - layers.state_dict()[name]) @ right.T / (MUON_SIZE * 20**0.5)
        torch.testing.assert_close(values, values.diag().diag(), atol=1e-4, rtol=0)
        assert 0.65 < values.diag().min() < values.diag().max() < 1.25
    torch.testing.assert_close(
        before["2.weight"] - layers[2].weight, gradients["2.weight"].sign(), atol=1e-4, rtol=0
    )  # Adam


@pytest.mark.parametrize("kind", [CpuOptimizer, CudaOptimizer])
def test_the_kernels_take_the_steps_of_muon_in_torch_also_with_no_gradient(kind):
    def trained(kind):
        torch.manual_seed(0)
        layers = nn.Sequential(*map(nn.Linear, (74, 96, 64, 1, 33), (96, 64, 1, 33, 2))).requires_grad_(False)
        optimizer = kind(layers, 0.01, [["0.weight", "1.weight"], ["2.weight", "3.weight"]])
        for size in (0, 1, 1e-4, 0, 1e-3):
            optimizer.gradient.normal_().mul_(size)
            optimizer.step(max_norm=1.0)
        return layers.state_dict(), optimizer.state_dict(), optimizer.gradient

    torch.testing.assert_close(trained(kind), trained(Optimizer))
