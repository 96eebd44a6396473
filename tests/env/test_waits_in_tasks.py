import pytest
import torch

import vecrl
from tests.env.drifter import Drifter
from vecrl.config.built_in import built_in_tasks
from vecrl.env.task import runtime_of
from vecrl.env.waits import WaitFinder


def obstacles(task_class, **overrides):
    task = vecrl.make(task_class, 4, "cpu", overrides=overrides)
    watcher, actions = WaitFinder(task.device), torch.zeros_like(task.actions)
    runtime_of(task).faults.announces_early = False
    task.step(actions)
    for _ in range(3):
        with watcher.watching():
            task.step(actions)
    return watcher.obstacles


def with_hook(hook):
    class Task(Drifter):
        def setup(self):
            super().setup()
            self.plain = torch.zeros(4)

        post_physics_step = hook

    return Task


@pytest.mark.slow
@pytest.mark.parametrize("task", built_in_tasks())
def test_a_built_in_step_never_waits_for_the_device(task):
    smaller = {"task": {"terrain": {"boxes": 1}, "delay": 0.03}} if task == "QuadrupedRough" else {}
    noisy = {"lin_vel" if task == "Hover" else "dof_vel": {"noise": 0.1, "history": 3}}
    assert obstacles(task, observations=noisy, **smaller) == []


def test_setters_with_masks_and_constants_never_wait():
    def hook(self):
        self.ball.set_parameters(mass=self.random.uniform(1, 2, 1), friction={"sphere": 0.5}, envs=self.reset_buf)
        self.ball.set_root_state(pos=(0, 0, 1), quat=(0, 0, 1, 1), envs=self.reset_buf)
        self.ball.set_body_forces(1.0, bodies=self.ball.find_bodies(".*"))
        self.plain[self.reset_buf] = 0

    assert obstacles(with_hook(hook)) == []


@pytest.mark.parametrize(
    "hook",
    [
        lambda self: self.rew_buf.sum().item(),
        lambda self: self.rew_buf[self.reset_buf],
        lambda self: self.reset_buf.nonzero(),
        lambda self: 1 if self.reset_buf.any() else 0,
        lambda self: torch.tensor([1.0], device=self.device),
        lambda self: self.ball.set_root_state(pos=0.0, envs=torch.arange(2)),
    ],
)
def test_a_wait_is_reported_once_with_the_tasks_line(hook):
    found = obstacles(with_hook(hook))
    assert found
    assert len(set(found)) == len(found)
    assert all(f"test_waits_in_tasks.py, line {hook.__code__.co_firstlineno}:" in obstacle for obstacle in found)
