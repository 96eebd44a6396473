import mujoco
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

import vecrl
from tests.helpers import link, simulate, write_mjcf, write_urdf

SPINS = [1, 5, 20, 100, 300, 700, 1000]  # rad/s


def spins():
    directions = np.random.default_rng(0).normal(size=(4 * len(SPINS), 3))
    return np.repeat(SPINS, 4)[:, None] * directions / np.linalg.norm(directions, axis=1, keepdims=True)


def momentum_and_energy(body, inertia):
    local = body.root_ang_vel_local.double().numpy()
    return Rotation.from_quat(body.root_quat).apply(local @ inertia), (local @ inertia * local).sum(1)


def lopsided(folder, inertia, com=(0.2, -0.1, 0.05)):
    entries = " ".join(f'i{"xyz"[i]}{"xyz"[j]}="{inertia[i, j]}"' for i in range(3) for j in range(i, 3))
    origin = f'<origin xyz="{" ".join(map(str, com))}"/>'
    return write_urdf(folder, link("body", f'<inertial>{origin}<mass value="2"/><inertia {entries}/></inertial>'))


@pytest.mark.parametrize("moments", [(0.2, 0.4, 0.52), (0.001, 0.3, 0.3), (0.1, 0.1, 0.2), (0.002, 0.3, 0.301)])
def test_a_free_body_keeps_its_momentum_and_energy_at_any_spin(tmp_path, moments):
    axes, com = Rotation.from_rotvec([0.3, -0.8, 0.5]).as_matrix(), np.array([0.2, -0.1, 0.05])
    inertia = axes @ np.diag(moments) @ axes.T
    sim, body = simulate(lopsided(tmp_path, inertia, com), len(spins()), ground=None, gravity=False)
    body.set_root_state(ang_vel=spins(), lin_vel=-np.cross(spins(), com))
    momentum, energy = momentum_and_energy(body, inertia)
    sim.step(1000)
    after, energy_after = momentum_and_energy(body, inertia)
    assert (np.linalg.norm(after - momentum, axis=1) / np.linalg.norm(momentum, axis=1)).max() < 2e-3
    assert energy_after == pytest.approx(energy, rel=0.01)
    centre = body.root_pos.numpy() + Rotation.from_quat(body.root_quat).apply(com)
    assert np.abs(centre - com).max() < 0.01


def test_it_tumbles_as_in_mujoco_with_tiny_runge_kutta_steps(tmp_path):
    urdf = lopsided(tmp_path, np.diag([0.2, 0.4, 0.52]))
    spec = mujoco.MjSpec.from_file(str(urdf))
    spec.worldbody.first_body().add_freejoint()
    spec.option.timestep, spec.option.integrator, spec.option.gravity = 1e-4, mujoco.mjtIntegrator.mjINT_RK4, [0] * 3
    model = spec.compile()
    data = mujoco.MjData(model)
    data.qvel = 1, 0, 0, 8, 15, -10
    mujoco.mj_step(model, data, 10_000)
    sim, body = simulate(urdf, ground=None, gravity=False)
    body.set_root_state(lin_vel=(1, 0, 0), ang_vel=(8, 15, -10))
    sim.step(200)
    assert body.root_ang_vel_local[0].numpy() == pytest.approx(data.qvel[3:], abs=0.02)
    assert body.root_pos[0].numpy() == pytest.approx(data.qpos[:3], abs=1e-3)
    assert abs(body.root_quat[0].roll(1).numpy() @ data.qpos[3:]) == pytest.approx(1, abs=1e-5)


def test_a_torque_changes_the_momentum_by_its_impulse():
    sim, box = simulate(vecrl.box((0.2, 0.4, 0.6), mass=12), ground=None)
    inertia = np.diag([0.52, 0.4, 0.2])
    box.set_root_state(ang_vel=(30, 40, 50))
    box.set_body_forces(torques=(3, -2, 1))
    before = momentum_and_energy(box, inertia)[0]
    sim.step(200)
    assert (momentum_and_energy(box, inertia)[0] - before)[0] == pytest.approx([3, -2, 1], abs=0.01)


def test_a_wheel_keeps_its_speed():
    sim, rod = simulate(vecrl.capsule(0.013, 0.2, mass=1), ground=None, gravity=False)
    rod.set_root_state(ang_vel=(0, 0, 500))
    sim.step(2000)
    assert rod.root_ang_vel[0].tolist() == pytest.approx([0, 0, 500], abs=0.01)


@pytest.mark.parametrize(("integrator", "least", "most"), [("", 0.98, 1.02), ('integrator="Euler"', 1.2, 5)])
def test_an_mjcf_file_gets_eulers_step_only_by_asking_and_stays_finite(tmp_path, integrator, least, most):
    bodies = '<body name="box"><freejoint/><geom type="box" size=".1 .2 .3" mass="12"/></body>'
    path = write_mjcf(tmp_path, bodies, f'<option timestep="0.005" gravity="0 0 0" {integrator}/>')
    sim = vecrl.Sim(vecrl.Scene.from_mjcf(path), 2, "cpu")
    box, moments = sim.actor("box"), torch.tensor([0.52, 0.4, 0.2])
    box.set_root_state(ang_vel=[[12, 12, 12], [400, 400, 400]])
    before = (box.root_ang_vel_local * moments).norm(dim=1)
    sim.step(1000)
    slow, fast = ((box.root_ang_vel_local * moments).norm(dim=1) / before).tolist()
    assert least < slow < most
    assert fast == pytest.approx(1, abs=0.02)
