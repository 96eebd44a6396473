import math

import numpy as np
import pytest
import torch

import vecrl
from tests.helpers import CARTPOLE, QUADRUPED, G, collision, inertial, joint, link, same_bits, simulate, write_urdf
from vecrl.sim.devices import DeviceChecks


@pytest.fixture
def sim():
    scene = vecrl.Scene()
    scene.add_ground()
    scene.add_actor("ball", vecrl.sphere(0.1, 0.5), pos=(1, 0, 1))
    scene.add_actor("robot", vecrl.load_asset(QUADRUPED), pos=(0, 0, 0.4))
    scene.add_actor("cartpole", vecrl.load_asset(CARTPOLE), pos=(0, 2, 2), fixed_base=True)
    return vecrl.Sim(scene, 4, "cpu")


@pytest.fixture
def robot(sim):
    return sim.actor("robot")


def test_reads_have_the_environment_first(robot):
    shapes = {"root_pos": (3,), "root_quat": (4,), "gravity_local": (3,), "dof_pos": (12,), "dof_pos_limits": (12, 2)}
    shapes |= {"body_quat": (17, 4), "contact_force": (17, 3), "mass": (17,), "com": (17, 3), "armature": (12,)}
    for name, shape in shapes.items():
        assert (getattr(robot, name).shape, getattr(robot, name).dtype) == ((4, *shape), torch.float32)
    assert robot.find_dofs(".*calf_joint").tolist() == [2, 5, 8, 11]
    assert robot.find_bodies("FL_.*").dtype == torch.int64


def test_joints_start_at_the_nearest_value_in_range_with_the_files_limits(robot):
    assert robot.dof_pos[0, :3].tolist() == pytest.approx([0, 0, -0.85])
    assert robot.dof_pos_limits[0, 2].tolist() == pytest.approx([-2.7, -0.85])
    assert robot.dof_effort_limits[0, :3].tolist() == pytest.approx([23.7, 23.7, 45.4])
    assert robot.dof_vel_limits[0, :3].tolist() == [30, 30, 16]


def test_a_view_that_is_held_follows_writes_and_steps(sim):
    cartpole, ball = sim.actor("cartpole"), sim.actor("ball")
    bodies, height = cartpole.body_pos, ball.root_pos[:, 2]
    cartpole.set_dof_state(pos=[1.5, 0])
    assert bodies[0, 1].tolist() == [1.5, 2, 2]
    cartpole.set_root_state(pos=(5, 0, 3))
    assert bodies[0, 1].tolist() == [6.5, 0, 3]
    sim.step(10)
    assert height[0] == pytest.approx(1 - G * sim.dt**2 * 55)


def test_local_reads_are_in_the_roots_frame(sim):
    ball = sim.actor("ball")
    ball.set_root_state(quat=(1, 0, 0, 1), lin_vel=(0, 1, 0), ang_vel=(0, 0, 2))  # a quarter turn about x, unnormalised
    assert ball.root_quat[0].tolist() == pytest.approx([0.5**0.5, 0, 0, 0.5**0.5])
    assert ball.root_lin_vel_local[0].tolist() == pytest.approx([0, 0, -1], abs=1e-6)
    assert ball.root_ang_vel_local[0].tolist() == pytest.approx([0, 2, 0], abs=1e-6)
    assert ball.gravity_local[0].tolist() == pytest.approx([0, -1, 0], abs=1e-6)
    ball.set_root_state(quat=(0, 0, 0, 1))
    assert ball.root_ang_vel[0].tolist() == [0, 0, 2]


@pytest.mark.parametrize(
    ("value", "envs", "dofs", "expected"),
    [
        (1, None, None, [[1, 1]] * 4),
        ([1, 2], [3, 1], None, [[0, 0], [1, 2], [0, 0], [1, 2]]),
        ([[1, 2], [3, 4]], torch.tensor([3, 1]), None, [[0, 0], [3, 4], [0, 0], [1, 2]]),
        (np.arange(8).reshape(4, 2), torch.tensor([False, True, False, False]), None, [[0, 0], [2, 3], [0, 0], [0, 0]]),
        (torch.ones(4, 1, dtype=torch.float64), None, "hinge", [[0, 1]] * 4),
        ([[1, 2]], 2, ["hinge", "slider"], [[0, 0], [0, 0], [2, 1], [0, 0]]),
        ([1, 2], np.array([True, False, False, False]), [1, 0], [[2, 1], [0, 0], [0, 0], [0, 0]]),
        ({".*": 1, "h.*": 2}, [0], None, [[1, 2], [0, 0], [0, 0], [0, 0]]),
        (1, [], None, [[0, 0]] * 4),
    ],
)
def test_every_form_of_value_and_selection(sim, value, envs, dofs, expected):
    cartpole = sim.actor("cartpole")
    cartpole.set_dof_state(pos=value, envs=envs, dofs=dofs)
    assert cartpole.dof_pos.tolist() == expected


def test_values_may_be_views_of_what_is_written(sim):
    cartpole = sim.actor("cartpole")
    cartpole.set_dof_state(pos=1, vel=2)
    cartpole.set_dof_state(pos=cartpole.dof_vel, vel=cartpole.dof_pos)
    assert (cartpole.dof_pos[0].tolist(), cartpole.dof_vel[0].tolist()) == ([2, 2], [1, 1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"envs": [0, 4]}, "envs holds 4.*0 to 3"),
        ({"envs": torch.tensor([-1])}, "envs holds -1.*0 to 3"),
        ({"envs": [1, 1]}, "envs holds 1 more than once.*0 to 3"),
        ({"envs": torch.tensor([1.0])}, r"envs holds 1\.0.*float32.*0 to 3"),
        ({"envs": torch.tensor([[1]])}, r"envs has shape \(1, 1\)"),
        ({"envs": torch.ones(3, dtype=torch.bool)}, r"envs.*\(3,\).*\(4,\)"),
        ({"envs": torch.zeros(1, dtype=torch.int64, device="meta")}, "envs is on meta"),
        ({"envs": "all"}, "envs holds 'all'"),
        ({"vel": torch.zeros(4, 11)}, r"vel has shape \(4, 11\).*\(4, 12\)"),
        ({"vel": torch.zeros(4, 12), "envs": [0, 1]}, r"vel has shape \(4, 12\).*\(2, 12\)"),
        ({"vel": torch.zeros(4, 12, device="meta")}, "vel is on meta.*cpu"),
        ({"vel": torch.zeros(4, 12, dtype=torch.bool)}, "vel has type torch.bool"),
        ({"vel": "fast"}, "vel is 'fast'"),
        ({"vel": {"FL_hip": 1}}, "vel: 'FL_hip' matches no whole name. Did you mean 'FL_hip_joint'"),
        ({"dofs": "FL_hipp_joint"}, "dofs: 'FL_hipp_joint'.*Did you mean 'FL_hip_joint'"),
        ({"dofs": "*_joint"}, "dofs.*not a regular expression"),
        ({"dofs": [12]}, "dofs holds 12.*0 to 11"),
    ],
)
def test_a_wrong_argument_is_named_before_anything_is_written(sim, robot, arguments, message):
    before = sim.state_dict()
    with pytest.raises(vecrl.VecrlError, match=rf"robot\.set_dof_state: {message}"):
        robot.set_dof_state(pos=0.3, **arguments)
    assert all(same_bits(tensor, before[name]) for name, tensor in sim.state_dict().items())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda sim: sim.actor("robbot"), "Did you mean 'robot'"),
        (lambda sim: setattr(sim.actor("robot"), "stiffness", 3), "set_drive"),
        (lambda sim: sim.actor("robot").set_dof_targets(None), "given None"),
        (lambda sim: sim.actor("robot").set_dof_forces(torch.ones(4, 1)), r"shape \(4, 1\)"),
        (lambda sim: sim.load_state_dict({"dof_pos": 1}), "does not fit"),
        (lambda sim: sim.step(0), "at least 1"),
        (lambda sim: sim.actor("robot").find_bodies("foot"), "matches no whole name"),
        (lambda sim: sim.actor("robot").set_drive(stiffness=-1), "stiffness must be finite, and zero or more"),
        (lambda sim: sim.actor("robot").set_drive(effort_limit=math.nan), "effort_limit"),
        (lambda sim: sim.actor("robot").set_root_state(quat=(0, 0, 0, 0)), "quat is zero"),
        (lambda sim: sim.actor("robot").set_parameters(mass={"trunk": 0}), "above zero"),
        (lambda sim: sim.actor("robot").set_parameters(mass=1, bodies="FL_foot"), "Set it on 'FL_calf'"),
        (lambda sim: sim.actor("robot").set_parameters(armature=1, bodies="trunk"), "use dofs="),
        (lambda sim: sim.actor("robot").set_parameters(pos_limits=(1, -1)), "lower at most upper"),
        (lambda sim: sim.actor("cartpole").set_root_state(lin_vel=(1, 0, 0)), "base is fixed"),
    ],
)
def test_other_mistakes_say_what_to_do(sim, call, message):
    with pytest.raises(vecrl.VecrlError, match=message):
        call(sim)


def test_indices_from_find_dofs_are_checked_again_once_changed(robot):
    indices = robot.find_dofs("FL_.*")
    robot.set_dof_targets(1.0, dofs=indices)
    indices += 10
    with pytest.raises(vecrl.VecrlError, match="holds 12"):
        robot.set_dof_targets(1.0, dofs=indices)


def test_writes_to_two_actors_both_act_and_leave_other_environments_alone(sim, robot):
    sim.step(3)
    before = sim.state_dict()
    robot.set_root_state(pos=(5, 0, 1), envs=[1])
    sim.actor("ball").set_root_state(lin_vel=(1, 0, 0), envs=[1])
    assert robot.root_pos[1].tolist() == [5, 0, 1]
    assert sim.actor("ball").root_lin_vel[1].tolist() == [1, 0, 0]
    assert all(same_bits(tensor[[0, 2, 3]], before[name][[0, 2, 3]]) for name, tensor in sim.state_dict().items())


def test_other_actors_change_no_bit_of_the_first(sim, robot):
    alone_sim, alone = simulate(QUADRUPED, 4, pos=(0, 0, 0.4))
    sim.step(100)
    alone_sim.step(100)
    assert same_bits(robot.body_pos, alone.body_pos)
    assert same_bits(robot.contact_force, alone.contact_force)


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_writing_into_a_view_raises_at_the_next_call_and_names_the_setter(sim, robot, context):
    with context():
        robot.set_dof_state(pos=0.1)
        robot.dof_pos[:, 0][1] = 1.0
        with pytest.raises(vecrl.VecrlError, match=r"robot\.dof_pos was written in place.*set_dof_state"):
            sim.step()
        sim.step()


def test_rebinding_a_view_raises(robot):
    with pytest.raises(vecrl.VecrlError, match=r"robot\.root_pos cannot be assigned.*set_root_state"):
        robot.root_pos = torch.zeros(4, 3)


def test_reset_restores_state_but_keeps_parameters(sim, robot):
    robot.set_parameters(friction=0.3)
    start = sim.state_dict()
    robot.set_dof_targets(0.5)
    robot.set_dof_forces(1.0)
    robot.set_body_forces((1, 2, 3), bodies="trunk")
    sim.actor("cartpole").set_root_state(pos=(9, 9, 9))
    sim.step(60)
    moved = sim.state_dict()
    sim.reset([2])
    for name, tensor in sim.state_dict().items():
        assert same_bits(tensor[2], start[name][2])
        assert same_bits(tensor[3], moved[name][3])


def test_a_saved_state_replays_the_same_bits(sim, robot):
    robot.set_parameters(mass=robot.mass * 2, envs=torch.tensor([True, False, True, False]))
    sim.step(30)
    saved = sim.state_dict()
    sim.step(30)
    expected = robot.body_pos.clone()
    robot.set_parameters(mass=1.0)
    sim.load_state_dict(saved)
    sim.step(30)
    assert same_bits(robot.body_pos, expected)


def test_mass_belongs_to_the_merged_body(robot):
    assert robot.mass[0, robot.find_bodies("FL_(calf|foot)")].tolist() == pytest.approx([0.24, 0])
    robot.set_parameters(mass=2.0, envs=[1])
    assert robot.mass.sum(1).tolist() == pytest.approx([15.18, 26, 15.18, 15.18])


def test_a_parameter_may_be_one_number_per_environment(robot):
    robot.set_parameters(friction=torch.arange(4.0)[:, None], bodies=".*_foot")
    assert robot.friction[:, robot.find_bodies("trunk|F._foot")].tolist() == [[1, env, env] for env in range(4)]


def test_markers_and_gravity_free_actors_stay_put():
    scene = vecrl.Scene()
    scene.add_ground()
    scene.add_actor("marker", vecrl.sphere(0.1, 1), pos=(0, 0, 0), gravity=False, collide=False)
    scene.add_actor("post", vecrl.box((1, 1, 1), 1), pos=(0, 0, 3), fixed_base=True)
    sim = vecrl.Sim(scene, 1, "cpu")
    sim.step(20)
    assert (sim.actor("marker").root_pos.tolist(), sim.actor("post").root_pos.tolist()) == ([[0, 0, 0]], [[0, 0, 3]])


def test_a_sensor_sums_fixed_links_except_those_marked_dont_collapse(tmp_path):
    places = {"pad": "1 0 0", "toe": "-2 1 0", "foot": "-1 -1 0"}
    elements = [link("base", inertial(3)), link("imu"), joint("base", "imu"), *(link(n, collision()) for n in places)]
    for parent, name in (("base", "pad"), ("pad", "toe"), ("base", "foot")):
        marked = 'dont_collapse="true"' if name == "foot" else ""
        elements.append(joint(parent, name, inside=f'<origin xyz="{places[name]}"/>', attributes=marked))
    sim, robot = simulate(write_urdf(tmp_path, *elements), pos=(0, 0, 0.1))
    sensor = robot.contact_sensor("base|foot")
    sim.step(200)
    sim.step()
    own = dict(zip(robot.body_names, robot.contact_force[0, :, 2].tolist(), strict=True))
    assert own == pytest.approx({"base": 0, "imu": 0, "pad": 1.5 * G, "toe": 0.75 * G, "foot": 0.75 * G}, abs=0.05)
    assert sensor[0, :, 2].tolist() == pytest.approx([2.25 * G, 0.75 * G], abs=0.05)
    sim.reset()
    assert not sensor.any()
    with pytest.raises(vecrl.VecrlError, match="'imu' has no collision shape"):
        robot.contact_sensor("imu")


@pytest.mark.parametrize("wait", [False, True])
def test_off_the_cpu_a_check_of_values_raises_later_and_once(wait):
    class OnGpu(torch.Tensor):
        is_cpu = False

    checks = DeviceChecks()
    for wrong in (False, True, False):
        checks.forbid(torch.tensor([wrong]).as_subclass(OnGpu), "too heavy")
    with pytest.raises(vecrl.VecrlError, match="too heavy"):
        checks.raise_failures(wait)
    checks.raise_failures(wait)
