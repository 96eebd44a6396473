"""A task gives the same results compiled as plain, whatever its Python does."""

import functools
import itertools
import logging
import random
import sys
import time
import types

import numpy as np
import pytest
import torch
from torch.nn import functional

import vecrl
from tests.env.drifter import Drifter
from tests.helpers import log_of, only_run, write_task
from vecrl.compiled import kernels, step
from vecrl.compiled.trace import Kind
from vecrl.config.built_in import built_in_tasks
from vecrl.env.stepping import StepRunner
from vecrl.env.task import runtime_of
from vecrl.runs.checkpoint import read_checkpoint

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script. is deprecated")

SCALE, COUNT, SEEN = 1.0, 0, []
NOT_COMPILED = "step is not compiled"


def pair(task, num_envs=5, **overrides):
    return [vecrl.make(task, num_envs, "cpu", overrides=overrides | {"env.compile": on}) for on in (True, False)]


def program_of(task):
    return runtime_of(task)._runner.compiled.program


def outcomes(task, steps, between=lambda task, number: None):
    generator, found = torch.Generator().manual_seed(0), []
    for number in range(steps):
        between(task, number)
        found.append(task.step(torch.randn(task.actions.shape, generator=generator)))
    return found, task.state_dict()


class Scripted(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.calls, self.gain, self.counts = 0, 1.0, True

    def forward(self, x):
        self.calls += int(self.counts)
        return x * (self.gain + self.calls)


@torch.jit.script
def listed(x: torch.Tensor) -> float:
    numbers: list[float] = x[0].tolist()
    return numbers[0]


@torch.jit.script
def lifted(x: torch.Tensor) -> torch.Tensor:
    return x + torch.tensor([0.0, 0.0, 1.0], device=x.device)


def pushed_by(factor):
    class Task(Drifter):
        calls = 0

        def setup(self):
            super().setup()
            self.count, self.seen, self.plain, self.array = 0, [], torch.zeros(5, 1), np.ones(3)
            self.numpys, self.counter, self.alias = np.random.default_rng(0), itertools.count(), self.plain.numpy()
            self.columns, self.deep = torch.tensor([0, 1, 2]), {"gains": [1.0]}
            self.torchs, self.helper = torch.Generator(), types.ModuleType("my_helper")
            self.helper.GAIN, self.script = 1.0, torch.jit.script(Scripted())
            torch.manual_seed(0)
            self.norm, self.lstm = torch.nn.BatchNorm1d(3), torch.nn.LSTM(3, 3)

        def pre_physics_step(self, actions):
            super().pre_physics_step(actions * factor(self))

    return Task


@pytest.mark.slow
@pytest.mark.parametrize("name", built_in_tasks())
def test_a_built_in_task_agrees_with_its_plain_step_for_150_steps(name):
    smaller = {"task.terrain": {"boxes": 1, "stairs_up": 1}, "task.delay": 0.03} if name == "QuadrupedRough" else {}
    tasks = pair(name, 80, **smaller, **{"env.episode_length": 60})
    torch.testing.assert_close(*(outcomes(task, 150) for task in tasks), rtol=1e-5, atol=1e-5)
    program = program_of(tasks[0])
    assert Kind.TORCH not in [program.trace.calls[at].kind for is_kernel, at, _ in program.plan.order if not is_kernel]


def counted(self):
    self.count += 1
    return self.count


def counted_globally(self):
    global COUNT
    COUNT += 1
    return COUNT


def counted_in_the_class(self):
    type(self).calls += 1
    return self.calls


def new_closure(count=0):
    def counted(self):
        nonlocal count
        count = count * (self.progress_buf is counted.owner) + 1
        counted.owner = self.progress_buf
        return count

    counted.owner = None
    return counted


def rebound(self):
    self.plain = self.plain + 1
    return self.plain


def grown(self):
    self.array *= 1.5
    return float(self.array[0])


def through_numpy(self):
    self.plain += 1
    return float(self.alias[0, 0])


@pytest.mark.parametrize(
    ("factor", "reason"),
    [
        (counted, "self.count is a Python value that changes"),
        (counted_globally, "the global COUNT is a Python value"),
        (counted_in_the_class, "Task.calls is a Python value"),
        (new_closure(), "count, in the closure of"),
        (lambda self: self.seen.append(1) or len(self.seen), "self.seen is a Python value"),
        (lambda self: SEEN.append(1) or len(SEEN), "the global SEEN is a Python value"),
        (rebound, "self.plain is bound to a new tensor"),
        (grown, "self.array is a Python value"),
        (through_numpy, "self.alias is a NumPy view of a tensor"),
        (lambda self: next(self.counter), "self.counter is an iterator"),
        (lambda self: self.numpys.random(), "self.numpys is a Python value"),
        (lambda self: np.random.rand(), "it draws from NumPy's generator"),
        (lambda self: random.random(), "it calls random.random"),
        (lambda self: time.time() * 0 + 1, "it calls time.time"),
        (lambda self: print("step") or 1, "it calls print"),
        (lambda self: logging.getLogger("mine").debug("step") or 1, "it calls logging.getLogger"),
        (lambda self: self.torchs.manual_seed(1) and 1, "manual_seed"),
        (lambda self: self.script(self.actions), "self.script.calls is a Python value"),
        (lambda self: listed(self.actions), "the global listed is a script that prints, or calls tolist"),
        (lambda self: self.actions[:, self.columns[0]][:, None], "give it the shape (1,)"),
        (lambda self: torch.complex(self.actions, self.actions).conj().exp().imag, "conjugated"),
        (lambda self: self.progress_buf.sum().item(), "item reads a tensor into Python"),
        (lambda self: self.progress_buf.tolist()[0], "tolist reads a tensor into Python"),
        (lambda self: 2 if self.reset_buf.any() else 1, "__bool__ reads a tensor into Python"),
        (lambda self: torch.tensor([self.rew_buf[0]]), "a list of tensors is read into Python"),
        (lambda self: len(self.reset_buf.nonzero()) + 1, "the shape that nonzero gives depends on the data"),
        (lambda self: self.rew_buf[self.reset_buf].sum() + 1, "the shape that a mask selects depends on the data"),
    ],
)
def test_a_step_that_leans_on_python_stays_plain_and_is_told_why(factor, reason, caplog, capsys):
    results = []
    for task in pair(pushed_by(factor)):
        globals()["COUNT"], type(task).calls = 0, 0
        SEEN.clear()
        with runtime_of(task).generators.active():
            results.append((outcomes(task, 12), capsys.readouterr().out.count("step")))
    torch.testing.assert_close(*results, rtol=0, atol=0)
    (message,) = (record.message for record in caplog.records if NOT_COMPILED in record.message)
    assert reason in message
    assert "\n" not in message


def test_a_debugger_sees_every_step(caplog, monkeypatch):
    monkeypatch.setattr(sys, "gettrace", lambda: print)
    outcomes(pair(Drifter)[0], 1)
    assert "a debugger is attached" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("factor", "change"),
    [
        (lambda self: 1.0, lambda task, value: setattr(task.cfg, "force", value)),
        (lambda self: SCALE, lambda task, value: globals().update(SCALE=value)),
        (lambda self: self.deep["gains"][0], lambda task, value: task.deep["gains"].__setitem__(0, value)),
        (lambda self: float(self.array[1]), lambda task, value: task.array.fill(value)),
        (lambda self: getattr(self, "extra", 1.0), lambda task, value: setattr(task, "extra", value)),
        (lambda self: self.reward_weights["height"], lambda task, value: task.reward_weights.update(height=value)),
        (lambda self: self.helper.GAIN, lambda task, value: setattr(task.helper, "GAIN", value)),
        (
            lambda self: self.script(self.actions),
            lambda task, value: (setattr(task.script, "counts", False), setattr(task.script, "gain", value)),
        ),
        (lambda self: self.plain, lambda task, value: setattr(task, "plain", torch.full((5, 1), value))),
        (lambda self: self.actions[:, self.columns], lambda task, value: task.columns.fill_(int(value) % 3)),
        (lambda self: 2.0 if self.count > 3 else self.actions, lambda task, value: setattr(task, "count", value)),
    ],
)
def test_what_changes_between_steps_acts(factor, change, caplog):
    def between(task, number):
        if number % 3 == 0:
            change(task, number + 0.5)

    tasks = pair(pushed_by(factor))
    torch.testing.assert_close(*(outcomes(task, 10, between) for task in tasks))
    assert program_of(tasks[0])
    assert NOT_COMPILED not in caplog.text


@pytest.mark.slow
def test_a_new_value_needs_no_new_plan_and_one_that_no_hook_reads_no_new_trace():
    task = pair(Drifter)[0]
    outcomes(task, 1)
    first = program_of(task)
    task.logged, task.reward_weights["effort"] = 1, -1.0
    outcomes(task, 1)
    second = program_of(task)
    outcomes(task, 2, lambda task, number: (setattr(task, "logged", number), task.reward_weights.update(effort=number)))
    assert program_of(task) is second
    task.cfg.force = 0.25
    outcomes(task, 1)
    assert program_of(task) is not second
    assert program_of(task).plan is first.plan


@functools.cache
def cached(task, is_literal):
    return torch.tensor([1.0, 2.0, 3.0]) if is_literal else torch.arange(3) + 1.0


def profiled(self):
    with torch.profiler.record_function("mine"):
        return self.actions + 1


def viewed(self):
    self.first = self.actions[:, :1]
    return self.first


def made_late(self):
    with torch.inference_mode():
        self.total = self.total if hasattr(self, "total") else torch.zeros(5, 3)
        self.total += self.actions
    return self.total


@pytest.mark.slow
@pytest.mark.parametrize(
    "factor",
    [
        lambda self: self.actions * cached(self, True) * cached(self, False),
        lambda self: torch.rand_like(self.actions) + functional.interpolate(self.actions[None], size=5)[0, :, :3],
        lambda self: torch.where(self.progress_buf[:, None] > 1, lifted(self.actions), 0),
        lambda self: self.norm(self.actions) + self.norm.running_mean + self.lstm(self.actions[None])[0][0],
        profiled,
        viewed,
        made_late,
    ],
)
def test_what_ported_tasks_do_is_no_obstacle_and_passes_an_audit(factor, monkeypatch):
    monkeypatch.setattr(step, "FIRST_AUDIT", 4)
    tasks, results = pair(pushed_by(factor)), []
    for task in tasks:
        with runtime_of(task).generators.active():
            results.append(outcomes(task, 6))
    torch.testing.assert_close(*results)
    assert program_of(tasks[0])


@pytest.mark.slow
def test_filling_a_cache_takes_no_plain_step_and_inference_mode_changes_nothing():
    task, twin = pair(pushed_by(lambda self: cached(self, False)))
    with torch.inference_mode():
        torch.testing.assert_close(outcomes(task, 1), outcomes(twin, 1))
    assert program_of(task)
    torch.testing.assert_close(outcomes(task, 2), outcomes(twin, 2))


@pytest.mark.slow
def test_a_task_that_overrides_step_may_repeat_it_and_draw_around_it():
    class Task(Drifter):
        def step(self, actions):
            first = super().step(actions + self.random.normal(shape=3))[0]["actor"]
            observations, reward, *rest = super().step(actions)
            return {"actor": observations["actor"].view(-1) - first.view(-1)}, reward + self.random.uniform(), *rest

    runners = [StepRunner(runtime_of(task), task, task.step) for task in pair(Task)]
    for _ in range(4):
        torch.testing.assert_close(*(runner(torch.ones(5, 3)) for runner in runners))
    assert runners[0].compiled.program


@pytest.mark.slow
def test_a_change_that_cannot_be_seen_is_found_by_the_audit(monkeypatch, caplog):
    monkeypatch.setattr(step, "FIRST_AUDIT", 4)
    tasks = pair(pushed_by(lambda self: np.hidden))
    monkeypatch.setattr(np, "hidden", 1.0, raising=False)
    torch.testing.assert_close(*(outcomes(task, 5) for task in tasks))
    assert NOT_COMPILED not in caplog.text
    np.hidden = 2.0
    outcomes(tasks[0], 30)
    assert "something that vecrl cannot see change" in caplog.text


@pytest.mark.slow
def test_a_kernel_that_disagrees_is_never_used(monkeypatch, caplog):
    real = kernels.kernel_for
    monkeypatch.setattr(
        "vecrl.compiled.program.kernel_for", lambda text, width: real(text.replace("mul(", "add("), width)
    )
    torch.testing.assert_close(*(outcomes(task, 3) for task in pair(Drifter)), rtol=0, atol=0)
    assert "other results than the plain one" in caplog.text


@pytest.mark.slow
def test_a_listener_sees_each_step_once_before_its_reset():
    seen = [[], []]
    for task, steps in zip(pair(Drifter), seen, strict=True):
        note = lambda info, task=task, steps=steps: steps.append((task.progress_buf.clone(), info["faults"].clone()))
        outcomes(task, 12, lambda task, number, note=note: number == 2 and runtime_of(task).listeners.append(note))
    assert [int(progress[0]) for progress, _ in seen[0]] == [3, 4, 5, 6, 7, 8, 9, 10, 1, 2]
    torch.testing.assert_close(*seen)


@pytest.mark.slow
def test_a_setter_refuses_a_bad_value_in_a_compiled_step():
    class Task(Drifter):
        def post_physics_step(self):
            self.ball.set_parameters(mass=(2.5 - self.progress_buf)[:, None])

    task = pair(Task)[0]
    outcomes(task, 2)
    with pytest.raises(vecrl.VecrlError, match=r"test_tasks.py, line \d+: ball.set_parameters: mass must be finite"):
        outcomes(task, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "mode"),
    [
        (["env.compile=null"], "compiled"),
        (["env.compile=false"], "python"),
        (["env.compile=true", "--debug"], "python"),
    ],
)
def test_training_compiles_unless_told_not_to_and_the_run_says_which(cli, flags, mode):
    cli("train", "--task", write_task("pass"), "--max_iterations", 2, *flags)
    assert len(log_of(only_run())) == 2
    assert read_checkpoint(max(only_run().glob("checkpoints/*"))).header.stepping.mode == mode
