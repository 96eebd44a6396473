import math

import mujoco
import numpy as np
import pytest
import torch

import vecrl
from tests.helpers import same_bits, solid, write_mjcf
from vecrl.assets.description import Pose

MM = 1e-3
KINDS = ("sphere", "capsule", "box", "cylinder", "hull")


def looking(build, sensor, num_envs=1, device="cpu", **overrides):
    """A task in which the weightless ball "eye" carries what `sensor` makes."""

    class Looking(vecrl.VecTask):
        def create_scene(self, scene):
            scene = build(scene) or scene
            scene.add_actor("eye", vecrl.sphere(0.05, 1), gravity=False, collide=False)
            return scene

        def setup(self):
            self.eye, self.num_actions = self.sim.actor("eye"), 1
            self.sensor = sensor(self)

        def pre_physics_step(self, actions):
            pass

        def compute_rewards(self):
            return {"none": self.actions[:, 0]}

        def compute_observations(self):
            return {"rays": self.sensor.read()}

    return vecrl.make(Looking, num_envs, device, overrides={"rewards.none": 0, **overrides})


def rays_from(origins, directions, **options):
    return lambda task: vecrl.RaySensor(task, task.eye, "sphere", directions, origins=origins, **options)


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def mujoco_distances(model, origins, directions, far):
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    found = [mujoco.mj_ray(model, data, o, d, None, 1, -1, None) for o, d in zip(origins, directions, strict=True)]
    return np.where(np.less(found, 0), far, np.minimum(found, far))


def assert_agree(task, model, origins, directions, least_hits):
    """Where they differ, the ray must graze an edge: MuJoCo's own answer changes when it moves by 0.02 mm."""
    far, ours = task.sensor._max_range, task.sensor.read()[0].cpu().numpy()
    theirs = mujoco_distances(model, origins, directions, far)
    wrong = np.flatnonzero(np.abs(ours - theirs) > MM)
    shifts = 2e-5 * np.vstack([np.eye(3), -np.eye(3)])
    shifted = [mujoco_distances(model, origins[wrong] + shift, directions[wrong], far) for shift in shifts]
    assert ((ours[wrong] > np.min(shifted, 0) - MM) & (ours[wrong] < np.max(shifted, 0) + MM)).all()
    assert len(wrong) <= len(ours) / 1000
    assert least_hits <= (theirs < far).mean() < 1


def rays_at(centre, spread, distance, count=4000):
    random = np.random.default_rng(0)
    origins = centre + unit(random.normal(size=(count, 3))) * random.uniform(0, distance, (count, 1))
    return origins, unit(centre + random.uniform(-1, 1, (count, 3)) * spread - origins)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("kind", KINDS)
def test_every_shape_agrees_with_mujoco_from_outside_and_inside(kind, device, tmp_path):
    asset, pos, quat = solid(tmp_path, kind, 0.2, 0.3, 1), np.array([1, -2, 0.5]), unit(np.array([0.3, -0.5, 0.2, 0.8]))
    origins, directions = rays_at(pos, 0.4, 3)
    build = lambda scene: scene.add_actor("thing", asset, pos, quat, fixed_base=True)
    task = looking(build, rays_from(origins, directions), device=device)
    size = {"sphere": "0.2", "box": "0.2 0.2 0.3"}.get(kind, "0.2 0.3")
    form = 'type="mesh" mesh="prism"' if kind == "hull" else f'type="{kind}" size="{size}"'
    assets = '<asset><mesh file="prism.stl"/></asset>' * (kind == "hull")
    geom = f'<geom {form} pos="{" ".join(map(str, pos))}" quat="{" ".join(map(str, np.roll(quat, 1)))}"/>'
    assert_agree(task, mujoco.MjModel.from_xml_path(str(write_mjcf(tmp_path, geom, assets))), origins, directions, 0.2)


@pytest.mark.parametrize("kind", KINDS)
def test_rays_along_the_axes_give_closed_forms_even_from_far_away(kind, tmp_path):
    build = lambda scene: scene.add_actor("thing", solid(tmp_path, kind, 0.02, 0.03, 1), fixed_base=True)
    starts, along = [(0, 90, 0), (0, 0, 90), (0.021, 0, 90)], [(0, -1, 0), (0, 0, -5), (0, 0, -1)]
    top = {"sphere": 0.02, "capsule": 0.05}.get(kind, 0.03)
    task = looking(build, rays_from(starts, along, max_range=100))
    assert task.sensor.read()[0].tolist() == pytest.approx([90 - 0.02, 90 - top, 100], abs=MM / 10)


def test_a_tilted_plane_and_a_height_field_of_an_mjcf_file_agree_with_mujoco(tmp_path):
    heights = np.random.default_rng(1).random((23, 37))
    field = f'<hfield name="h" nrow="23" ncol="37" size="3 2 0.4 9" elevation="{" ".join(map(str, heights.ravel()))}"/>'
    grounds = (
        '<geom type="hfield" hfield="h" pos="0.3 0 0"/><geom type="plane" size="0 0 1" euler="3 2 0" pos="0 0 -1"/>'
    )
    file = write_mjcf(
        tmp_path, grounds + '<body pos="0 0 1"><freejoint/><geom size="0.2"/></body>', f"<asset>{field}</asset>"
    )
    origins, directions = rays_at(np.array([0, 0, 0.2]), (3, 2, 0.5), 5)
    origins[:, 2] = np.abs(origins[:, 2]) / 3 + 0.45
    task = looking(lambda scene: vecrl.Scene.from_mjcf(file, dt=scene.dt), rays_from(origins, directions))
    assert_agree(task, mujoco.MjModel.from_xml_path(str(file)), origins, directions, 0.4)


def test_stairs_agree_with_boxes_in_mujoco(tmp_path):
    heights = np.repeat(0.15 * (1 + np.arange(60) // 3)[:, None], 41, axis=1)
    edges = [-2.95, *(-3 + 0.3 * np.arange(1, 20))]
    boxes = "".join(
        f'<geom type="box" pos="{(x + 2.95) / 2} 0 0" size="{(2.95 - x) / 2} 2 {0.15 * (step + 1)}"/>'
        for step, x in enumerate(edges)
    )
    origins, directions = rays_at(np.array([0, 0, 1.5]), (3, 2, 2), 6)
    origins[:, 2] = np.abs(origins[:, 2]) / 3 + np.clip(0.5 * origins[:, 0] + 1.7, 0.1, 3.1)

    def build(scene):
        scene.add_ground()
        scene.add_height_field(heights, 0.1)

    model = mujoco.MjModel.from_xml_path(str(write_mjcf(tmp_path, boxes + '<geom type="plane" size="0 0 1"/>')))
    assert_agree(looking(build, rays_from(origins, directions)), model, origins, directions, 0.4)


def test_a_ground_mesh_with_an_overhang_agrees_with_mujoco(tmp_path):
    import trimesh

    ring = trimesh.creation.torus(1.5, 0.4).apply_transform(trimesh.transformations.rotation_matrix(1, (1, 0.3, 0)))
    ring.apply_translation((0, 0, 3)).export(tmp_path / "ring.stl")
    origins, directions = rays_at(np.array([0, 0, 3]), 1.5, 2.9)

    def build(scene):
        scene.add_ground()
        scene.add_ground_mesh(tmp_path / "ring.stl")

    geoms = '<geom type="mesh" mesh="ring"/><geom type="plane" size="0 0 1"/>'
    model = mujoco.MjModel.from_xml_path(str(write_mjcf(tmp_path, geoms, '<asset><mesh file="ring.stl"/></asset>')))
    assert_agree(looking(build, rays_from(origins, directions)), model, origins, directions, 0.4)


def test_no_ray_slips_through_the_corners_and_edges_of_a_terrain():
    x, y = np.meshgrid(0.05 * np.arange(-60, 61), 0.05 * np.arange(-60, 61))
    aims = np.stack([x, y, 0.2 * x], -1).reshape(-1, 3)
    build = lambda scene: scene.add_height_field(np.repeat(0.02 * np.arange(-40, 41)[:, None], 81, axis=1), 0.1)
    for offset in ((0, 0, 1), (1, 1, 1), (-2, 0, 0.3)):
        task = looking(build, rays_from(aims + offset, np.negative(offset)))
        assert (task.sensor.read() - math.hypot(*offset)).abs().max() < MM / 10


def test_a_lidar_fans_from_right_to_left_and_turns_with_each_environments_link():
    wall = lambda scene: scene.add_actor("wall", vecrl.box((100, 1, 100), 1), (0, 2.5, 0), fixed_base=True)
    lidar = lambda task: vecrl.RaySensor.lidar(task, task.eye, "sphere", beams=6, fov=math.pi, elevations=[0, 0.5])
    task = looking(wall, lidar, 2)
    task.reset_envs = lambda envs: task.eye.set_root_state(pos=(0, -0.5, 0), quat=(0, 0, 1, 0), envs=[1])
    task.reset()
    slant = 1 / np.outer(np.cos([0, 0.5]), np.sin(np.radians([15, 45, 75])))
    nothing = np.full((2, 3), 10)
    expected = [np.hstack([nothing, 2 * slant]), np.hstack([2.5 * slant[:, ::-1], nothing]).clip(0, 10)]
    assert task.sensor.read().numpy() == pytest.approx(np.array(expected), abs=1e-4)


def test_a_depth_camera_reads_depth_from_the_top_left():
    def build(scene):
        scene.add_actor("wall", vecrl.box((1, 100, 100), 1), (3.5, 0, 0), fixed_base=True)
        scene.add_actor("up and left", vecrl.box((1, 9, 9), 1), (2.5, 4.5, 4.5), fixed_base=True)

    camera = lambda task: vecrl.RaySensor.depth_camera(task, task.eye, "sphere", width=6, height=4, max_range=3.1)
    expected = np.full((4, 6), 3.0)
    expected[:2, :3] = 2
    assert looking(build, camera).sensor.read()[0].numpy() == pytest.approx(expected, abs=1e-5)


def test_a_site_and_an_offset_carry_the_sensor_which_sees_its_limbs_but_not_its_own_body(tmp_path):
    limb = '<body pos="0 0 -0.5"><joint/><geom size="0.1"/></body>'
    site = '<site name="mount" pos="0 0 0.1" euler="0 90 0"/>'
    file = write_mjcf(tmp_path, f'<body name="bot" pos="0 0 2"><freejoint/><geom size="0.3"/>{site}{limb}</body>')

    def build(scene):
        scene.add_ground()
        scene.add_actor("bot", vecrl.load_asset(file))
        scene.add_actor("marker", vecrl.sphere(0.1, 1), (0, 0, 1), collide=False)

    for sees_self, expected in ((True, 0.45), (False, 2.05)):
        turned = {"pos": (0.05, 0, 0), "quat": (0, 0, 1, 0), "sees_self": sees_self}
        sensor = lambda task, turned=turned: vecrl.RaySensor(task, task.sim.actor("bot"), "mount", (-1, 0, 0), **turned)
        assert looking(build, sensor).sensor.read().item() == pytest.approx(expected, abs=1e-5)


def falling(num_envs=2, **options):
    task = looking(lambda scene: scene.add_ground(), rays_from((0, 0, 5), [(0, 0, -1)] * 500, **options), num_envs)
    task.eye.set_root_state(lin_vel=(0, 0, -1))
    return task


def test_readings_hold_for_their_period_and_a_reset_takes_new_ones():
    task, seen = falling(period=0.06), []
    for step in range(7):
        if step == 4:
            task.reset([1])
        seen.append(task.step(torch.zeros(2, 1))[0]["actor"][:, 0].tolist())
    first, second = np.array(seen).T
    assert first == pytest.approx([5, 5, 4.94, 4.94, 4.94, 4.88, 4.88], abs=1e-5)
    assert second == pytest.approx([5, 5, 4.94, 4.94, 5, 5, 5], abs=1e-5)


def test_noise_is_uniform_new_each_time_and_part_of_the_saved_state():
    task, actions = falling(noise=0.1, period=0.04), torch.zeros(2, 1)
    first, state = task.sensor.read(), task.state_dict()
    assert same_bits(first, task.sensor.read())
    assert (first.mean(), first.std(), first.max()) == pytest.approx((5, 0.1 / 3**0.5, 5.1), abs=0.005)
    later = [task.step(actions)[0]["actor"] for _ in range(3)]
    assert np.abs(np.corrcoef([first[0], first[1], later[1][0]]) - np.eye(3)).max() < 0.15
    task.load_state_dict(state)
    assert all(same_bits(task.step(actions)[0]["actor"], before) for before in later)


def test_readings_stay_within_the_range_and_a_miss_has_no_noise():
    assert (falling(min_range=6, noise=0.1).sensor.read() == 6).all()
    assert (falling(max_range=4.99, noise=0.1).sensor.read() == 4.99).all()


def test_the_drawn_rays_end_on_what_they_met():
    tilted = {"pos": (0, 0, 1), "quat": (0, 0.2, 0, 0.98), "width": 8, "height": 8, "max_range": 4}
    camera = lambda task: vecrl.RaySensor.depth_camera(task, task.eye, "sphere", **tilted)
    sensor = looking(lambda scene: scene.add_ground(), camera).sensor
    mount = Pose.of((3, 4, 0), (0, 0, 0.6, 0.8))
    lines = sensor.segments(np.r_[mount.pos, mount.quat], sensor.readings[0].numpy())
    assert 16 < len(lines) < 64
    assert np.abs(lines[:, 0] - (3, 4, 1)).max() < 1e-6
    assert np.abs(lines[:, 1, 2]).max() < 1e-5


@pytest.mark.parametrize(
    ("sensor", "message"),
    [
        (rays_from((0, 0, 0), (0, 0, 0)), "one of the directions is zero"),
        (rays_from([(0, 0, 0)] * 2, [(1, 0, 0)] * 3), "with the same rays in both"),
        (rays_from((0, 0), (1, 0)), r"must be \(3,\)"),
        (rays_from((0, 0, 0), (1, 0, math.nan)), "finite numbers"),
        (rays_from((0, 0, 0), (1, 0, 0), min_range=3, max_range=2), "max_range must be above 3"),
        (rays_from((0, 0, 0), (1, 0, 0), noise=-1), "noise must be at least 0"),
        (lambda task: vecrl.RaySensor(task, task.eye, "head", (1, 0, 0)), "Valid names: sphere"),
        (lambda task: vecrl.RaySensor(task, "eye", "sphere", (1, 0, 0)), "one of its actors"),
        (lambda task: vecrl.RaySensor.lidar(task, task.eye, "sphere", fov=360), "in radians"),
        (lambda task: vecrl.RaySensor.depth_camera(task, task.eye, "sphere", fov=87), "in radians"),
    ],
)
def test_bad_arguments_are_refused(sensor, message):
    with pytest.raises(vecrl.VecrlError, match=message):
        looking(lambda scene: scene.add_ground(), sensor)
