import pytest
import torch

import vecrl


@pytest.fixture
def task():
    return vecrl.make("Cartpole", 1000, "cpu")


def test_it_starts_within_the_stated_ranges(task):
    extremes = task.reset()["actor"].abs().amax(0)
    assert extremes.tolist() == pytest.approx([0.1, 0.1, 0.25, 0.25], rel=0.02)
    assert (task.dt, task.settings.env.episode_length) == (pytest.approx(1 / 60), 500)


def test_a_full_action_gives_the_textbook_acceleration(task):
    task.cartpole.set_dof_state(pos=0, vel=0)
    task.step(torch.ones(1000, 1))
    arm, about_hinge = 0.47, 1 / 12 + 0.47**2
    cart = 400 / (2 - arm**2 / about_hinge)
    assert task.cartpole.dof_vel[0].tolist() == pytest.approx([cart / 60, -cart * arm / about_hinge / 60], rel=0.01)


def test_the_reward_is_isaac_gyms(task):
    task.cartpole.set_dof_state(pos=task.random.uniform([-3.5, -2], [3.5, 2]), vel=task.random.normal(shape=2))
    _, reward, terminated, _, info = task.step(torch.zeros(1000, 1))
    position, angle, cart_speed, pole_speed = info["final_observations"]["actor"].T
    failed = (position.abs() > 3) | (angle.abs() > torch.pi / 2)
    assert 0 < failed.sum() < 1000
    assert torch.equal(terminated, failed)
    earned = 1 - angle**2 - 0.01 * cart_speed.abs() - 0.005 * pole_speed.abs()
    torch.testing.assert_close(reward, torch.where(failed, -2, earned))
