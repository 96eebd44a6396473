import math

import pytest
import torch

import vecrl
from tests.helpers import inertial, joint, link, same_bits, simulate, write_urdf


def wheel(folder, num_envs, limit='effort="5" velocity="1"'):
    hinge = joint("base", "wheel", "continuous", f'<axis xyz="0 0 1"/><limit {limit}/>')
    urdf = write_urdf(folder, link("base", inertial()), link("wheel", inertial(diagonal=(1, 1, 1))), hinge)
    return simulate(urdf, num_envs, ground=None, fixed_base=True)


def torques(sim, robot, speeds, force):
    robot.set_dof_state(vel=torch.tensor(speeds))
    robot.set_dof_forces(force)
    sim.step()
    return robot.dof_force[:, 0].tolist()


def test_at_the_files_speed_limit_a_drive_only_brakes(tmp_path):
    sim, robot = wheel(tmp_path, 5)
    speeds = [0.0, 0.99, 1.0, 3.0, -3.0]
    assert torques(sim, robot, speeds, 100.0) == [5, 5, 0, 0, 5]
    assert torques(sim, robot, speeds, -100.0) == [-5, -5, -5, -5, 0]


def test_a_far_target_is_approached_at_the_speed_limit(tmp_path):
    sim, robot = wheel(tmp_path, 1)
    robot.set_drive(stiffness=100.0, damping=1.0)
    robot.set_dof_targets(50.0)
    sim.step(400)
    assert 1 <= robot.dof_vel.item() <= 1 + 5 * sim.dt


def test_torque_falls_linearly_from_the_corner_speed(tmp_path):
    sim, robot = wheel(tmp_path, 5)
    robot.set_drive(speed_limit=10.0, corner_speed=2.0)
    assert torques(sim, robot, [1.0, 2.0, 4.0, 8.0, -8.0], 100.0) == pytest.approx([5, 5, 3.75, 1.25, 5])


@pytest.mark.parametrize("corner", [0.0, 2.0, math.inf])
def test_no_limit_is_none_at_any_corner_speed(tmp_path, corner):
    sim, robot = wheel(tmp_path, 2, limit="")
    robot.set_drive(corner_speed=corner)
    assert torques(sim, robot, [0.0, 500.0], 100.0) == [100, 100]


def test_strength_scales_the_torque_but_never_past_the_limit(tmp_path):
    sim, robot = wheel(tmp_path, 2)
    robot.set_drive(strength=torch.tensor([0.8, 1.2]))
    assert torques(sim, robot, [0.0, 0.0], 2.0) == pytest.approx([1.6, 2.4])
    assert torques(sim, robot, [0.0, 0.0], 100.0) == pytest.approx([4, 5])
    with pytest.raises(vecrl.VecrlError, match="strength must be finite, and above zero"):
        robot.set_drive(strength=0.0)


def test_delayed_targets_give_the_same_bits_as_setting_them_later(tmp_path):
    (sim, robot), (late_sim, late) = wheel(tmp_path, 4, ""), wheel(tmp_path, 4, "")
    for actor in (robot, late):
        actor.set_drive(stiffness=10.0)
    robot.set_dof_targets(1.0, delay=torch.tensor([0, 0.005, 0.016, 0.05]))
    sim.step(4)
    assert robot.dof_targets[:, 0].tolist() == [1, 1, 1, 0]
    sim.step(8)
    for step in range(12):
        late.set_dof_targets(1.0, envs=torch.tensor([0, 1, 3, 10]) == step)
        late_sim.step()
    assert same_bits(robot.dof_pos, late.dof_pos)
    assert len(set(robot.dof_pos[:, 0].tolist())) == 4


def test_a_later_call_or_a_reset_drops_waiting_targets(tmp_path):
    sim, robot = wheel(tmp_path, 3)
    robot.set_dof_targets(1.0, delay=0.01, envs=[0, 1, 2])
    robot.set_dof_targets(2.0, envs=[1])
    sim.reset([2])
    sim.step(4)
    assert robot.dof_targets[:, 0].tolist() == [1, 2, 0]
    for delay in (-1.0, math.nan, {".*": 0.1}, torch.zeros(2)):
        with pytest.raises(vecrl.VecrlError, match="delay"):
            robot.set_dof_targets(5.0, delay=delay)
    assert robot.dof_targets[:, 0].tolist() == [1, 2, 0]
