import pytest
import torch

import vecrl


def quadruped(num_envs, **settings):
    return vecrl.make("Quadruped", num_envs, "cpu", overrides={"task": settings})


def steps_until_targets_move(**settings):
    waited = []

    class Watched(vecrl.load_task("Quadruped")):
        def pre_physics_substep(self):
            waited.append((self.robot.dof_targets == self.default_pose).all(1))

    task = vecrl.make(Watched, 200, "cpu", overrides={"task": settings})
    for _ in range(5):
        task.step(torch.full((200, 12), 0.1))
    return set(torch.stack(waited).sum(0).tolist())


@pytest.mark.parametrize(("delay", "steps"), [(0, 0), (0.005, 1), (0.02, 4), (0.025, 5), (0.06, 12)])
def test_targets_arrive_after_the_delay(delay, steps):
    assert steps_until_targets_move(delay=delay, delay_spread=0) == {steps}


def test_each_episode_has_its_own_delay():
    assert steps_until_targets_move() == {0, 1, 2, 3, 4}
    assert steps_until_targets_move(delay=0.04, delay_spread=0.5) == set(range(4, 13))


def test_commands_include_standing_and_turning_on_the_spot():
    command = quadruped(2000, command_standing=0.2, command_spinning=0.3).command.value
    standing, in_place = ~command.any(1), ~command[:, :2].any(1)
    assert standing.float().mean().item() == pytest.approx(0.2, abs=0.03)
    assert (in_place & ~standing).float().mean().item() == pytest.approx(0.3, abs=0.03)


def test_pushes_come_at_their_rate_and_size():
    task = quadruped(2000, push_speed=2.0, push_interval=0.1)
    task.pre_physics_step(torch.zeros(2000, 12))
    velocity = task.robot.root_lin_vel
    assert velocity.any(1).float().mean().item() == pytest.approx(0.02 / 0.1, abs=0.03)
    assert velocity.abs().amax(0).tolist() == pytest.approx([2, 2, 0], abs=0.05)


def test_the_metrics_of_motors_and_feet():
    task = quadruped(2, effort_limit=1e-3, push_speed=0, delay=0, command_standing=0)
    task.robot.set_root_state(pos=(0, 0, 5), envs=[0])
    task.robot.set_root_state(pos=(0, 0, 0.2), lin_vel=(3, 0, 0), envs=[1])
    task.robot.set_dof_state(pos={".*thigh.*": 0.0, ".*calf.*": -2.7}, envs=[1])  # it kneels
    task.reset_buf.fill_(False)
    task.progress_buf.fill_(999)
    metrics = task.step(torch.ones(2, 12))[4]["metrics"]
    assert metrics["torque_saturation"][0] == 1
    assert metrics["undesired_contact_rate"].tolist() == [0, 1]
    assert metrics["min_air_share"][0][0] == 1
    assert not metrics["foot_slip"][1][0]
