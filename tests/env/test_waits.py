import threading
import warnings

import numpy as np
import pytest
import torch

from tests.helpers import needs_gpu
from vecrl.env.waits import WaitFinder
from vecrl.training.graphs import CudaRecorder

WAITING = """
x[:, ids] = 0.
x[ids] = 1
x[0, 1] = 0.
x[0][1] = 0.
x[mask, ids[:1]] = 0.
x[mask] = number
x[mask]
x[:, (0, 2)]
x[:, [0, 2]]
x[:, range(2)]
x[:, np.array([0, 2])]
x[:, torch.arange(2)]
x[index]
x[:index]
x[:, index] = x[:, 0]
x.masked_fill(mask[:, None], number)
x.index_fill_(1, ids, number)
x.index_put_((ids,), torch.tensor(1.))
torch.linalg.solve(square, x.T)
torch.linalg.inv(square)
torch.linalg.cholesky(square)
torch.linalg.svd(square)
torch.linalg.eigh(square)
torch.linalg.pinv(square)
torch.rand(3).to(device)
x * torch.rand(())
torch.ones(3).to(device)
(torch.ones(3) * 2).to(x)
torch.ones(3).type_as(x)
torch.ones(3).to(device, non_blocking=True)
torch.from_numpy(np.ones(3)).to(device)
torch.Tensor([1, 2]).to(device=device)
torch.tensor(1., device=device)
torch.as_tensor(np.ones(3), device=device)
torch.tensor([number, number])
x.new_tensor([1, 2])
x.copy_(torch.ones(3))
torch.empty(4, 3).copy_(x)
x.to("cpu")
x.to(device="cpu", non_blocking=True)
x.cpu()
x.tolist()
f"{number}"
max(number, 0)
torch.full((3,), number, device=device)
torch.arange(index, device=device)
torch.normal(x, x.abs())
torch.distributions.Uniform(x, x + 1, validate_args=True)
torch.nn.functional.one_hot(ids)
torch.repeat_interleave(ids)
x.repeat_interleave(ids[:1] + 1, dim=0)
ids.bincount()
torch.histc(x)
torch.where(mask)
""".strip().splitlines()

HARMLESS = """
x[:, 1] = 0.
x[0] = 0.
x[0, 1:2] = 0.
x[0, 1] = number
x[0, 1] += 1
x[0, 1].fill_(0.)
x[mask] = 0.
x[mask, 1] = 0.
x[:, ids] = number
x[:, ids] = x[:, :2] + 1
x[:, ids] *= 2
x[ids[:1]]
x[np.int64(1)]
x[(0, 2)]
x.masked_fill(mask[:, None], 1.)
x.index_fill_(1, ids, 0.)
x.fill_(number)
x.clamp(max=number)
torch.where(mask[:, None], x, 0.)
torch.where(mask, 1., number)
torch.linalg.cross(x, x)
torch.linalg.norm(x, dim=1)
torch.rand(3, device=device)
torch.rand_like(x).to(device)
torch.normal(x, 1.)
torch.full((3,), 2., device=device).to(x)
torch.zeros_like(torch.ones(3), device=device) + x
torch.as_tensor(x, device=device)
x.to(torch.int64)
x.to(x.device)
x * torch.tensor(2.)
x * torch.ones(3).sum().item()
x.new_zeros(3)
torch.nn.functional.one_hot(ids, 3)
x.repeat_interleave(2, dim=0)
torch.repeat_interleave(ids, output_size=2)
torch.vmap(torch.dot)(x, x)
x.sort(1)
x.topk(2)
torch.linalg.solve_ex(square, x.T)
""".strip().splitlines()


def work_of(statement, device):
    device = torch.device(device)
    x, ids = torch.rand(4, 3, device=device), torch.tensor([0, 2], device=device)
    names = {"torch": torch, "np": np, "device": device, "x": x, "ids": ids, "mask": torch.arange(4).to(device) < 1}
    names |= {"number": x.sum(), "index": ids.sum(), "square": torch.eye(3, device=device)}
    code = compile(statement, "hook.py", "exec")
    return lambda: exec(code, names)


def obstacles(work, device="cpu"):
    work()
    finder = WaitFinder(torch.device(device))
    with finder.watching():
        work()
    return finder.obstacles


@pytest.mark.parametrize("statement", WAITING)
def test_a_cpu_names_the_line_at_which_a_gpu_would_wait(statement):
    (obstacle,) = obstacles(work_of(statement, "cpu"))
    assert obstacle.startswith("hook.py, line 1: ")


@pytest.mark.parametrize("statement", HARMLESS)
def test_what_only_looks_like_a_wait_passes(statement):
    assert obstacles(work_of(statement, "cpu")) == []


def test_only_the_line_that_copies_is_blamed():
    found = obstacles(work_of("a = torch.ones(3)\nb = a.to(device)\nx += b\nx.to('cpu')\nx += b", "cpu"))
    assert [obstacle.partition(":")[0] for obstacle in found] == ["hook.py, line 2", "hook.py, line 4"]


def test_a_gpus_warnings_become_obstacles_and_all_settings_come_back(monkeypatch):
    modes, synchronize = [2], lambda device=None: None
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_sync_debug_mode", lambda: modes[-1])
    monkeypatch.setattr(torch.cuda, "set_sync_debug_mode", modes.append)
    monkeypatch.setattr(torch.cuda, "synchronize", synchronize)
    wait = lambda: warnings.warn("called a synchronizing CUDA operation (Triggered internally)", stacklevel=1)

    def work():
        (elsewhere := threading.Thread(target=torch.cuda.synchronize)).start()
        elsewhere.join()
        wait()
        torch.cuda.synchronize()
        warnings.warn("the task's own", stacklevel=1)
        raise KeyError

    finder = WaitFinder(torch.device("cuda:0"))
    with pytest.warns(UserWarning, match="task's own") as shown, pytest.raises(KeyError), finder.watching():
        work()
    lines = wait.__code__.co_firstlineno, work.__code__.co_firstlineno + 4
    assert [obstacle.partition(": ")[0] for obstacle in finder.obstacles] == [f"{__file__}, line {n}" for n in lines]
    assert (len(shown), modes, torch.cuda.synchronize) == (1, [2, "warn", 2], synchronize)


@needs_gpu
def test_a_cpus_verdicts_are_those_of_a_gpu_and_what_passes_can_be_captured():
    device, mismatches = torch.device("cuda:0"), []
    for statement in [*WAITING, *HARMLESS]:
        foreseen, work, recorder = (
            obstacles(work_of(statement, "cpu")),
            work_of(statement, device),
            CudaRecorder(device),
        )
        with recorder.rehearsing():
            found = obstacles(work, device)
        if bool(found) != bool(foreseen) or not all(each.startswith("hook.py, line 1: ") for each in found):
            mismatches.append(f"{statement}: a CPU finds {foreseen}, and the GPU {found}")
        elif not found:
            try:
                recorder.record(work, torch.Generator(device))[0]()
                recorder.wait()
            except RuntimeError as error:
                mismatches.append(f"{statement}: the capture failed: {str(error)[:200]}")
    assert not mismatches, "\n".join(mismatches)
    assert torch.cuda.get_sync_debug_mode() == 0
