"""The pretence refuses what CUDA refuses, allows what it allows, and ends."""

import copy

import numpy as np
import pytest
import torch
import warp as wp

import vecrl
from benchmarks.pretend_cuda import pretend_cuda
from tests import small_kernels as kernels
from tests.helpers import DRIFTER
from vecrl.learn.cpu import CpuObjective
from vecrl.learn.networks import ActorCritic
from vecrl.rays import cast
from vecrl.sim import table
from vecrl.sim.devices import default_device
from vecrl.sim.launch import Launch, as_array
from vecrl.sim.selection import constant

pytestmark = pytest.mark.pretend_cuda

TWO_DEVICES = "on the same device"
# Each takes a tensor of three ones on cuda:0, and one on the host.
MISTAKES = {
    "a sum": (lambda card, host: card + host, TWO_DEVICES),
    "a sum of views": (lambda card, host: card[1:].detach() * host[1:], TWO_DEVICES),
    "two cards": (lambda card, host: card + host.to("cuda:1")[0], TWO_DEVICES),
    "a host number changed in place": (lambda card, host: host[0].add_(card[0]), TWO_DEVICES),
    "a host number as out": (lambda card, host: torch.neg(card[0], out=host[0]), TWO_DEVICES),
    "a host number in a stack": (lambda card, host: torch.stack([card[0], host[0]]), TWO_DEVICES),
    "a host mask": (lambda card, host: card.masked_fill(host > 0, 0), TWO_DEVICES),
    "a host layer": (lambda card, host: torch.nn.Linear(3, 1)(card), TWO_DEVICES),
    "host indices to index_select": (lambda card, host: card.index_select(0, host.long()), TWO_DEVICES),
    "host values at indices": (lambda card, host: card.index_put_((card.long(),), host), TWO_DEVICES),
    "a card's indices into the host": (lambda card, host: host[card.long()], "indices should be"),
    "a card's storage in a host tensor": (lambda card, host: host.set_(card.untyped_storage()), TWO_DEVICES),
    "a host gradient": (lambda card, host: setattr(card, "grad", host), "gradient on cpu"),
    "numpy": (lambda card, host: card.numpy(), "to numpy"),
    "asarray": (lambda card, host: np.asarray(card), "to numpy"),
    "a host generator": (lambda card, host: card.normal_(generator=torch.Generator()), "'cuda' device type"),
    "a card's generator": (lambda card, host: torch.randperm(3, generator=torch.Generator("cuda")), "'cpu' device"),
    "a product of integers": (lambda card, host: card.long() @ card.long(), "not implemented"),
    "pinning a card's memory": (lambda card, host: card.pin_memory(), "can be pinned"),
    "a card that is not there": (lambda card, host: host.to("cuda:2"), "invalid device ordinal"),
}
ALLOWED = {
    "a host number": (lambda card, host: host[0] * card, "cuda:0"),
    "host indices": (lambda card, host: card[host.long()], "cuda:0"),
    "a list of indices": (lambda card, host: card[[0, 2]], "cuda:0"),
    "a copy to a card": (lambda card, host: card.copy_(host), "cuda:0"),
    "a copy to the host": (lambda card, host: host.copy_(card), "cpu"),
    "to another tensor": (lambda card, host: host.to(card), "cuda:0"),
    "to a type": (lambda card, host: card.to(torch.int32).double(), "cuda:0"),
    "to the other card": (lambda card, host: card.cuda(1), "cuda:1"),
    "to the host": (lambda card, host: card.cpu(), "cpu"),
    "a pattern": (lambda card, host: card.new_tensor([1]) + torch.ones_like(card), "cuda:0"),
    "a pattern for the host": (lambda card, host: torch.ones_like(card, device="cpu"), "cpu"),
    "a pattern from the host": (lambda card, host: host.new_ones(3, device="cuda"), "cuda:0"),
    "as_tensor": (lambda card, host: torch.as_tensor(host, device="cuda:1"), "cuda:1"),
    "as_tensor in place": (lambda card, host: torch.as_tensor(card), "cuda:0"),
    "a deep copy": (lambda card, host: copy.deepcopy(card), "cuda:0"),
    "a module": (lambda card, host: torch.nn.PReLU(init=1).to("cuda")(card).detach(), "cuda:0"),
    "a gradient": (lambda card, host: torch.autograd.grad(card.requires_grad_()[1:].sum(), card)[0][1:], "cuda:0"),
}
WAITS = {
    "item": lambda card, host: card[0].item(),
    "tolist": lambda card, host: card.tolist(),
    "cpu": lambda card, host: card.cpu(),
    "tensor": lambda card, host: torch.tensor(1.0, device="cuda"),
    "host indices": lambda card, host: card[host.long()],
    "mask": lambda card, host: card[card > 0],
    "a card's number to fill with": lambda card, host: card.masked_fill(card > 0, card[0]),
    "nonzero": lambda card, host: card.nonzero(),
    "stream": lambda card, host: torch.cuda.current_stream().synchronize(),
}


def ones():
    return torch.ones(3, device="cuda:0"), torch.ones(3)


def test_what_cuda_refuses_raises(cards):
    for name, (mistake, message) in MISTAKES.items():
        with pytest.raises((RuntimeError, TypeError), match=message):  # noqa: PT012
            mistake(*ones())
            pytest.fail(f"{name} passed")


def test_what_cuda_allows_ends_where_it_would_and_moves_nothing_else(cards):
    for name, (call, device) in ALLOWED.items():
        card, host = ones()
        result = call(card, host)
        assert [str(tensor.device) for tensor in (result, card, host)] == [device, "cuda:0", "cpu"], name
        assert set(result.tolist()) == {2 if name == "a pattern" else 1}, name


def test_inference_mode_changes_no_rule(cards):
    with torch.inference_mode():
        card, host = ones()
        assert (host.to("cuda") + card).reshape(1, 3).cpu().numpy().tolist() == [[2, 2, 2]]
        with pytest.raises(RuntimeError, match=TWO_DEVICES):
            card @ host


def test_a_wait_is_found_by_the_debug_mode_and_refused_in_a_capture(cards):
    card, host = ones()
    pinned = torch.zeros(3, pin_memory=True)
    for wait in WAITS.values():
        with cards.capturing(), pytest.raises(RuntimeError, match="when stream is capturing"):
            wait(card, host)
    with cards.capturing():
        pinned.copy_(card + host.sum().item(), non_blocking=True)
        with pytest.raises(RuntimeError, match="not pinned"):
            host.copy_(card, non_blocking=True)
    torch.cuda.set_sync_debug_mode("error")
    card[card > 0] = 2
    for wait in WAITS.values():
        with pytest.raises(RuntimeError, match="synchronizing"):
            wait(card, host)


def test_a_launch_reaches_only_its_own_devices_memory(cards):
    card, host = (tensor.int() for tensor in ones())
    Launch(kernels.find_keys, 3, card, card, card.clone())()
    over_the_host = wp.array(ptr=host.data_ptr(), dtype=int, shape=3, device="cuda:0")
    for first, stray, found in [
        (card, host, "cpu"),
        (host, card, "cuda:0"),
        (card, card.to("cuda:1"), "cuda:1"),
        (card, over_the_host, "cpu"),
        (card, wp.zeros(3, int, "cpu"), "cpu"),
        (host, wp.zeros(3, int, "cuda:0"), "cuda:0"),
    ]:
        with pytest.raises(RuntimeError, match=f"'keys' of find_keys is memory of {found}"):
            Launch(kernels.find_keys, 3, first, first, stray)


def test_a_host_array_is_found_inside_a_struct(cards):
    targets, rows = cast.Targets(), torch.zeros(4, 1, device="cuda")
    targets.grid.tops = as_array(torch.zeros(1))
    with pytest.raises(RuntimeError, match="'tops' in 'grid' in 'targets' of place is memory of cpu"):
        Launch(cast.place, 1, targets, rows, rows)


@pytest.mark.parametrize(("device", "other"), [("cuda:0", "cpu"), ("cpu", "cuda:0")])
def test_the_engine_takes_only_addresses_on_its_device(cards, monkeypatch, device, other):
    scene = vecrl.Scene()
    scene.add_ground()
    scene.add_actor("ball", vecrl.sphere(0.1, 1.0))
    sim = vecrl.Sim(scene, 2, device)
    assert sim.ground_height([[1.0, 2.0]]).tolist() == [0]
    with pytest.raises(RuntimeError, match=f"'points' of find_heights is memory of {other}"):
        sim.core.table.ground_height(torch.zeros(1, 2, device=other))
    stray, engine = torch.zeros(1, device=other), table.Engine
    monkeypatch.setattr(table, "Engine", lambda model, _, *rest, **more: engine(model, stray.data_ptr(), *rest, **more))
    with pytest.raises(RuntimeError, match=f"table is memory of {other}"):
        vecrl.Sim(scene, 2, device)


def test_the_cpus_learner_takes_no_address_on_a_card(cards):
    settings = vecrl.make(DRIFTER, 1, "cpu").settings.train
    with pytest.raises(RuntimeError, match="the CPU's learner is memory of cuda:0"):
        CpuObjective(ActorCritic(3, 3, 1, settings, 0).cuda(), settings, 8)


def test_a_card_tells_its_size_and_what_is_in_use(cards):
    properties, (free, total) = torch.cuda.get_device_properties("cuda:1"), torch.cuda.mem_get_info("cuda:1")
    assert (properties.major, properties.minor) == torch.cuda.get_device_capability()
    assert free == total == properties.total_memory
    held = torch.zeros(1000, device="cuda:1")
    assert (torch.cuda.mem_get_info(1)[0], torch.cuda.memory_allocated(0)) == (free - held.nbytes, 0)
    del held
    assert torch.cuda.mem_get_info(1)[0] == free


def test_the_pretence_leaves_no_trace_even_after_a_failure():
    def state():
        return default_device(), torch.Generator, torch.cuda.Stream, wp.launch, dict(vars(table.Engine))

    before, first, kept = state(), torch.device("cuda:0"), []

    def fail():
        with pretend_cuda():
            kept.append(constant((1.0,), torch.float32, first))
            vecrl.make(DRIFTER, 2).step(torch.zeros(2, 3))

    with pytest.raises(vecrl.VecrlError, match="the simulator is on cuda:0"):
        fail()
    assert (state(), kept[0].device.type) == (before, "cpu")
    if default_device()[0] != first:
        with pytest.raises((AssertionError, RuntimeError), match=r"CUDA|NVIDIA"):
            constant((1.0,), torch.float32, first)
    with pretend_cuda():
        assert constant((1.0,), torch.float32, first).is_cuda
