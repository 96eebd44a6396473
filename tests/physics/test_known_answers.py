import math

import pytest
import torch

import vecrl
from tests.helpers import QUADRUPED, G, collision, inertial, joint, link, simulate, write_urdf

POSE = {".*thigh.*": 0.8, ".*calf.*": -1.5}


def resting_box(num_envs=1, **options):
    sim, box = simulate(vecrl.box((0.5, 0.5, 0.1), mass=10), num_envs, pos=(0, 0, 0.05), **options)
    sim.step(200)
    return sim, box


def wheel(folder, limit="", dynamics=""):
    inside = f'<axis xyz="0 0 1"/>{limit}{dynamics}'
    spoke = joint("wheel", "tip", inside='<origin xyz="1 0 0"/>')
    links = link("axle"), link("wheel", inertial(1, (0.3, 0.3, 0.5))), link("tip")
    return simulate(write_urdf(folder, *links, joint("axle", "wheel", "continuous", inside), spoke), fixed_base=True)


def test_a_resting_box_bears_its_weight_and_resists_a_push():
    sim, box = resting_box()
    sim.step(4)
    assert box.contact_force[0, 0].tolist() == pytest.approx([0, 0, 98.1], abs=0.1)
    box.set_body_forces((20, 0, 0))
    sim.step(100)
    sim.step(4)
    assert box.contact_force[0, 0].tolist() == pytest.approx([-20, 0, 98.1], abs=0.1)


@pytest.mark.parametrize("heading", [0, math.pi / 4])
def test_a_sliding_box_stops_where_coulomb_says(heading):
    friction = torch.tensor([0.01, 0.1, 0.2, 0.5, 1.0])
    sim, box = resting_box(len(friction))
    box.set_parameters(friction=friction[:, None])
    box.set_root_state(lin_vel=(2 * math.cos(heading), 2 * math.sin(heading), 0))
    sim.step(4400)
    assert box.root_pos[:, :2].norm(dim=1).tolist() == pytest.approx((4 / (2 * friction * G)).tolist(), rel=0.03)


def test_friction_is_the_product_of_the_two_surfaces():
    sim, box = resting_box(ground=0.5, friction=0.4)
    box.set_root_state(lin_vel=(2, 0, 0))
    sim.step(400)
    assert box.root_pos[0, 0] == pytest.approx(4 / (2 * 0.2 * G), rel=0.03)


def test_a_box_with_no_friction_keeps_its_speed():
    sim, box = resting_box(ground=0.0)
    box.set_root_state(lin_vel=(2, 0, 0))
    sim.step(200)
    assert box.root_lin_vel[0].tolist() == pytest.approx([2, 0, 0], abs=1e-4)


def test_a_box_on_a_slope_holds_or_slides():
    sine, cosine = math.sin(math.radians(20)), math.cos(math.radians(20))
    sim, box = resting_box(2, scene={"gravity": (G * sine, 0, -G * cosine)})
    box.set_parameters(friction=0.3, envs=[1])
    sim.step(800)
    assert 0 <= box.root_lin_vel[0, 0] < 2e-4
    assert box.root_lin_vel[1, 0] / 4 == pytest.approx(G * (sine - 0.3 * cosine), rel=0.03)


def test_a_fast_small_ball_ends_above_the_ground():
    sim, ball = simulate(vecrl.sphere(0.022, mass=0.05), pos=(0, 0, 0.1))
    ball.set_root_state(lin_vel=(0, 0, -10))
    sim.step(600)
    assert ball.root_pos[0, 2] == pytest.approx(0.022, abs=1e-3)


def test_an_upright_cylinder_stands():
    sim, cylinder = simulate(vecrl.cylinder(0.1, 0.3, mass=2), pos=(0, 0, 0.15))
    sim.step(400)
    assert cylinder.root_pos[0].tolist() == pytest.approx([0, 0, 0.15], abs=1e-3)
    assert cylinder.gravity_local[0].tolist() == pytest.approx([0, 0, -1], abs=1e-3)


def test_a_robot_with_stiff_drives_stands_still_on_its_weight():
    sim, robot = simulate(QUADRUPED, pos=(0, 0, 0.34))
    robot.set_drive(stiffness=500, damping=5)
    robot.set_dof_state(pos=POSE)
    robot.set_dof_targets(POSE)
    sim.step(600)
    sim.step(4)
    assert robot.dof_vel.abs().max() < 0.01
    assert robot.contact_sensor(".*_foot")[0, :, 2].sum() == pytest.approx(15.18 * G, rel=0.01)


def test_no_contact_is_dropped_when_every_shape_touches(tmp_path):
    names = [f"part{index}" for index in range(40)]
    links = [link(name, inertial(), collision('<box size="0.1 0.1 0.1"/>')) for name in names]
    offsets = [f'<origin xyz="{0.2 * (index % 8)} {0.2 * (index // 8)} 0"/>' for index in range(40)]
    joints = [joint(names[0], name, inside=offset) for name, offset in zip(names[1:], offsets[1:], strict=True)]
    sim, raft = simulate(write_urdf(tmp_path, *links, *joints), pos=(0, 0, 0.05))
    sim.step(200)
    sim.step()
    assert raft.contact_force[0, :, 2].tolist() == pytest.approx([G] * 40, rel=0.01)


def test_an_overflow_of_contacts_stops_the_run_and_names_the_setting():
    sim, _ = simulate(vecrl.box((0.5, 0.5, 0.1), mass=10), pos=(0, 0, 0.1), scene={"max_contacts": 3})
    sim.step(5)
    with pytest.raises(vecrl.VecrlError, match="max_contacts=3"):
        sim.step(50)


def test_an_overflow_does_not_depend_on_the_neighbours():
    # Each capsule rests on a different end, so the block has two contacts and each environment only one.
    sim, capsule = simulate(vecrl.capsule(0.05, 0.4, mass=1), 2, pos=(0, 0, 0.249), scene={"max_contacts": 1})
    capsule.set_root_state(quat=(1, 0, 0, 0), envs=[1])
    sim.step(20)
    assert (capsule.contact_force[:, 0, 2] > 5).all()


def test_a_wheel_is_still_posed_right_after_1000_radians(tmp_path):
    sim, robot = wheel(tmp_path)
    robot.set_dof_state(vel=100.0)
    sim.step(2000)
    angle = float(robot.dof_pos[0, 0])
    assert angle == pytest.approx(1000, rel=1e-4)
    assert robot.body_pos[0, 2].tolist() == pytest.approx([math.cos(angle), math.sin(angle), 0], abs=1e-5)


def test_a_drive_never_exceeds_its_effort_limit(tmp_path):
    sim, robot = wheel(tmp_path, limit='<limit effort="5" velocity="100"/>')
    robot.set_drive(stiffness=1000, damping=100)
    robot.set_dof_targets(50.0)
    robot.set_dof_forces(30.0)
    sim.step(100)
    assert robot.dof_force[0, 0] == 5
    assert robot.dof_vel[0, 0] == pytest.approx(5 / 0.5 * 0.5, rel=1e-4)


def test_drive_damping_acts_on_the_speed_at_the_end_of_the_step(tmp_path):
    sim, robot = wheel(tmp_path)
    robot.set_drive(damping=1000)  # explicit damping would diverge beyond 200
    robot.set_dof_state(vel=1.0)
    sim.step()
    speed = 0.5 / (0.5 + 1000 * sim.dt)
    assert robot.dof_vel[0, 0] == pytest.approx(speed, rel=1e-4)
    assert robot.dof_force[0, 0] == pytest.approx(-1000 * speed, rel=1e-4)


def test_dry_friction_slows_a_wheel_at_a_steady_rate(tmp_path):
    sim, robot = wheel(tmp_path, dynamics='<dynamics friction="2"/>')
    robot.set_dof_state(vel=10.0)
    sim.step(200)
    assert robot.dof_vel[0, 0] == pytest.approx(10 - 2 / 0.5, rel=1e-4)


def test_a_force_far_below_the_solvers_tolerance_still_acts():
    sim, ball = simulate(vecrl.sphere(1, mass=1000), ground=None, gravity=False)
    ball.set_body_forces((1e-3, 0, 0))
    sim.step(200)
    assert ball.root_lin_vel[0, 0] == pytest.approx(1e-6, rel=1e-4)


def test_a_force_on_a_fixed_link_acts_at_its_own_centre_of_mass(tmp_path):
    mounted = joint("body", "pack", inside='<origin xyz="0 0.5 0" rpy="0 0 1.5707963"/>')
    pack = link("pack", inertial(origin='<origin xyz="-0.5 0 0"/>'))
    marker = link("marker"), joint("body", "marker", inside='<origin xyz="0 0.5 0"/>')
    urdf = write_urdf(tmp_path, link("body", inertial()), pack, mounted, *marker)
    sim, robot = simulate(urdf, 2, ground=None, gravity=False)
    robot.set_body_forces((10, 0, 0), bodies="pack", envs=[0])
    robot.set_body_forces((10, 0, 0), bodies="marker", envs=[1])
    sim.step(20)
    assert robot.root_lin_vel[:, 0].tolist() == pytest.approx([0.5, 0.5], rel=1e-4)
    assert robot.root_ang_vel[:, 2].tolist() == pytest.approx([0, -2.5], abs=0.01)


def test_forces_are_means_over_the_control_step():
    sim, ball = simulate(vecrl.sphere(0.1, mass=2), pos=(0, 0, 0.11))
    ball.set_root_state(lin_vel=(0, 0, -1))
    sim.step(8)
    impulse = 2 * (ball.root_lin_vel[0, 2].item() + 1 + G * 8 * sim.dt)
    assert impulse > 1
    assert ball.contact_force[0, 0, 2] == pytest.approx(impulse / (8 * sim.dt), rel=1e-4)
