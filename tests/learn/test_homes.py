import pytest
import torch
from torch import nn

import vecrl
from tests.helpers import needs_gpu
from tests.training.test_graphs import device, trained, with_hooks  # noqa: F401
from vecrl.runs.checkpoint import read_checkpoint
from vecrl.training.saving import rescue, save


class Recurrent(nn.Module):
    def __init__(self, inputs, outputs, move, kind):
        super().__init__()
        self.first, self.rnn, self.last = nn.Linear(inputs, 8), kind(4, 5, batch_first=True), nn.Linear(5, outputs)
        self.move = move

    def forward(self, inputs):
        self.move(self)
        return self.last(self.rnn(self.first(inputs).view(-1, 2, 4))[0][:, -1])


def recurrent(move, kind=nn.LSTM, **hooks):
    def create(self, role, inputs, outputs, columns):
        self.networks = [*getattr(self, "networks", []), Recurrent(inputs, outputs, move, kind)]
        return self.networks[-1]

    return with_hooks(create_learner_network=create, **hooks)


def copy_elsewhere(module):
    """What flatten_parameters does on a GPU."""
    for parameter in module.parameters():
        parameter.data = parameter.data.clone()


def replace_parameter(module):
    module.last.weight = nn.Parameter(module.last.weight.detach().clone())


def replace_gradient_after_backward(module):
    if not module.last.bias._post_accumulate_grad_hooks:
        module.last.bias.register_post_accumulate_grad_hook(lambda bias: setattr(bias, "grad", bias.grad.clone()))


@pytest.mark.parametrize(
    "move", [copy_elsewhere, nn.Module.zero_grad, replace_parameter, replace_gradient_after_backward]
)
def test_a_module_that_moves_its_parameters_learns_what_one_learns_that_does_not(move):
    moved, usual = (trained(recurrent(each), torch.device("cpu"), 4)[1] for each in (move, id))
    torch.testing.assert_close(moved, usual, rtol=0, atol=0, equal_nan=True)


def test_moves_are_part_of_a_graph_and_one_between_replays_is_noticed(device):  # noqa: F811
    def task(move):
        class Moving(nn.Linear):
            def forward(self, inputs):
                move(self)
                return super().forward(inputs)

        def update_curriculum(self, iteration, metrics):
            if iteration == 6:
                move(self.hidden())
                self.hidden().bias.data.add_(1)

        def create(self, role, inputs, outputs, columns):
            network = Moving(inputs, outputs)
            self.hidden = lambda: network  # where no snapshot looks
            return network

        return with_hooks(create_learner_network=create, update_curriculum=update_curriculum)

    training, moved = trained(task(copy_elsewhere), device, 8)
    assert (training.collect.is_replayed, training.update.is_replayed) == (True, True)
    usual = trained(task(id), device, 8, **{"train.cuda_graphs": False})[1]
    torch.testing.assert_close(moved, usual, rtol=0, atol=0, equal_nan=True)


def test_a_parameter_that_cannot_come_back_is_named():
    def update_curriculum(self, iteration, metrics):
        self.networks[0].last.extra = nn.Parameter(torch.zeros(1))

    with pytest.raises(vecrl.VecrlError, match=r"'last\.extra' was added"):
        trained(recurrent(id, update_curriculum=update_curriculum), torch.device("cpu"), 2)


@needs_gpu
@pytest.mark.filterwarnings("error:RNN module weights")
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
@pytest.mark.parametrize("move", [id, lambda module: module.rnn.flatten_parameters()], ids=["as it is", "flattened"])
def test_cudnns_recurrent_modules_learn_in_graphs_and_are_saved(kind, move, tmp_path):
    training, _ = trained(recurrent(move, kind), torch.device("cuda:0"), 5)
    assert (training.collect.is_replayed, training.update.is_replayed) == (True, True)
    before = {name: tensor.cpu() for name, tensor in training.learner.networks.named_parameters()}
    training.run_iteration()
    save(training, tmp_path / "whole.safetensors")
    rescue(training, tmp_path / "rescued.safetensors")
    whole, rescued = (read_checkpoint(tmp_path / f"{name}.safetensors").tensors for name in ("whole", "rescued"))
    for name, tensor in before.items():
        assert not torch.equal(whole[f"learner/networks/{name}"], tensor), name
        assert torch.equal(whole[f"learner/networks/{name}"], rescued[f"learner/networks/{name}"]), name
