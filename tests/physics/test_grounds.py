"""Planes, height fields and meshes give one answer, and are solid."""

import math

import mujoco
import numpy as np
import pytest
import torch
import trimesh

import vecrl
from tests.helpers import QUADRUPED, G, collision, inertial, joint, link, real_robot, solid, write_mjcf, write_urdf
from vecrl.support.rotations import matrix_from_quat

POSE = {".*thigh.*": 0.8, ".*calf.*": -1.5}
KINDS = ["sphere", "capsule", "box", "cylinder", "hull"]
ON_ITS_SIDE = (math.sqrt(0.5), 0, 0, math.sqrt(0.5))
RISER = 0.05  # the x of the step, which is 15 cm high


def sheet(cells, size=4.0):
    mesh = trimesh.Trimesh([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]], [[0, 1, 2], [0, 2, 3]])
    for _ in range(int(math.log2(cells))):
        mesh = mesh.subdivide()
    return mesh.vertices * size / 2, mesh.faces


def boxes(*bounds):
    mesh = trimesh.util.concatenate([trimesh.creation.box(bounds=np.reshape(box, (2, 3))) for box in bounds])
    return mesh.vertices, mesh.faces


FLAT = {
    "plane": lambda scene, **options: scene.add_ground(**options),
    "field": lambda scene, **options: scene.add_height_field(np.zeros((81, 81)), 0.05, **options),
    "mesh": lambda scene, **options: scene.add_ground_mesh(sheet(32), **options),
    "two triangles": lambda scene, **options: scene.add_ground_mesh(sheet(1, 200), **options),
    "thin tiles": lambda scene, **options: scene.add_ground_mesh(
        boxes(*([x, -2, -0.02, x + 0.25, 2, 0] for x in np.arange(-2, 2, 0.25))), **options
    ),
}
TERRAINS = list(FLAT)[1:]
STEP = {
    "field": lambda scene: scene.add_height_field(0.15 * (np.indices((41, 41))[0] > 20), 0.1),
    "side by side": lambda scene: scene.add_ground_mesh(boxes([-2, -2, -1, RISER, 2, 0], [RISER, -2, -1, 2, 2, 0.15])),
    "on top": lambda scene: scene.add_ground_mesh(boxes([-2, -2, -1, 2, 2, 0], [RISER, -2, 0, 2, 2, 0.15])),
    "sunk in": lambda scene: scene.add_ground_mesh(boxes([-2, -2, -1, 2, 2, 0], [RISER, -1.5, -0.5, 1.5, 1.5, 0.15])),
    "on a plane": lambda scene: (scene.add_ground(), scene.add_ground_mesh(boxes([RISER, -2, 0, 2, 2, 0.15]))),
}


def on(add_ground, asset, num_envs=1, dt=0.005, **placement):
    scene = vecrl.Scene(dt=dt)
    add_ground(scene)
    scene.add_actor("robot", asset, **placement)
    sim = vecrl.Sim(scene, num_envs, "cpu")
    return sim, sim.actor("robot")


def standing(ground, urdf, num_envs=1, dt=0.005):
    sim, robot = on(FLAT[ground], vecrl.load_asset(urdf), num_envs, dt, pos=(0, 0, 0.34))
    robot.set_drive(stiffness=60, damping=2)
    robot.set_parameters(armature=0.01)
    robot.set_dof_state(pos=POSE)
    robot.set_dof_targets(POSE)
    return sim, robot


@pytest.fixture(params=["built-in", "go2"])
def quadruped(request):
    return QUADRUPED if request.param == "built-in" else real_robot(request.param)


def test_a_robot_stands_as_high_on_every_ground(quadruped):
    heights = []
    for ground in FLAT:
        sim, robot = standing(ground, quadruped, 4)
        foot = robot.body_pos[0, robot.find_bodies(".*_foot")[0], :2]
        spots = torch.tensor([[0, 0], [0, 0.013], [0.025, 0.025], [0.037, 0.011]])  # a corner, two edges, and neither
        robot.set_root_state(pos=torch.cat([spots - foot, robot.root_pos[:, 2:]], 1))
        sim.step(600)
        sim.step(4)
        heights += robot.root_pos[:, 2].tolist()
        weight = robot.mass[0].sum().item() * G
        assert robot.contact_sensor(".*_foot")[..., 2].sum(1).tolist() == pytest.approx([weight] * 4, rel=0.002)
    assert max(heights) - min(heights) < 1e-5


def jump_height(ground, urdf, dt):
    sim, robot = standing(ground, urdf, dt=dt)
    for seconds, thigh in ((0.5, 0.8), (0.7, 1.2)):
        robot.set_dof_targets({".*thigh.*": thigh, ".*calf.*": -2 * thigh})
        sim.step(round(seconds / dt))
    robot.set_dof_targets({".*thigh.*": 0.5, ".*calf.*": -1.0})
    peak = 0
    for _ in range(60):
        sim.step(round(0.01 / dt))
        peak = max(peak, robot.root_pos[0, 2].item())
    return peak


@pytest.mark.slow
def test_a_jump_is_as_high_on_every_ground_and_at_every_time_step(quadruped):
    peaks = np.array([[jump_height(ground, quadruped, dt) for ground in FLAT] for dt in (0.005, 0.002, 0.0005)])
    print(f"peak heights, a row for each dt:\n{peaks}")
    assert peaks.min() > 0.45
    assert (np.ptp(peaks, axis=1) / peaks.min(1)).max() < 0.001
    assert np.ptp(peaks) / peaks.min() < 0.03


@pytest.mark.parametrize("ground", FLAT)
def test_a_fast_small_ball_ends_above_the_ground(ground):
    sim, ball = on(FLAT[ground], vecrl.sphere(0.022, mass=0.05), 32)
    places = np.random.default_rng(0).uniform((-1, -1, 0.03), (1, 1, 0.08), (32, 3))
    places[:16, :2] = (places[:16, :2] * 4).round() / 4  # on the corners of cells and tiles
    ball.set_root_state(pos=places, lin_vel=(0, 0, -10))
    sim.step(600)
    assert ball.root_pos[:, 2].tolist() == pytest.approx([0.022] * 32, abs=1e-3)
    assert ball.root_pos[:, :2].numpy() == pytest.approx(places[:, :2], abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("ground", TERRAINS)
@pytest.mark.parametrize("kind", KINDS)
def test_each_shape_slides_over_the_seams_of_a_flat_terrain_as_on_a_plane(tmp_path, ground, kind):
    ends = []
    for name in ("plane", ground):
        asset = solid(tmp_path, kind, 0.2, 0.06, mass=2)
        quat, height = (ON_ITS_SIDE, 0.2) if kind in ("sphere", "capsule") else ((0, 0, 0, 1), 0.06)
        sim, body = on(lambda scene, name=name: FLAT[name](scene, friction=0.1), asset, pos=(-1, 0, height), quat=quat)
        body.set_root_state(lin_vel=(1.5, 0.3, 0))
        sim.step(300)
        ends.append(body.root_pos[0].tolist())
    assert ends[0][0] > 0
    assert ends[1] == pytest.approx(ends[0], abs=0.01)


@pytest.mark.parametrize("kind", ["field", "mesh"])
def test_a_box_on_a_sloping_terrain_holds_or_slides(kind):
    angle = math.radians(20)
    tilt = (0, math.sin(angle / 2), 0, math.cos(angle / 2))
    slopes = {
        "field": lambda scene: scene.add_height_field(-math.tan(angle) * 0.1 * (np.indices((81, 21))[0] - 40), 0.1),
        "mesh": lambda scene: scene.add_ground_mesh(sheet(16, 8), quat=tilt),
    }
    pos = (0.05 * math.sin(angle), 0, 0.05 * math.cos(angle))
    sim, box = on(slopes[kind], vecrl.box((0.5, 0.5, 0.1), 10), 2, pos=pos, quat=tilt)
    box.set_parameters(friction=0.3, envs=[1])
    sim.step(400)
    assert box.root_lin_vel[0].norm() < 2e-4
    slid = (box.root_pos[1] - torch.tensor(pos)).norm().item()
    assert slid == pytest.approx(G * (math.sin(angle) - 0.3 * math.cos(angle)) * 2**2 / 2, rel=0.03)


@pytest.mark.parametrize("ground", STEP)
def test_a_foot_that_swings_into_a_riser_is_stopped_by_a_horizontal_force(tmp_path, ground):
    leg = link("leg", inertial(1, (0.01,) * 3), collision('<sphere radius="0.022"/>'))
    slides = [
        joint(a, b, "prismatic", f'<axis xyz="{axis}"/>')
        for a, b, axis in (("rail", "hip", "1 0 0"), ("hip", "leg", "0 0 1"))
    ]
    asset = vecrl.load_asset(write_urdf(tmp_path, link("rail"), link("hip"), leg, *slides))
    sim, robot = on(STEP[ground], asset, 3, pos=(-0.1, 0, 0.05), fixed_base=True, gravity=False, friction=0.0)
    robot.set_dof_state(vel=[[0.5, 0], [2, 0], [4, 0]])  # at the fastest, its centre goes into the step
    robot.set_dof_forces([20, 0])
    sim.step(400)
    sim.step()
    assert robot.body_pos[:, 2].numpy() == pytest.approx(np.array([[RISER - 0.022, 0, 0.05]] * 3), abs=1e-3)
    assert robot.contact_force[:, 2].numpy() == pytest.approx(np.array([[-20, 0, 0]] * 3), abs=0.01)


@pytest.mark.parametrize("ground", STEP)
@pytest.mark.parametrize("kind", KINDS)
def test_each_shape_pushed_into_the_corner_of_a_step_stays_there(tmp_path, ground, kind):
    quat, height = (ON_ITS_SIDE, 0.1) if kind in ("sphere", "capsule", "cylinder") else ((0, 0, 0, 1), 0.12)
    sim, body = on(
        STEP[ground], solid(tmp_path, kind, 0.1, 0.12, 2), pos=(-0.06, 0.02, height), quat=quat, friction=0.1
    )
    body.set_body_forces((8, 0, 0))
    sim.step(400)
    sim.step(20)
    assert body.root_pos[0].tolist() == pytest.approx([RISER - 0.1, 0.02, height], abs=1.5e-3)
    assert body.contact_force[0, 0].tolist() == pytest.approx([-8, 0, 2 * G], abs=0.05)
    assert body.root_ang_vel.abs().max() < 0.01


@pytest.mark.parametrize("ground", STEP)
@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_long_shape_leans_on_the_nose_of_a_step(tmp_path, ground, kind):
    """Only its middle meets the step, so this needs the ridge."""
    lean, radius = math.radians(65), 0.02
    axis, up = np.array([math.sin(lean), 0, math.cos(lean)]), np.array([-math.cos(lean), 0, math.sin(lean)])
    pos = (RISER, 0.03, 0.15) + radius * up - 0.05 * axis
    quat = (0, math.sin(lean / 2), 0, math.cos(lean / 2))
    sim, rod = on(STEP[ground], solid(tmp_path, kind, radius, 0.26, mass=1), pos=pos, quat=quat)
    sim.step(400)
    nose = torch.tensor([RISER, 0, 0.15]) - rod.root_pos[0]
    axis = torch.tensor([rod.gravity_local[0, 0].abs(), 0, -rod.gravity_local[0, 2]])
    assert (nose[0] * axis[2] - nose[2] * axis[0]).item() == pytest.approx(radius, abs=1e-3)
    assert rod.root_pos[0].tolist() == pytest.approx(pos.tolist(), abs=0.02)
    assert rod.root_lin_vel.abs().max() < 1e-3


@pytest.mark.parametrize("ground", STEP)
def test_a_thin_shin_does_not_pass_through_the_nose_of_a_step(ground):
    quat = (0, math.sin(math.pi / 8), 0, math.cos(math.pi / 8))
    sim, shin = on(STEP[ground], vecrl.capsule(0.01, 0.2, 1), pos=(RISER - 0.02, 0.03, 0.17), quat=quat, gravity=False)
    shin.set_root_state(lin_vel=(2.5, 0, -2.5))
    sim.step(60)
    assert shin.root_pos[0, 0] < RISER
    assert shin.root_pos[0, 2] > 0.15


@pytest.mark.parametrize("ground", STEP)
def test_a_plank_on_a_step_tips_only_once_its_centre_is_past_the_edge(ground):
    sim, plank = on(STEP[ground], vecrl.box((1, 0.4, 0.04), 3), 2, pos=(RISER + 0.02, 0.02, 0.17))
    plank.set_root_state(pos=(RISER - 0.02, 0.02, 0.17), envs=[1])
    sim.step(400)
    assert plank.gravity_local[0, 2] < -0.9999
    assert plank.gravity_local[1, 2] > -0.97
    assert plank.root_ang_vel.abs().max() < 2e-3


def test_a_box_that_lands_on_the_corner_of_a_step_is_not_thrown_sideways():
    block = boxes([-2, -2, -1, 2, 2, 0], [0, 0, 0, 1, 1, 0.3])
    sim, box = on(lambda scene: scene.add_ground_mesh(block), vecrl.box((0.4, 0.4, 0.1), 1), pos=(0, 0, 0.351))
    box.set_root_state(lin_vel=(0, 0, -3))
    sim.step(3)
    assert box.root_lin_vel[0, 2] > -1
    assert box.root_lin_vel[0, :2].norm() < 0.5


def test_a_corner_that_is_exactly_in_a_wall_is_not_thrown_over_it():
    ground = lambda scene: scene.add_height_field(np.indices((4, 4))[0] // 2, 0.5)
    sim, box = on(ground, vecrl.box((0.25, 0.25, 0.25), 1), pos=(-0.125, 0, 0.5), gravity=False)
    sim.step(10)
    assert box.root_lin_vel.abs().max() < 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("ground", FLAT)
def test_no_contact_is_dropped_when_a_limp_robot_lies_on_its_side(ground, quadruped):
    """An overflow would raise. Half buried, every shape touches."""
    sim, robot = on(
        FLAT[ground], vecrl.load_asset(quadruped), 2, pos=(0, 0, 0.2), quat=ON_ITS_SIDE, self_collision=True
    )
    robot.set_parameters(armature=0.01, joint_damping=0.1)
    robot.set_root_state(pos=(0, 0, -0.25), envs=[1])
    sim.step(2)
    sim.reset([1])
    sim.step(800)
    sim.step(10)
    assert robot.contact_force[0].any(1).sum() >= 4
    assert robot.contact_force[0, :, 2].sum() == pytest.approx(robot.mass[0].sum().item() * G, rel=0.01)


@pytest.mark.parametrize(
    ("pos", "quat"),
    [((-2.3549, -1.4669, 0.8787), (0.17, 0.9, 0.37, 0.17)), ((-2.3699, -1.4162, 0.7642), (0.2, 0.91, 0.2, 0.31))],
)
def test_a_plate_that_is_deep_in_the_nose_of_a_stair_comes_out(pos, quat):
    stairs = lambda scene: scene.add_height_field(np.indices((80, 80))[0] // 3 * 0.15, 0.1)
    sim, plate = on(stairs, vecrl.box((0.3, 0.3, 0.04), 1), pos=pos, quat=quat, gravity=False)
    points = trimesh.creation.box((0.295, 0.295, 0.035)).subdivide_to_size(0.01).vertices

    def is_buried():
        placed = points @ matrix_from_quat(plate.root_quat[0]).T + plate.root_pos[0].numpy()
        return (sim.ground_height(placed[:, :2]).numpy() > placed[:, 2]).any()

    assert is_buried()
    sim.step(200)
    assert not is_buried()


@pytest.mark.parametrize(
    "ground",
    [
        lambda scene: scene.add_height_field(np.indices((40, 40)).max(0) // 20, 0.1),
        lambda scene: scene.add_ground_mesh(boxes([-2, -2, -1, 2, 2, 0], [0, -2, 0, 1, 1, 1], [-2, 0, 0, 0, 1, 1])),
        lambda scene: scene.add_ground_mesh(boxes([-2, -2, -1, 2, 2, 0], [0, -2, -1, 1, 2, 1], [-2, 0, -1, 2, 1, 1])),
    ],
    ids=["field", "abutting", "overlapping"],
)
def test_an_inside_corner_pushes_back_and_not_up(ground):
    sim, ball = on(ground, vecrl.sphere(0.022, 1), pos=(-0.1, -0.1, 0.5), gravity=False)
    ball.set_root_state(lin_vel=(3, 3, 0))
    sim.step(60)
    assert ball.root_pos[0, :2].max() < -0.02
    assert ball.root_pos[0, 2] == pytest.approx(0.5, abs=1e-3)
    sim, box = on(ground, vecrl.box((0.2, 0.2, 0.5), 2), pos=(-0.1, -0.1, 0.25))
    for _ in range(30):
        sim.step()
        assert box.root_lin_vel.norm() < 0.06  # a step of free fall


@pytest.mark.parametrize("size", [(0.08, 0.04), (0.013, 0.2)], ids=["wheel", "shin"])
def test_a_cylinder_feels_rough_ground_wherever_its_rim_is_in_it(size):
    random, (radius, length) = np.random.default_rng(0), size
    rough = lambda scene: scene.add_height_field(random.uniform(0, 0.05, (80, 80)), 0.1)
    sim, cylinder = on(rough, vecrl.cylinder(radius, length, 1), 1000, gravity=False, friction=0.0)
    cylinder.set_root_state(quat=random.normal(size=(1000, 4)))
    angles = np.linspace(0, 2 * math.pi, 100)
    rims = np.array([(radius * np.cos(a), radius * np.sin(a), z) for a in angles for z in (-length / 2, length / 2)])
    places = random.uniform((-3, -3, 0), (3, 3, 0), (1000, 3))
    points = np.array([rims @ matrix_from_quat(quat).T for quat in cylinder.root_quat]) + places[:, None]
    places[:, 2] = (sim.ground_height(points[..., :2]).numpy() - points[..., 2]).max(1) - 1e-3
    cylinder.set_root_state(pos=places)
    sim.step()
    assert (cylinder.contact_force[:, 0, 2] > 0).all()


def test_a_box_rests_on_bumps_that_its_corners_miss():
    heights = np.zeros((21, 21))
    heights[[8, 8, 12, 12], [8, 12, 8, 12]] = 0.05
    sim, box = on(lambda scene: scene.add_height_field(heights, 0.1), vecrl.box((0.8, 0.8, 0.1), 5), pos=(0, 0, 0.11))
    sim.step(300)
    assert box.root_pos[0].tolist() == pytest.approx([0, 0, 0.1], abs=1e-3)
    assert box.root_ang_vel.abs().max() < 1e-3


def test_a_ball_rests_under_a_bridge_and_on_it():
    bridge = boxes([-2, -2, -1, 2, 2, 0], [-1, -1, 0.5, 1, 1, 0.7])
    sim, ball = on(lambda scene: scene.add_ground_mesh(bridge), vecrl.sphere(0.1, 1), 2, pos=(0, 0, 0.2))
    ball.set_root_state(lin_vel=(0, 0, 3), envs=[0])  # it hits the underside
    ball.set_root_state(pos=(0, 0, 1), envs=[1])
    sim.step(400)
    assert ball.root_pos[:, 2].tolist() == pytest.approx([0.1, 0.8], abs=1e-3)
    points = [[0, 0, 0.3], [0, 0, 0.6], [0, 0, 2], [0, 0, -0.3], [1.5, 0, 2]]
    assert sim.ground_height(points).tolist() == pytest.approx([0, 0.7, 0.7, 0, 0], abs=1e-6)
    assert sim.ground_height([0, 0]).item() == pytest.approx(0.7)


def test_what_rolls_off_the_edge_falls_beside_the_solid():
    sim, ball = on(FLAT["field"], vecrl.sphere(0.1, 1), pos=(2.2, 0, -0.5))
    ball.set_root_state(lin_vel=(-1, 0, 0))
    sim.step(150)
    assert ball.root_pos[0, 0] > 2.09
    assert ball.root_pos[0, 2] < -2


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_shapes_thrown_onto_rough_steps_end_on_the_surface(tmp_path, kind):
    random = np.random.default_rng(0)
    heights = np.kron(random.uniform(0, 0.25, (20, 20)), np.ones((4, 4))) + random.uniform(0, 0.03, (80, 80))
    heights[[0, -1]] = heights[:, [0, -1]] = 2
    sim, body = on(lambda scene: scene.add_height_field(heights, 0.1), solid(tmp_path, kind, 0.06, 0.15, 1), 200)
    places = random.uniform((-2, -2, 0.5), (2, 2, 1), (200, 3))
    body.set_root_state(
        places, random.normal(size=(200, 4)), random.normal(size=(200, 3)), random.normal(size=(200, 3))
    )
    for _ in range(100):
        sim.step(8)
        assert body.root_lin_vel.norm(dim=1).max() < 6  # no faster than its fall
    sim.step(800)
    clearance = body.root_pos[:, 2] - sim.ground_height(body.root_pos[:, :2])
    assert clearance.min() > 0.058
    if kind in ("box", "hull"):  # the others roll on
        assert body.root_ang_vel.norm(dim=1).quantile(0.9) < 0.01


def test_heights_of_a_field_with_steps():
    random = np.random.default_rng(0)
    heights = random.integers(0, 4, (9, 14)) * 0.1
    sim, _ = on(lambda scene: scene.add_height_field(heights, 0.2, (3, -1, 0.5), max_slope=0), vecrl.sphere(1, 1))
    cells = random.uniform(-2, (10, 15), (50, 300, 2))
    nearest = np.clip(cells.round().astype(int), 0, (8, 13))
    found = sim.ground_height((cells - (4, 6.5)) * 0.2 + (3, -1))
    is_over_it = ((cells > 0) & (cells < (8, 13))).all(-1)
    expected = np.where(is_over_it, 0.5 + heights[nearest[..., 0], nearest[..., 1]], -9.5)
    clear_of_the_rim = (np.minimum(abs(cells), abs(cells - (8, 13))) > 0.003).all(-1)
    assert found.numpy()[clear_of_the_rim] == pytest.approx(expected[clear_of_the_rim], abs=1e-6)
    corners = sim.ground_height([[2.2, -2.3], [3.8, 0.3]])
    assert corners.tolist() == pytest.approx([0.5 + heights[0, 0], 0.5 + heights[-1, -1]])


@pytest.mark.parametrize("shape", [vecrl.cylinder, vecrl.capsule])
def test_a_wheel_rolls_over_flush_boxes_as_over_one(shape, caplog):
    tiles = [(i, j, 0.2 + 0.1 * ((i + j) % 3)) for i in range(-1, 15) for j in range(-1, 12)]
    boxes = [trimesh.creation.box((0.3, 0.3, h)).apply_translation((0.3 * i, 0.3 * j, -h / 2)) for i, j, h in tiles]
    mesh, yaws = trimesh.util.concatenate(boxes), np.linspace(0, 0.8, 8)
    sim, wheel = on(lambda scene: scene.add_ground_mesh((mesh.vertices, mesh.faces)), shape(0.1, 0.1, 2), len(yaws))
    cosine, sine, zero = np.cos(yaws), np.sin(yaws), 0 * yaws
    wheel.set_root_state((0, 0, 0.1), np.c_[np.cos(yaws / 2), np.sin(yaws / 2), np.sin(yaws / 2), np.cos(yaws / 2)])
    sim.step(100)
    wheel.set_root_state(lin_vel=4 * np.c_[cosine, sine, zero], ang_vel=40 * np.c_[-sine, cosine, zero])
    for _ in range(200):
        sim.step()
        assert wheel.contact_force[:, 0, 2].numpy() == pytest.approx(2 * G, rel=0.01)
    assert not caplog.messages


def test_a_gap_between_two_flat_sheets_is_a_drop():
    square, faces = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]]), np.array([[0, 1, 2], [0, 2, 3]])
    sheets = np.r_[square, square + np.array([2, 0, 0])], np.r_[faces, faces + 4]
    sim, _ = on(lambda scene: scene.add_ground_mesh(sheets), vecrl.sphere(1, 1))
    points = np.array([[x, 0.5, 0.3] for x in (-0.1, 0.5, 1.5, 2.5, 3.1)])
    assert sim.ground_height(points).tolist() == sim.ground_height(points[:, :2]).tolist() == [-10, 0, -10, 0, -10]


def test_heights_over_the_fixed_shapes_of_an_mjcf_scene_are_mujocos(tmp_path):
    bodies = """<geom type="plane" size="0 0 1"/><geom type="box" size=".5 .4 .1" pos="0 0 .1" euler="5 0 30"/>
        <geom type="box" size=".3 .3 .1" pos=".3 0 .2"/><geom type="box" size="1 .5 .05" pos="0 0 2"/>
        <geom type="cylinder" size=".2 .3" pos="-1 1 .3"/><geom size=".3" pos="1 1 0"/>
        <body name="step" pos="1 -1 0"><geom type="capsule" size=".1 .3" euler="90 0 0"/></body>
        <body pos="9 9 9"><freejoint/><geom size=".1"/></body>"""
    path = write_mjcf(tmp_path, bodies)
    model = mujoco.MjModel.from_xml_path(str(path))
    data, sim = mujoco.MjData(model), vecrl.Sim(vecrl.Scene.from_mjcf(path), 1, "cpu")
    mujoco.mj_forward(model, data)
    for height in (1.0, 5.0):  # under the roof, and over it
        points = np.c_[np.random.default_rng(0).uniform(-1.5, 1.5, (2000, 2)), np.full(2000, height)]
        expected = [height - mujoco.mj_ray(model, data, point, [0, 0, -1], None, 1, -1, None) for point in points]
        errors = abs(sim.ground_height(points[:, : 3 if height == 1 else 2]).numpy() - expected)
        assert np.quantile(errors, 0.995) < 0.003


def test_heights_of_an_mjcf_field_and_plane_are_mujocos(tmp_path):
    random = np.random.default_rng(0)
    elevation = " ".join(map(str, random.uniform(0, 1, 7 * 11)))
    field = f'<asset><hfield name="hills" nrow="7" ncol="11" size="2 1 .4 .1" elevation="{elevation}"/></asset>'
    grounds = '<geom type="hfield" hfield="hills" pos=".3 .1 0" euler="0 0 25"/>'
    grounds += '<geom type="plane" size="0 0 1" euler="4 3 0"/>'
    path = write_mjcf(tmp_path, f'{grounds}<body pos="9 9 9"><freejoint/><geom size=".1"/></body>', field)
    model = mujoco.MjModel.from_xml_path(str(path))
    data, points = mujoco.MjData(model), random.uniform(-3, 3, (2000, 2))
    mujoco.mj_forward(model, data)
    expected = [5 - mujoco.mj_ray(model, data, [*point, 5], [0, 0, -1], None, 1, -1, None) for point in points]
    found = vecrl.Sim(vecrl.Scene.from_mjcf(path), 1, "cpu").ground_height(points)
    assert found.numpy() == pytest.approx(expected, abs=1e-5)


def test_a_body_that_is_nowhere_reads_no_memory_outside_the_terrain():
    sim, box = on(STEP["field"], vecrl.box((0.2, 0.2, 0.2), 1), 4, pos=(1, 0, 0.25))
    box.set_root_state(pos=[[math.nan, 0, 0], [1e30, -1e30, -1], [0, math.inf, -math.inf]], envs=[0, 1, 2])
    sim.step(100)
    assert box.root_pos[3].tolist() == pytest.approx([1, 0, 0.25], abs=1e-3)
    assert sim.ground_height(box.root_pos).isnan().tolist() == [True, False, True, False]
