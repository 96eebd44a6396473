"""Contacts between bodies, against closed forms and against MuJoCo's distances."""

import itertools
import math

import mujoco
import numpy as np
import pytest
import torch

import vecrl
from tests.helpers import (
    QUADRUPED,
    G,
    collision,
    inertial,
    joint,
    link,
    same_bits,
    simulate,
    solid,
    write_mjcf,
    write_urdf,
)
from vecrl.physics.model import Model

KINDS = ["sphere", "capsule", "box", "cylinder", "hull"]
PAIRS = list(itertools.combinations_with_replacement(KINDS, 2))
ON_ITS_SIDE = (math.sqrt(0.5), 0, 0, math.sqrt(0.5))


def start(scene, num_envs=1):
    sim = vecrl.Sim(scene, num_envs, "cpu")
    return sim, *map(sim.actor, sim.actor_names)


def largest_speed(sim, steps=200):
    largest = 0.0
    for _ in range(steps):
        sim.step()
        for actor in map(sim.actor, sim.actor_names):
            largest = max(largest, actor.root_lin_vel.abs().max().item(), actor.root_ang_vel.abs().max().item())
    return largest


def reach_along(model, data, geom, direction):
    """The support function of a MuJoCo geom."""
    kind, size = mujoco.mjtGeom(model.geom_type[geom]).name.removeprefix("mjGEOM_"), model.geom_size[geom]
    local = direction @ data.geom_xmat[geom].reshape(3, 3)
    extents = {
        "SPHERE": size[0],
        "CAPSULE": size[0] + size[1] * abs(local[2]),
        "CYLINDER": size[0] * np.hypot(*local[:2]) + size[1] * abs(local[2]),
        "BOX": size @ abs(local),
        "MESH": (model.mesh_vert @ local).max(),
    }
    return data.geom_xpos[geom] @ direction + extents[kind]


@pytest.mark.parametrize("kinds", PAIRS, ids="-".join)
def test_each_pair_pushes_where_and_how_mujoco_measures_it(tmp_path, kinds):
    """With no friction and no speed, the force lies along the normal. Shapes are moved to a known gap."""
    random = np.random.default_rng(0)
    vertices = " ".join(map(str, random.uniform(-0.15, 0.15, 60)))
    forms = {kind: f'type="{kind}" size=".1 .15 .07"' for kind in KINDS} | {"hull": 'type="mesh" mesh="rock"'}
    bodies = "".join(f'<body><freejoint/><geom {forms[kind]} condim="1"/></body>' for kind in kinds)
    rest = '<option gravity="0 0 0" ccd_tolerance="1e-10" ccd_iterations="500"/>'
    rest += f'<asset><mesh name="rock" vertex="{vertices}"/></asset>'
    path = write_mjcf(tmp_path, bodies, rest)
    model = mujoco.MjModel.from_xml_path(str(path))
    data, ends, poses, normals = mujoco.MjData(model), np.zeros(6), [], []
    gaps = np.tile([2e-4, -2e-4, -5e-3], 200)
    for gap in gaps:
        away = random.normal(size=3)
        data.qpos = np.r_[0, 0, 0, random.normal(size=4), 0.5 * away / np.linalg.norm(away), random.normal(size=4)]
        mujoco.mj_normalizeQuat(model, data.qpos)
        mujoco.mj_kinematics(model, data)
        distance = mujoco.mj_geomDistance(model, data, 0, 1, 1, ends)
        data.qpos[7:10] -= (distance - gap) * (ends[3:] - ends[:3]) / distance
        mujoco.mj_kinematics(model, data)
        distance = mujoco.mj_geomDistance(model, data, 0, 1, 1, ends)
        normals.append((ends[3:] - ends[:3]) / distance)
        poses.append(data.qpos.copy())
    poses = np.array(poses)
    sim, first, second = start(vecrl.Scene.from_mjcf(path), len(poses))
    first.set_root_state(quat=poses[:, [4, 5, 6, 3]])
    second.set_root_state(pos=poses[:, 7:10], quat=poses[:, [11, 12, 13, 10]])
    sim.step()
    force = second.contact_force[:, 0].double().numpy()
    size = np.linalg.norm(force, axis=1)
    assert np.array_equal(size > 0, gaps < 0)
    assert torch.equal(first.contact_force, -second.contact_force)
    cosines = (force * normals).sum(1)[gaps < 0] / size[gaps < 0]
    # These poses meet corner to corner, where a search can end at a face that is nearly as shallow as the best one.
    is_exact = bool({"sphere", "capsule"} & set(kinds)) or kinds == ("box", "box")
    assert (cosines > 0.999).mean() > (0.98 if is_exact else 0.6)
    # Any face at those corners is a true normal. Along one, the shapes overlap by no more than they were pushed in.
    overlaps = []
    for pose, push in zip(poses[gaps < 0], (force / np.maximum(size, 1e-30)[:, None])[gaps < 0], strict=True):
        data.qpos = pose
        mujoco.mj_kinematics(model, data)
        overlaps.append(reach_along(model, data, 0, push) + reach_along(model, data, 1, -push))
    assert np.max(overlaps + gaps[gaps < 0]) < 0.004  # within 2 degrees of a face, a normal snaps to that


@pytest.mark.parametrize("lower", ["box", "cylinder", "hull"])
@pytest.mark.parametrize("upper", KINDS)
@pytest.mark.parametrize("quat", [(0, 0, 0.3, 1), ON_ITS_SIDE], ids=["upright", "lying"])
def test_each_shape_rests_on_each_flat_one(tmp_path, lower, upper, quat):
    scene = vecrl.Scene()
    scene.add_ground()
    scene.add_actor("lower", solid(tmp_path, lower, radius=0.4, half_height=0.1, mass=5), pos=(0, 0, 0.1))
    lying = quat == ON_ITS_SIDE or upper == "capsule"
    shape = solid(tmp_path, upper, radius=0.1, half_height=0.1, mass=2)
    scene.add_actor("upper", shape, pos=(0.1, 0.05, 0.301), quat=ON_ITS_SIDE if lying else quat)
    sim, below, above = start(scene)
    sim.step(200)
    rolls = upper == "sphere" or (lying and upper in ("capsule", "cylinder"))  # down the tilt of the soft ground
    assert largest_speed(sim, 50) < (0.02 if rolls else 1e-3)
    assert above.root_pos[0].tolist() == pytest.approx([0.1, 0.05, 0.3], abs=1e-3)
    assert above.contact_force[0, 0].tolist() == pytest.approx([0, 0, 2 * G], abs=0.02)
    assert below.contact_force[0, 0].tolist() == pytest.approx([0, 0, 5 * G], abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["box", "cylinder", "hull"])
def test_a_stack_of_eight_stands_without_jitter(tmp_path, kind):
    """The first is in perfect line. The others are shifted and turned."""
    scene, random = vecrl.Scene(), np.random.default_rng(0)
    scene.add_ground()
    for level in range(8):
        scene.add_actor(f"block{level}", solid(tmp_path, kind, 0.2, 0.05, mass=1), pos=(0, 0, 0.05 + 0.1 * level))
    sim, *blocks = start(scene, 16)
    for block in blocks:
        shift, yaw = random.uniform(-0.03, 0.03, (15, 3)) * (1, 1, 0), random.uniform(-1, 1, (15, 4)) * (0, 0, 1, 1)
        block.set_root_state(block.root_pos[1:].numpy() + shift, yaw, envs=range(1, 16))
    placed = blocks[-1].root_pos.clone()
    sim.step(600)
    assert largest_speed(sim) < 1e-3
    assert (blocks[-1].root_pos - placed)[:, :2].abs().max() < 2e-3
    assert (blocks[-1].root_pos - placed)[:, 2].abs().max() < 8e-3
    assert blocks[0].contact_force[:, 0, 2].tolist() == pytest.approx([G] * 16, rel=0.01)


def test_a_heavy_box_rests_on_a_light_one():
    scene = vecrl.Scene()
    scene.add_ground()
    scene.add_actor("light", vecrl.box((0.4, 0.4, 0.2), 1), pos=(0, 0, 0.1))
    scene.add_actor("heavy", vecrl.box((0.3, 0.3, 0.2), 50), pos=(0, 0, 0.3))
    sim, _, heavy = start(scene)
    sim.step(600)
    assert largest_speed(sim) < 1e-3
    assert heavy.contact_force[0, 0, 2] == pytest.approx(50 * G, rel=1e-3)


@pytest.mark.parametrize("kind", ["box", "cylinder", "hull"])
def test_a_block_slides_on_a_fixed_table_by_the_product_of_their_frictions(tmp_path, kind):
    scene = vecrl.Scene()
    scene.add_actor("table", vecrl.box((6, 6, 0.2), 1), pos=(0, 0, -0.1), fixed_base=True, friction=0.5)
    scene.add_actor("block", solid(tmp_path, kind, 0.25, 0.05, mass=10), pos=(0, 0, 0.05), friction=0.4)
    sim, table, block = start(scene)
    sim.step(100)
    sim.step()
    assert table.contact_force[0, 0].tolist() == pytest.approx([0, 0, -10 * G], abs=0.1)
    block.set_root_state(lin_vel=(1.2, 1.6, 0))
    sim.step(400)
    assert block.root_pos[0, :2].norm() == pytest.approx(4 / (2 * 0.2 * G), rel=0.03)


def test_a_plank_tips_only_once_its_centre_is_past_the_edge():
    scene = vecrl.Scene()
    scene.add_actor("table", vecrl.box((2, 2, 0.2), 1), pos=(-1, 0, -0.1), fixed_base=True)
    scene.add_actor("plank", vecrl.box((1, 0.3, 0.04), 3), pos=(-0.02, 0, 0.02))
    sim, _, plank = start(scene, 2)
    plank.set_root_state(pos=(0.02, 0, 0.02), envs=[1])
    sim.step(300)
    assert plank.gravity_local[0, 2] < -0.9999
    assert plank.root_pos[1, 2] < -0.1


@pytest.mark.parametrize("kinds", PAIRS, ids="-".join)
def test_a_collision_in_free_space_keeps_momentum_and_gains_no_energy(tmp_path, kinds):
    scene, random = vecrl.Scene(), np.random.default_rng(0)
    for name, kind, mass, x in zip("ab", kinds, (1, 3), (-0.3, 0.3), strict=True):
        scene.add_actor(name, solid(tmp_path, kind, 0.1, 0.12, mass), pos=(x, 0.1 * x, 0), gravity=False)
    sim, a, b = start(scene, 64)
    a.set_root_state(quat=random.normal(size=(64, 4)), lin_vel=(2, 0, 0))
    b.set_root_state(quat=random.normal(size=(64, 4)))
    sim.step(80)
    torch.testing.assert_close(a.root_lin_vel + 3 * b.root_lin_vel, torch.tensor([[2.0, 0, 0]] * 64), atol=1e-3, rtol=0)
    assert b.root_lin_vel[:, 0].min() > 0.15
    assert (a.root_lin_vel.square().sum(1) + 3 * b.root_lin_vel.square().sum(1)).max() < 4


@pytest.mark.parametrize("kinds", PAIRS, ids="-".join)
def test_no_pair_touches_at_more_points_than_there_is_room_for(tmp_path, kinds):
    scene, random = vecrl.Scene(), np.random.default_rng(0)
    for name, kind in zip("ab", kinds, strict=True):
        scene.add_actor(name, solid(tmp_path, kind, 0.1, 0.12, 1))
    sim, a, b = start(scene, 5000)
    a.set_root_state(random.uniform(-0.2, 0.2, (5000, 3)), random.normal(size=(5000, 4)))
    sim.step()
    assert b.contact_force.any(2).float().mean() > 0.3
    assert not sim.core.table.fields["dropped_contacts"].any()


def test_a_capsule_lies_still_in_the_groove_between_two_others():
    scene, log = vecrl.Scene(), vecrl.capsule(0.05, 0.4, 1)
    for name, x in (("left", -0.06), ("right", 0.06)):
        scene.add_actor(name, log, pos=(x, 0, 0), quat=ON_ITS_SIDE, fixed_base=True)
    scene.add_actor("top", log, pos=(0, 0.05, 0.081), quat=ON_ITS_SIDE)
    sim, *_, top = start(scene)
    sim.step(200)
    assert largest_speed(sim) < 1e-3
    assert top.root_pos[0].tolist() == pytest.approx([0, 0.05, 0.08], abs=1e-3)


def falling_ball(configure, **platform):
    scene = vecrl.Scene()
    scene.add_ground()
    scene.add_actor("platform", vecrl.box((1, 1, 0.1), 1), pos=(0, 0, 0.5), fixed_base=True, **platform)
    scene.add_actor("ball", vecrl.sphere(0.1, 1), pos=(0, 0, 0.7))
    configure(scene)
    sim, _, ball = start(scene)
    sim.step(300)
    return ball.root_pos[0, 2].item()


def test_filters_between_actors_and_with_the_ground():
    assert falling_ball(lambda scene: None) == pytest.approx(0.65, abs=1e-3)
    assert falling_ball(lambda scene: None, collide=False) == pytest.approx(0.1, abs=1e-3)
    assert falling_ball(lambda scene: scene.exclude_contacts("ball", "platform")) == pytest.approx(0.1, abs=1e-3)
    assert falling_ball(lambda scene: scene.exclude_contacts("ball", "ground"), collide=False) < -5


def scissors(folder, rest_angle=0.6, exclude=None, **options):
    """Two blades on one pivot, which overlap that pivot, and which a drive closes. Returns their angle."""
    blade = collision('<sphere radius="0.05"/>', '<origin xyz="0.5 0 0"/>')
    hinges = [
        joint("pivot", name, "continuous", f'<origin rpy="0 0 {angle}"/><axis xyz="0 0 1"/>')
        for name, angle in (("left", rest_angle / 2), ("right", -rest_angle / 2))
    ]
    links = (
        link("pivot", inertial(), collision('<sphere radius="0.6"/>')),
        link("left", inertial(), blade),
        link("right", inertial(), blade),
    )
    scene = vecrl.Scene()
    scene.add_actor("tool", vecrl.load_asset(write_urdf(folder, *links, *hinges)), fixed_base=True, **options)
    if exclude:
        scene.exclude_contacts("tool", "tool", bodies="left", other_bodies=exclude)
    sim, tool = start(scene)
    tool.set_drive(stiffness=5, damping=1)
    tool.set_dof_targets([-rest_angle / 2, rest_angle / 2])
    sim.step(600)
    assert not tool.contact_force[0, 0].any()  # a parent never touches its children
    return rest_angle + (tool.dof_pos[0, 0] - tool.dof_pos[0, 1]).item()


def test_self_collision_and_its_filters(tmp_path):
    assert scissors(tmp_path, self_collision=True) == pytest.approx(2 * math.asin(0.1), abs=2e-3)
    assert scissors(tmp_path) == pytest.approx(0, abs=1e-3)
    assert scissors(tmp_path, exclude="r.*", self_collision=True) == pytest.approx(0, abs=1e-3)
    assert scissors(tmp_path, rest_angle=0.15, self_collision=True) == pytest.approx(
        0, abs=1e-3
    )  # they overlap at rest


def test_an_actor_that_touches_nothing_changes_no_bit_of_another():
    alone, expected = simulate(QUADRUPED, 2, pos=(0, 0, 0.45))
    scene = vecrl.Scene()
    scene.add_ground()
    scene.add_actor("robot", vecrl.load_asset(QUADRUPED), pos=(0, 0, 0.45))
    scene.add_actor("ball", vecrl.sphere(0.1, 1), pos=(3, 0, 0.8))
    sim, robot, ball = start(scene, 2)
    ball.set_root_state(pos=(0, 0, 0.62), envs=[1])
    sim.step(100)
    alone.step(100)
    assert same_bits(robot.dof_pos[0], expected.dof_pos[0])
    assert not same_bits(robot.dof_pos[1], expected.dof_pos[1])


def test_every_pair_of_many_boxes_gets_its_own_record():
    scene = vecrl.Scene(gravity=(0, 0, 0))
    for index in range(12):
        scene.add_actor(f"box{index}", vecrl.box((0.1, 0.1, 0.1 + 0.01 * index), 1), pos=(index, 0, 0))
    pairs = list(itertools.combinations(range(12), 2))
    sim, *boxes = start(scene, len(pairs))
    for env, (one, other) in enumerate(pairs):
        boxes[one].set_root_state(pos=(other + 0.099, 0, 0), envs=[env])
    sim.step()
    pushed = torch.stack([box.contact_force[:, 0, 0] != 0 for box in boxes], 1)
    assert [tuple(row.nonzero()[:, 0].tolist()) for row in pushed] == pairs


def test_a_scene_has_only_the_pairs_that_can_touch():
    scene = vecrl.Scene()
    scene.add_actor("robot", vecrl.load_asset(QUADRUPED))
    scene.add_actor("marker", vecrl.sphere(0.1, 1), collide=False)
    assert Model(scene.blueprint).collision.pairs == []
    scene.add_actor("wall", vecrl.box((1, 1, 1), 1), fixed_base=True)
    with_one_wall = len(Model(scene.blueprint).collision.pairs)
    scene.add_actor("another", vecrl.box((1, 1, 1), 1), fixed_base=True)
    assert len(Model(scene.blueprint).collision.pairs) == 2 * with_one_wall > 0
