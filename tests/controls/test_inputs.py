"""Velocity targets, and forces at a point or in a link's frame."""

import mujoco
import numpy as np
import pytest
import torch

import vecrl
from tests.controls.rig import Rig
from tests.helpers import CARTPOLE, inertial, joint, link, same_bits, simulate, write_urdf
from vecrl.mujoco_bridge.state import get_state


@pytest.fixture
def wheel(tmp_path):
    """Its moment of inertia is 0.1."""
    path = write_urdf(
        tmp_path, link("axle", inertial()), link("wheel", inertial()), joint("axle", "wheel", "continuous")
    )
    return simulate(path, 3, ground=None, fixed_base=True)


def test_a_drive_damps_towards_its_velocity_target(wheel):
    sim, robot = wheel
    robot.set_drive(damping=2.0, strength=0.5)
    robot.set_dof_velocity_targets([[4.0], [-3.0]], envs=[0, 2])
    sim.step(10)
    expected = torch.tensor([[4.0], [0.0], [-3.0]]) * (1 - (1 + sim.dt / 0.1) ** -10)  # implicit Euler
    assert torch.allclose(robot.dof_vel, expected, atol=1e-5)
    assert torch.allclose(robot.dof_force, 0.1 * expected / (10 * sim.dt), atol=1e-4)

    sim.reset([0])
    assert robot.dof_velocity_targets.flatten().tolist() == [0, 0, -3]
    sim.step()
    assert robot.dof_vel[0] == 0


def test_the_limits_of_a_drive_hold_for_velocity_targets(wheel):
    sim, robot = wheel
    robot.set_drive(damping=1e5, effort_limit=2.0, speed_limit=[[50.0], [50.0], [5.0]])
    robot.set_dof_velocity_targets([[1.0], [40.0], [40.0]])
    sim.step(100)
    assert robot.dof_vel.flatten().tolist() == pytest.approx([1, 2 / 0.1 * 100 * sim.dt, 5], rel=0.011)


@pytest.mark.parametrize("local", [False, True])
@pytest.mark.parametrize("at_points", [False, True])
def test_forces_follow_their_links_as_in_mujoco(tmp_path, local, at_points):
    rig = Rig(tmp_path, 4, rest='<option gravity="0 0 0"><flag contact="disable"/></option>')
    rig.load()
    loads = []
    for actor in rig.actors:
        for name in actor.body_names:
            force, torque, point = rig.random.normal(0, [[[3]], [[0.2]], [[0.1]]], (3, 4, 3))
            bodies = [data.body(name) for _, data in rig.twins]
            in_world = np.array(
                [body.xpos + body.xmat.reshape(3, 3) @ own for body, own in zip(bodies, point, strict=True)]
            )
            actor.set_body_forces(
                force, torque, local, (point if local else in_world) if at_points else None, bodies=name
            )
            if not at_points:
                index = actor.body_names.index(name)
                is_merged = actor.mass[0, index] == 0
                point = np.tile(rig.twins[0][0].body(name).ipos if is_merged else actor.com[0, index], (4, 1))
            loads.append((name, force, torque, point))
    rig.sim.step(10)
    for env, (model, data) in enumerate(rig.twins):
        for _ in range(10):
            mujoco.mj_forward(model, data)
            data.qfrc_applied = 0
            for name, force, torque, point in loads:
                body, axes = data.body(name), data.body(name).xmat.reshape(3, 3)
                at, turn = body.xpos + axes @ point[env], axes if local else np.eye(3)
                mujoco.mj_applyFT(model, data, turn @ force[env], turn @ torque[env], at, body.id, data.qfrc_applied)
            mujoco.mj_step(model, data)
        assert get_state(rig.sim, model)[1][env] == pytest.approx(data.qvel, abs=3e-4)


def test_a_force_and_a_torque_each_keep_the_frame_that_they_were_given_in():
    sim, ball = simulate(vecrl.sphere(1.0, 2.5), 3, ground=None, gravity=False, quat=(0, 0, 1, 1))
    ball.set_body_forces((2.5, 0, 0), local=True, points=(0, 0, 1))
    ball.set_body_forces((2.5, 0, 0), envs=[1])
    ball.set_body_forces(torques=(1, 0, 0), envs=[2])
    sim.step()
    assert torch.allclose(ball.root_lin_vel / sim.dt, torch.tensor([[0.0, 1, 0], [1, 0, 0], [0, 1, 0]]), atol=1e-5)
    assert torch.allclose(ball.root_ang_vel / sim.dt, torch.tensor([[-2.5, 0, 0], [0, 0, 0], [-1.5, 0, 0]]), atol=1e-5)


def test_a_point_needs_its_force():
    sim, robot = simulate(CARTPOLE, fixed_base=True)
    before = sim.state_dict()
    with pytest.raises(vecrl.VecrlError, match="has a point, but no force"):
        robot.set_body_forces(torques=1.0, points=0.1)
    with pytest.raises(vecrl.VecrlError, match="local must be True or False"):
        robot.set_body_forces(1.0, local="link")
    assert before.keys() == sim.state_dict().keys()
    assert all(same_bits(sim.state_dict()[name], before[name]) for name in before)


def controlled_scene():
    scene = vecrl.Scene()
    scene.add_ground()
    scene.add_actor("robot", vecrl.load_asset(CARTPOLE), pos=(0, 0, 3), fixed_base=True)
    scene.add_actor("ball", vecrl.sphere(0.1, 1), pos=(3, 0, 0.3))
    sim = vecrl.Sim(scene, 3, "cpu")
    sim.actor("robot").set_drive(damping=1.0)
    return sim


def use_everything(sim, envs=None):
    sim.actor("robot").set_dof_velocity_targets(1.0, envs=envs)
    sim.actor("ball").set_body_forces((1, 0, 0), local=True, points=(0, 0, 0.1), envs=envs)
    sim.actor("ball").set_parameters(restitution=0.7, scale=1.5, envs=envs)


def after_steps(sim):
    sim.step(60)
    return sim.state_dict()


def test_a_saved_state_goes_on_bit_for_bit():
    first, second = controlled_scene(), controlled_scene()
    use_everything(first)
    second.load_state_dict(first.state_dict())
    expected, actual = after_steps(first), after_steps(second)
    assert all(same_bits(actual[name], expected[name]) for name in expected)


def test_a_state_from_before_these_existed_keeps_its_meaning():
    plain, used = controlled_scene(), controlled_scene()
    use_everything(used)
    used.load_state_dict(
        {name: each for name, each in plain.state_dict().items() if name not in ("scale", "restitution")}
    )
    expected, actual = after_steps(plain), after_steps(used)
    assert actual.keys() == expected.keys()
    assert all(same_bits(actual[name], expected[name]) for name in expected)


def test_an_environment_that_uses_none_keeps_its_bits_beside_one_that_does():
    plain, mixed = controlled_scene(), controlled_scene()
    for sim in (plain, mixed):
        sim.actor("ball").set_body_forces((0.3, 0.1, 0), (0, 0.01, 0))
    use_everything(mixed, [1])
    expected, actual = after_steps(plain), after_steps(mixed)
    assert all(same_bits(actual[name][[0, 2]], expected[name][[0, 2]]) for name in expected)
    assert not same_bits(actual["dof_vel"], expected["dof_vel"])
