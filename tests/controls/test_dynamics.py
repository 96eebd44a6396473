import mujoco
import numpy as np
import pytest
import torch

import vecrl
from tests.controls.rig import Rig, frames_of, relative_error
from tests.helpers import CARTPOLE, QUADRUPED, same_bits, simulate
from vecrl.physics import compiler, engine


def readings_of(actor):
    jacobians = {frame: actor.jacobian(frame) for frame in frames_of(actor)}
    return jacobians | {"mass": actor.mass_matrix, "bias": actor.bias_force}


def worst_error(rig, readings):
    rig.follow()
    errors = []
    for env, (model, data) in enumerate(rig.twins):
        for actor, own in zip(rig.actors, readings, strict=True):
            into = rig.velocity_map(actor, env)
            columns = np.zeros((into.shape[1], model.nv))
            for column, velocity in zip(columns, into.T.copy(), strict=True):
                mujoco.mj_mulM(model, data, column, velocity)
            expected = {"mass": columns @ into, "bias": data.qfrc_bias @ into}
            for frame in frames_of(actor):
                site, both = model.site(f"at_{frame}" if frame in actor.body_names else frame), np.zeros((6, model.nv))
                mujoco.mj_jacSite(model, data, both[:3], both[3:], site.id)
                expected[frame] = both @ into
            for name, value in expected.items():
                assert own[name][env].shape == value.shape
                errors.append(relative_error(own[name][env], value) if value.any() else own[name][env].abs().max())
    return max(errors)


def test_they_agree_with_mujoco_and_stay_live(tmp_path):
    rig = Rig(tmp_path)
    sim, readings = rig.sim, [readings_of(actor) for actor in rig.actors]
    rig.load()
    saved = sim.state_dict()
    changes = {
        "nothing": lambda: None,
        "steps": lambda: sim.step(7),
        "a setter": lambda: sim.actor("fixed").set_dof_state(pos=0.3, vel=-1.0, envs=[17]),
        "a reset": lambda: sim.reset(torch.arange(sim.num_envs) % 9 == 0),
        "loading": lambda: sim.load_state_dict(saved),
    }
    for name, change in changes.items():
        change()
        error = worst_error(rig, readings)
        print(f"after {name}: {error:.1e}")
        assert error < 1e-5, name


def test_they_follow_parameters_and_a_moved_base_and_are_right_when_first_asked_for(tmp_path):
    rig = Rig(tmp_path, num_envs=3)
    rig.load()
    readings = [readings_of(actor) for actor in rig.actors]
    assert worst_error(rig, readings) < 1e-5
    rig.sim.actor("cart").set_parameters(armature=0.7, com=(0.1, 0.2, 0.3), envs=[1])
    model = rig.twins[1][0]
    model.joint("rail").armature = model.joint("pivot").armature = 0.7
    rig.sim.actor("fixed").set_root_state(quat=(0.5, -0.5, 0.5, 0.5), envs=[2])
    rig.twins[2][0].body("fixed").quat = (0.5, 0.5, -0.5, 0.5)
    model.body("cart").ipos, model.body("cart").sameframe = (0.1, 0.2, 0.3), 0
    assert worst_error(rig, readings) < 1e-5


def test_they_give_a_controller_the_acceleration_that_it_asks_for():
    sim, robot = simulate(QUADRUPED, 4, ground=None, fixed_base=True)
    random = torch.Generator().manual_seed(0)
    robot.set_parameters(joint_damping=0.0, joint_friction=0.0, armature=0.01)
    robot.set_dof_state(pos=[0, 0.8, -1.5] * 4, vel=torch.randn(4, 12, generator=random))
    wanted, before = 5 * torch.randn(4, 12, generator=random), robot.dof_vel.clone()
    robot.set_dof_forces((robot.mass_matrix @ wanted[..., None])[..., 0] + robot.bias_force)
    sim.step()
    assert torch.allclose((robot.dof_vel - before) / sim.dt, wanted, atol=1e-3)


def test_nothing_is_launched_until_one_is_asked_for(monkeypatch):
    sim, robot = simulate(CARTPOLE, fixed_base=True)
    monkeypatch.delattr(engine.Engine, "find_dynamics")
    robot.set_dof_state(pos=0.1)
    sim.step()
    sim.reset()
    assert not sim.core.readings


def test_an_actor_that_cannot_move_has_no_columns():
    _, post = simulate(vecrl.sphere(0.1, 1), 2, fixed_base=True)
    assert post.jacobian(post.body_names[0]).shape == (2, 6, 0)
    assert post.mass_matrix.shape == (2, 0, 0)


def test_misuse():
    sim, robot = simulate(CARTPOLE, fixed_base=True)
    with pytest.raises(vecrl.VecrlError, match=r"jacobian.*nose"):
        robot.jacobian("nose")
    with pytest.raises(vecrl.VecrlError, match="Name one frame"):
        robot.jacobian(".*")
    robot.mass_matrix.zero_()
    with pytest.raises(vecrl.VecrlError, match="mass_matrix was written in place"):
        sim.step()


def test_threads_change_no_bit():
    def readings(threads):
        scene = vecrl.Scene()
        scene.add_actor("robot", vecrl.load_asset(QUADRUPED))
        sim = vecrl.Sim(scene, 3 * engine.MIN_SHARE_DYNAMICS + compiler.CPU_WIDTH + 1, "cpu", threads)
        robot = sim.actor("robot")
        robot.set_dof_state(vel=torch.randn(sim.num_envs, 12, generator=torch.Generator().manual_seed(0)))
        both = robot.mass_matrix, robot.bias_force
        sim.step()
        return both

    assert all(map(same_bits, readings(1), readings(3)))
