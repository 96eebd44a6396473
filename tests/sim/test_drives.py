import math

import pytest
import torch

import vecrl
from tests.helpers import inertial, joint, link, same_bits, simulate, write_mjcf, write_urdf


def wheel(folder, num_envs, limit='effort="5" velocity="1"', inertia=1.0):
    hinge = joint("base", "wheel", "continuous", f'<axis xyz="0 0 1"/><limit {limit}/>')
    urdf = write_urdf(folder, link("base", inertial()), link("wheel", inertial(diagonal=[inertia] * 3)), hinge)
    return simulate(urdf, num_envs, ground=None, fixed_base=True)


def torques(sim, robot, speeds, force):
    robot.set_dof_state(vel=torch.tensor(speeds))
    robot.set_dof_forces(force)
    sim.step()
    return robot.dof_force[:, 0].tolist()


def test_at_the_files_speed_limit_a_drive_only_brakes(tmp_path):
    sim, robot = wheel(tmp_path, 5)
    speeds = [0.0, 0.96, 1.0, 3.0, -3.0]
    assert torques(sim, robot, speeds, 100.0) == pytest.approx([5, 5, 0, 0, 5], abs=1e-3)
    assert torques(sim, robot, speeds, -100.0) == [-5, -5, -5, -5, 0]


def test_a_far_target_is_approached_at_the_speed_limit(tmp_path):
    sim, robot = wheel(tmp_path, 1)
    robot.set_drive(stiffness=100.0, damping=1.0)
    robot.set_dof_targets(50.0)
    sim.step(400)
    assert robot.dof_vel.item() == pytest.approx(1, abs=2e-3)


@pytest.mark.parametrize("effort", [5.0, 500.0, math.inf])
@pytest.mark.parametrize("corner", [0.5, math.inf])
@pytest.mark.parametrize("inertia", [1e-5, 0.01])
def test_no_drive_takes_a_light_joint_past_its_speed_limit(tmp_path, inertia, corner, effort):
    sim, robot = wheel(tmp_path, 4, inertia=inertia)
    robot.set_drive(torch.tensor([100.0, 1e4, 100.0, 0.0]), torch.tensor([1.0, 0, 0, 0]), effort, corner_speed=corner)
    robot.set_dof_targets(torch.tensor([50.0, 50, -50, 0]))
    robot.set_dof_forces(-20.0, envs=[3])
    for _ in range(50):
        sim.step()
        assert robot.dof_vel[:, 0].tolist() == pytest.approx([1, 1, -1, -1], abs=0.02)


def test_a_light_joint_holds_its_speed_limit_against_a_load_and_yields_to_a_greater_one(tmp_path):
    sim, robot = wheel(tmp_path, 3, inertia=0.01)
    robot.set_dof_forces(5.0)
    robot.set_body_forces(torques=[[0, 0, -4], [0, 0, -6], [0, 0, 1]], bodies="wheel")
    sim.step(20)
    sim.step()
    assert robot.dof_force[:, 0].tolist() == pytest.approx([4, 5, 0], abs=0.01)
    assert robot.dof_vel[0, 0] == pytest.approx(1, abs=0.01)


def arm(folder, num_envs, dt=0.005, limit=""):
    """It lies along x at the start, and about its first joint it has almost no inertia once it points up."""
    rod = inertial(0.2, (1e-6, 1e-3, 1e-3), '<origin xyz="0.15 0 0"/>')
    links = link("base"), link("hub", inertial(0.01, [1e-6] * 3)), *(link(name, rod) for name in "abc")
    ends = ("base", "hub", "0 0 1", 0), ("hub", "a", "0 1 0", 0), ("a", "b", "0 1 0", 0.3), ("b", "c", "0 1 0", 0.3)
    joints = [
        joint(parent, child, "continuous", f'<origin xyz="{x} 0 0"/><axis xyz="{axis}"/>{limit}')
        for parent, child, axis, x in ends
    ]
    return simulate(write_urdf(folder, *links, *joints), num_envs, ground=None, dt=dt, fixed_base=True, gravity=False)


def test_every_joint_of_an_arm_keeps_to_its_speed_limit(tmp_path):
    sim, robot = arm(tmp_path, 16, limit='<limit effort="50" velocity="2"/>')
    robot.set_drive(1000.0, 10.0)
    robot.set_dof_targets(2 * torch.randn(16, 4, generator=torch.Generator().manual_seed(0)))
    fastest = 0.0
    for _ in range(200):
        sim.step()
        fastest = max(fastest, float((robot.dof_vel * robot.dof_force.sign()).max()))
    assert 1.9 < fastest < 2.1


@pytest.mark.parametrize("dt", [0.001, 0.005, 0.02])
@pytest.mark.parametrize("pitch", [0.0, -math.pi / 2])
def test_an_arm_is_stable_for_any_gains_in_any_pose(tmp_path, pitch, dt):
    gains = torch.cartesian_prod(torch.tensor([0, *(10.0**k for k in range(-1, 9))]), torch.tensor([0, 0.01, 1, 1e4]))
    sim, robot = arm(tmp_path, len(gains), dt)
    robot.set_drive(gains[:, :1], gains[:, 1:])
    pose = torch.tensor([0, pitch, 0, 0])
    robot.set_dof_state(pose + 0.001)
    robot.set_dof_targets(pose)
    sim.step(1000)
    assert (robot.dof_pos - pose).abs().max() < 0.02


def test_a_stiff_finger_comes_to_rest_at_its_target(tmp_path):
    slide = joint("hand", "finger", "prismatic", '<axis xyz="0 1 0"/><limit lower="0" upper="0.04" effort="200"/>')
    urdf = write_urdf(tmp_path, link("hand"), link("finger", inertial(0.1)), slide)
    sim, robot = simulate(urdf, ground=None, dt=1 / 120, fixed_base=True)
    robot.set_drive(1e6, 100.0)
    robot.set_dof_targets(0.02)
    sim.step(20)
    assert robot.dof_pos.item() == pytest.approx(0.02, abs=1e-6)
    assert robot.dof_vel.item() == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("option", ['integrator="Euler"', 'integrator="implicitfast"'])
@pytest.mark.parametrize(
    ("spring", "servo"),
    [("", 'kp="1000"'), ("", 'kp="1000" kv="50" forcerange="-1 1"'), ('stiffness="1000" springref="0.1"', 'kp="1"')],
)
def test_an_mjcf_rotor_that_mujoco_cannot_step_settles(tmp_path, spring, servo, option):
    bodies = f'<body name="rotor"><joint name="spin" {spring}/><geom size="0.02"/></body>'
    rest = f'<compiler angle="radian"/><option timestep="0.005" {option}/>'
    rest += f'<actuator><position joint="spin" {servo}/></actuator>'
    sim = vecrl.Sim(vecrl.Scene.from_mjcf(write_mjcf(tmp_path, bodies, rest)), 1, "cpu")
    sim.actor("rotor").set_controls(0.1)
    sim.step(200)
    assert sim.actor("rotor").dof_pos.item() == pytest.approx(0.1, abs=1e-4)


def test_a_spring_that_the_step_resolves_loses_no_energy(tmp_path):
    sim, robot = wheel(tmp_path, 1, "", inertia=0.01)
    robot.set_drive(stiffness=100.0)
    robot.set_dof_state(pos=1.0)
    sim.step(2000)
    position, speed = robot.dof_pos.item(), robot.dof_vel.item()
    assert position**2 + 1e-4 * speed**2 - sim.dt * position * speed == pytest.approx(1, rel=1e-3)  # Euler's invariant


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


@pytest.mark.parametrize("interval", [1, 4])
def test_targets_that_are_delayed_past_the_next_call_arrive_in_turn(tmp_path, interval):
    sim, robot = wheel(tmp_path, 5)
    lags = torch.tensor([0, 3, 6, 9, 24])
    seen = []
    for call in range(60 // interval):
        robot.set_dof_targets(call + 1.0, delay=lags * sim.dt)
        sim.step(interval, before_each=lambda: seen.append(robot.dof_targets[:, 0].clone()))
        if call == 7:
            state = sim.state_dict()
            sim.step(50)
            sim.load_state_dict(state)
    sent = (torch.arange(60)[:, None] - lags).div(interval, rounding_mode="floor") + 1
    assert torch.stack(seen).tolist() == sent.clamp_min(0).tolist()


def test_a_target_drops_the_older_ones_that_it_overtakes(tmp_path):
    sim, robot = wheel(tmp_path, 4)
    robot.set_dof_targets(1.0, delay=0.05)
    sim.step(2)
    robot.set_dof_targets(2.0, delay=torch.tensor([0.0, 0.02, 0.1]), envs=[0, 1, 2])
    sim.reset([3])
    sim.step(2)
    sim.step(10)
    assert robot.dof_targets[:, 0].tolist() == [2, 2, 1, 0]
    sim.step(10)
    assert robot.dof_targets[:, 0].tolist() == [2, 2, 2, 0]


def test_too_many_targets_on_their_way_are_an_error(tmp_path):
    sim, robot = wheel(tmp_path, 1)
    with pytest.raises(vecrl.VecrlError, match="more than 24 delayed targets"):
        sim.step(25, before_each=lambda: robot.set_dof_targets(1.0, delay=1.0))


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
