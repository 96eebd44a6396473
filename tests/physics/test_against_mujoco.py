"""One step from each state of a MuJoCo rollout, so that chaos cannot build up.

The error of a state is the largest difference in any velocity after the step, in m/s or rad/s. Bounds are on
quantiles, because a point within rounding of the ground touches in one engine and not in the other.
"""

from xml.etree import ElementTree

import mujoco
import numpy as np
import pytest

from tests.helpers import CARTPOLE, QUADRUPED, collision, inertial, joint, link, real_robot, write_urdf
from tests.physics.random_trees import random_tree
from vecrl.mujoco_bridge.oracle import Twin
from vecrl.mujoco_bridge.state import get_state, set_state

MEDIAN, PERCENTILE_99 = 1e-5, 2e-4

HOME = np.array([0, 0.8, -1.5] * 4)
DRIVES = {"stiffness": 25.0, "damping": 0.5, "armature": 0.01}


def rollout(model, qpos, qvel, steps, control=None, forces=None, episodes=1):
    """Returns arrays with a row per step. Each episode starts from qpos() and qvel()."""
    model.opt.tolerance = 1e-12
    rows = []
    for _ in range(episodes):
        data = mujoco.MjData(model)
        data.qpos, data.qvel = qpos(), qvel()
        for step in range(steps):
            if step % 4 == 0:
                data.ctrl = control() if control else 0
                data.qfrc_applied[model.nv - model.nu :] = forces() if forces else 0
            row = {"qpos": data.qpos.copy(), "qvel": data.qvel.copy(), "ctrl": data.ctrl.copy()}
            row["applied"] = data.qfrc_applied[model.nv - model.nu :].copy()
            mujoco.mj_step(model, data)
            row |= {"next_qpos": data.qpos.copy(), "next_qvel": data.qvel.copy(), "contacts": data.ncon}
            row["ground_force"] = data.qfrc_constraint[:3].copy()
            rows.append(row)
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def step_once(twin, states, prepare=None):
    sim, model = twin.vecrl_sim(len(states["qpos"])), twin.mujoco_model()
    robot = sim.actor("robot")
    if prepare:
        prepare(robot)
    set_state(sim, model, states["qpos"], states["qvel"])
    robot.set_dof_targets(states["ctrl"])
    robot.set_dof_forces(states["applied"])
    sim.step()
    return robot, *get_state(sim, model)


def assert_agrees(twin, states, prepare=None):
    robot, qpos, qvel = step_once(twin, states, prepare)
    errors = np.abs(qvel - states["next_qvel"]).max(1)
    quantiles = np.quantile(errors, [0.5, 0.99])
    print(
        f"{len(errors)} states: median {quantiles[0]:.0e}, 99th percentile {quantiles[1]:.0e}, worst {errors.max():.0e}"
    )
    assert quantiles[0] < MEDIAN
    assert quantiles[1] < PERCENTILE_99
    assert np.quantile(np.abs(qpos - states["next_qpos"]).max(1), 0.99) < 1e-5
    return robot


@pytest.fixture(params=["built-in", "go2", "a1"])
def quadruped(request):
    return QUADRUPED if request.param == "built-in" else real_robot(request.param)


def test_cartpole():
    twin, random = Twin(CARTPOLE, dt=1 / 120, fixed_base=True, ground=False), np.random.default_rng(0)
    start = lambda: random.uniform(-1, 1, 2)
    states = rollout(twin.mujoco_model(), start, start, 100, forces=lambda: [random.uniform(-400, 400), 0], episodes=20)
    assert np.abs(states["qpos"][:, 0]).max() > 4  # it reaches the end of the rail
    assert_agrees(twin, states)


def test_quadruped_in_flight(quadruped):
    twin, random = Twin(quadruped, **DRIVES), np.random.default_rng(0)
    qpos, qvel = lambda: np.r_[0, 0, 5, 1, 0, 0, 0, HOME], lambda: random.normal(0, 2, 18)
    states = rollout(twin.mujoco_model(), qpos, qvel, 100, lambda: HOME + random.uniform(-0.3, 0.3, 12), episodes=20)
    assert states["contacts"].max() == 0
    assert_agrees(twin, states)


def test_quadruped_on_its_feet(quadruped):
    twin, random = Twin(quadruped, friction=0.8, **DRIVES), np.random.default_rng(0)
    qpos, qvel = lambda: np.r_[0, 0, 0.34, 1, 0, 0, 0, HOME], lambda: random.normal(0, 0.2, 18)
    states = rollout(twin.mujoco_model(), qpos, qvel, 200, lambda: HOME + random.uniform(-0.25, 0.25, 12), episodes=10)
    assert states["contacts"].mean() > 2
    robot = assert_agrees(twin, states)
    force_errors = np.abs(robot.contact_force.sum(1).numpy() - states["ground_force"]).max(1)
    assert np.quantile(force_errors, 0.99) < 0.05


def test_quadruped_falling_over_with_saturated_drives(quadruped):
    twin, random = Twin(quadruped, stiffness=40.0, armature=0.02), np.random.default_rng(0)
    qpos, qvel = lambda: np.r_[0, 0, 0.45, 1, 0, 0, 0, HOME], lambda: random.normal(0, 3, 18)
    states = rollout(twin.mujoco_model(), qpos, qvel, 200, lambda: HOME + random.normal(0, 0.7, 12), episodes=10)
    assert states["contacts"].max() > 4
    robot = assert_agrees(twin, states)
    assert (robot.dof_force.abs() == robot.dof_effort_limits).any()


def test_anymal_on_its_feet(tmp_path):
    """MuJoCo refuses the impossible inertias of its small parts, so both engines get a copy in which they are round."""
    robot = ElementTree.parse(real_robot("anymal_c"))
    for tensor in robot.iter("inertia"):
        matrix = [[float(tensor.get("i" + "".join(sorted(a + b)))) for a in "xyz"] for b in "xyz"]
        least, middle, most = np.linalg.eigvalsh(matrix)
        if least <= 0 or least + middle < most:
            tensor.attrib = dict.fromkeys(tensor.attrib, "0") | dict.fromkeys(("ixx", "iyy", "izz"), str(most))
    robot.write(tmp_path / "anymal.urdf")
    gains = {"stiffness": 120.0, "damping": 1.0, "armature": 0.05}
    twin, random = Twin(tmp_path / "anymal.urdf", **gains), np.random.default_rng(0)
    home = np.array([0, 0.4, -0.8] * 2 + [0, -0.4, 0.8] * 2)
    qpos, qvel = lambda: np.r_[0, 0, 0.6, 1, 0, 0, 0, home], lambda: random.normal(0, 0.2, 18)
    states = rollout(twin.mujoco_model(), qpos, qvel, 200, lambda: home + random.uniform(-0.1, 0.1, 12), episodes=10)
    assert states["contacts"].mean() > 2
    assert_agrees(twin, states)


def test_h1_in_flight():
    """On the ground the two engines choose different points of its meshes: see tests/assets/test_meshes.py."""
    twin, random = Twin(real_robot("h1/urdf/h1.urdf"), **DRIVES), np.random.default_rng(0)
    qpos, qvel = lambda: np.r_[0, 0, 9, 1, 0, 0, 0, np.zeros(10)], lambda: random.normal(0, 2, 16)
    states = rollout(twin.mujoco_model(), qpos, qvel, 100, lambda: random.uniform(-0.5, 0.5, 10), episodes=20)
    assert_agrees(twin, states)


@pytest.mark.parametrize("fixed_base", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_random_trees(tmp_path, seed, fixed_base):
    urdf, scale = random_tree(tmp_path, seed)
    random = np.random.default_rng(seed)
    gains = {"stiffness": 2 * scale, "damping": 0.1 * scale, "armature": 0.01 * scale * (seed % 2)}
    twin = Twin(urdf, 0.004, fixed_base, height=0.45, friction=random.uniform(0.1, 1.5), follows_mujoco=True, **gains)
    model = twin.mujoco_model()
    qpos, qvel = lambda: model.qpos0, lambda: random.normal(0, 1, model.nv)
    states = rollout(model, qpos, qvel, 250, lambda: random.normal(0, 1, model.nu), episodes=2)
    assert fixed_base or states["contacts"].max() > 1
    assert_agrees(twin, states)


@pytest.mark.parametrize(
    "shape",
    [
        '<sphere radius="0.1"/>',
        '<capsule radius="0.05" length="0.3"/>',
        '<box size="0.3 0.2 0.1"/>',
        '<cylinder radius="0.15" length="0.1"/>',
        '<cylinder radius="0.05" length="0.4"/>',
    ],
)
def test_each_shape_tumbling_to_rest(tmp_path, shape):
    urdf = write_urdf(tmp_path, link("body", inertial(2, (0.02, 0.025, 0.03)), collision(shape)))
    twin = Twin(urdf, friction=0.6, follows_mujoco=True)
    random = np.random.default_rng(0)
    qpos, qvel = lambda: np.r_[0, 0, 0.3, 1, 0, 0, 0], lambda: random.normal(0, 1, 6) * [1, 1, 1, 6, 6, 6]
    states = rollout(twin.mujoco_model(), qpos, qvel, 160, episodes=10)
    assert states["contacts"].mean() > 0.3
    assert_agrees(twin, states)


def test_steps_of_20_ms_soften_constraints_as_in_mujoco(tmp_path):
    twin = Twin(write_urdf(tmp_path, link("body", inertial(), collision())), dt=0.02)
    states = rollout(twin.mujoco_model(), lambda: np.r_[0, 0, 0.3, 1, 0, 0, 0], lambda: np.ones(6), 100)
    assert_agrees(twin, states)


def test_parameters_set_per_environment_act_like_those_of_a_file(tmp_path):
    def leg(folder, mass, com, damping, friction, upper):
        folder.mkdir()
        origin = f'<origin xyz="{com} 0 -0.1"/>'
        limit = f'<limit lower="-0.2" upper="{upper}" effort="100" velocity="1"/>'
        inside = (
            f'<origin xyz="0.1 0 0"/><axis xyz="0 1 0"/>{limit}<dynamics damping="{damping}" friction="{friction}"/>'
        )
        return write_urdf(
            folder,
            link("hip", inertial(), collision()),
            link("shin", inertial(mass, [0.02 * mass] * 3, origin), collision(origin='<origin xyz="0 0 -0.3"/>')),
            joint("hip", "shin", "revolute", inside),
        )

    def randomise(robot):
        robot.set_parameters(mass={"shin": 4.0}, com={"shin": (0.05, 0, -0.1)}, friction=0.4, armature=0.03)
        robot.set_parameters(joint_damping=0.3, joint_friction=0.2, pos_limits=(-0.2, 0.1))

    heavy = Twin(leg(tmp_path / "heavy", 4, 0.05, 0.3, 0.2, 0.1), friction=0.4, armature=0.03).mujoco_model()
    random = np.random.default_rng(0)
    states = rollout(heavy, lambda: np.r_[0, 0, 0.45, 1, 0, 0, 0, 0], lambda: random.normal(0, 1, 7), 200, episodes=5)
    assert_agrees(Twin(leg(tmp_path / "light", 1, 0, 0, 0, 2)), states, randomise)


@pytest.mark.parametrize("seed", range(4))
def test_link_poses_velocities_and_external_forces(tmp_path, seed):
    urdf, scale = random_tree(tmp_path, seed)
    twin, random = Twin(urdf, ground=False), np.random.default_rng(seed)
    # Here MuJoCo keeps fixed links as bodies, so that it has a pose for each.
    urdf.write_text(urdf.read_text().replace("</robot>", '<mujoco><compiler fusestatic="false"/></mujoco></robot>'))
    model = twin.mujoco_model()
    data = mujoco.MjData(model)
    data.qpos, data.qvel = model.qpos0, random.normal(0, 1, model.nv)
    mujoco.mj_integratePos(model, data.qpos, random.normal(0, 1, model.nv) * np.r_[[1] * 6, [0.03] * model.nu], 1)
    model.dof_frictionloss = 0  # its softness depends on how links are merged
    mujoco.mj_forward(model, data)
    sim = twin.vecrl_sim(1)
    robot = sim.actor("robot")
    robot.set_parameters(joint_friction=0)
    set_state(sim, model, data.qpos[None], data.qvel[None])

    for index, name in enumerate(robot.body_names):
        body, velocity = data.body(name), np.zeros(6)
        mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_XBODY, body.id, velocity, 0)
        assert robot.body_pos[0, index].numpy() == pytest.approx(body.xpos, abs=1e-5)
        assert abs(robot.body_quat[0, index].numpy() @ body.xquat[[1, 2, 3, 0]]) == pytest.approx(1, abs=1e-6)
        assert robot.body_ang_vel[0, index].numpy() == pytest.approx(velocity[:3], abs=1e-5)
        assert robot.body_lin_vel[0, index].numpy() == pytest.approx(velocity[3:], abs=1e-5)
        force, torque = scale * random.normal(0, 10, (2, 3))
        robot.set_body_forces(force, torque, bodies=name)
        is_merged = robot.mass[0, index] == 0
        point = body.xipos if is_merged else body.xpos + body.xmat.reshape(3, 3) @ robot.com[0, index].numpy()
        mujoco.mj_applyFT(model, data, force, torque, point, body.id, data.qfrc_applied)
    sim.step()
    mujoco.mj_step(model, data)
    assert get_state(sim, model)[1][0] == pytest.approx(data.qvel, abs=1e-4)
