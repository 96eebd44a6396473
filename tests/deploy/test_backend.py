"""Whatever a task does to the simulator, MuJoCo answers as vecrl's own engine does."""

import itertools

import numpy as np
import pytest
import torch

import vecrl
from tests.env.drifter import Drifter
from tests.helpers import inertial, joint, link, write_mjcf, write_urdf
from vecrl.mujoco_bridge.backend import take_over

pytestmark = pytest.mark.slow

EACH = torch.tensor([0.5, 1.0, 1.5])  # a factor for each environment
ROD = '<collision><origin xyz="0.15 0 0"/><geometry><box size="0.2 0.04 0.04"/></geometry></collision>'
RINK = """<geom type="plane" size="0 0 1"/><body name="wall" pos="0 2 .1"><geom type="box" size=".05 .5 .1"/></body>
<body name="puck" pos="0 0 .05"><freejoint/><geom type="box" size=".1 .1 .05"/></body>"""


def arm(folder, root="base"):
    """Three rods in a row, which turn about y. The last has a tip fixed to it."""
    names, ahead = (root, "upper", "lower", "hand"), '<origin xyz="0.3 0 0"/><axis xyz="0 1 0"/>'
    links = [link(name, inertial(0.5, origin='<origin xyz="0.15 0 0"/>') + ROD) for name in (*names, "tip")]
    joints = [joint(parent, child, "continuous", ahead) for parent, child in itertools.pairwise(names)]
    tip = joint("hand", "tip", inside='<origin xyz="0.1 0.05 0" rpy="0 0 1"/>')
    return vecrl.load_asset(write_urdf(folder, *links, *joints, tip))


def both(create_scene, start=lambda sim: None, each_step=lambda sim, step: None, steps=20, **hooks):
    """Returns the simulator of each engine, after the same steps."""

    class Sandbox(vecrl.VecTask):
        def setup(self):
            self.num_actions, self.count = 1, 0

        def pre_physics_step(self, actions):
            each_step(self.sim, self.count)
            self.count += 1

        def compute_rewards(self):
            return {"none": self.actions[:, 0]}

        def compute_observations(self):
            return {"actions": self.actions}

    kind = type("Sandbox", (Sandbox,), {"create_scene": lambda self, scene: create_scene(scene), **hooks})
    overrides = {"rewards.none": 1.0, "sim.dt": 0.005, "sim.decimation": 4}
    tasks = [vecrl.make(kind, len(EACH), "cpu", overrides=overrides) for _ in range(2)]
    take_over(tasks[1], threads=1)
    for task in tasks:
        task.reset()
        task.count = 0
        start(task.sim)
        for _ in range(steps):
            task.step(torch.zeros(len(EACH), 1))
    return [task.sim for task in tasks]


def alike(sims, actor, read, tolerance, spread=None):
    """The environments must differ by more than `spread`, or else the test would show nothing."""
    ours, theirs = (read(sim.actor(actor)) if callable(read) else getattr(sim.actor(actor), read) for sim in sims)
    np.testing.assert_allclose(theirs, ours, atol=tolerance)
    assert (ours.amax(0) - ours.amin(0)).max() > (10 * tolerance if spread is None else spread)


def test_obstacles_are_where_each_environment_put_them():
    def scene(scene):
        scene.add_actor("ramp", vecrl.box((1.0, 1.0, 0.1), mass=1.0), fixed_base=True)
        scene.add_actor("ball", vecrl.sphere(0.05, mass=1.0), pos=(0, 0, 0.2))

    def start(sim):
        tilt = torch.stack([0 * EACH, 0.1 * EACH, 0 * EACH, 1 + 0 * EACH], dim=1)
        sim.actor("ramp").set_root_state(pos=EACH[:, None] * torch.tensor([0, 0, 0.05]), quat=tilt)

    sims = both(scene, start)
    alike(sims, "ball", "root_pos", 3e-3)
    alike(sims, "ramp", "contact_force", 0.1, spread=0.3)


@pytest.mark.parametrize("root", ["base", "world"])
def test_two_driven_actors_take_integrated_targets_speeds_and_forces(tmp_path, root):
    def scene(scene):
        for place, name in enumerate(("left", "right")):
            scene.add_actor(name, arm(tmp_path, root), pos=(0, place, 2), fixed_base=True)

    def each_step(sim, step):
        left, right = sim.actor("left"), sim.actor("right")
        left.set_drive(stiffness=(40 + step) * EACH[:, None], damping=2.0, strength=0.8)
        left.set_dof_targets(left.dof_targets - 0.02, delay=0.03 * EACH * (step % 3))
        left.set_root_state(pos=EACH[:, None] * torch.tensor([0, 0, 2.0]), quat=(0, 0.3, 0, 1))
        right.set_drive(damping=3.0, effort_limit=6.0)
        right.set_dof_velocity_targets(-EACH[:, None].expand(-1, 3))
        right.set_dof_forces([-3.0, 0.0, 0.5])

    sims = both(scene, each_step=each_step)
    for name in ("left", "right"):
        alike(sims, name, "dof_pos", 2e-3)
        alike(sims, name, "dof_force", 0.05, spread=0.1)
    alike(sims, "left", "dof_targets", 1e-6)


def test_an_actuator_model_runs_before_each_physics_step(tmp_path):
    def substep(self):
        robot = self.sim.actor("arm")
        robot.set_dof_forces(-20 * EACH[:, None] * robot.dof_pos - 0.1 * robot.dof_vel)

    sims = both(lambda scene: scene.add_actor("arm", arm(tmp_path), fixed_base=True), pre_physics_substep=substep)
    alike(sims, "arm", "dof_pos", 1e-3)
    alike(sims, "arm", "dof_force", 0.01)


@pytest.mark.parametrize("local", [False, True])
def test_forces_on_links_and_an_imu(tmp_path, local):
    def start(sim):
        robot = sim.actor("arm")
        robot.set_drive(stiffness=5.0, damping=0.2)
        robot.set_parameters(mass=EACH[:, None], com=(0.1, 0.02, 0.03), bodies="hand")
        robot.set_body_forces((1.0, 0, 2.0), (0, 0.1, 0.1), local, bodies=["hand", "tip"])
        robot.set_body_forces((0, 1.0, -3.0), local=local, points=(0.1, 0.1, 0), bodies="upper")
        robot.imu("tip")

    sims = both(lambda scene: scene.add_actor("arm", arm(tmp_path), gravity=False), start, steps=12)
    alike(sims, "arm", "body_pos", 2e-3)
    alike(sims, "arm", lambda robot: robot.imu("tip").accelerometer, 0.1)


def test_size_mass_and_friction_differ_between_environments():
    def scene(scene):
        scene.add_ground(friction=0.5)
        scene.add_actor("box", vecrl.box((0.2, 0.2, 0.1), mass=1.0))

    def start(sim):
        box = sim.actor("box")
        box.set_parameters(scale=EACH, mass=EACH[:, None], friction=EACH[:, None], com=(0.01, 0, -0.01))
        box.set_root_state(pos=EACH[:, None] * torch.tensor([0, 0, 0.05]), lin_vel=(1.5, 0, 0), ang_vel=(0, 0, 2))

    sims = both(scene, start, steps=40)
    alike(sims, "box", "root_pos", 5e-3)
    alike(sims, "box", "contact_force", 0.1)


def test_a_ball_bounces_about_as_high():
    def scene(scene):
        scene.add_ground()
        scene.add_actor("ball", vecrl.sphere(0.1, mass=1.0), pos=(0, 0, 0.6))

    def energy(ball):
        return ball.root_pos[:, 2] - 0.1 + ball.root_lin_vel[:, 2] ** 2 / (2 * 9.81)

    sims = both(scene, lambda sim: sim.actor("ball").set_parameters(restitution=0.6 * EACH[:, None]), steps=21)
    alike(sims, "ball", energy, 0.03)


@pytest.mark.parametrize("is_excluded", [False, True])
def test_a_urdf_touches_itself_unless_that_is_excluded(tmp_path, is_excluded):
    def scene(scene):
        scene.add_actor("arm", arm(tmp_path), fixed_base=True, gravity=False, self_collision=True)
        if is_excluded:
            scene.exclude_contacts("arm", "arm")

    def start(sim):
        sim.actor("arm").set_drive(stiffness=5 * EACH[:, None], damping=0.5)
        sim.actor("arm").set_dof_state(pos=(2.2, 2.0, 0))
        sim.actor("arm").set_dof_targets((2.2, 2.9, 0))

    sims = both(scene, start, steps=25)
    alike(sims, "arm", "dof_pos", 0.02, spread=0)
    assert [bool(sim.actor("arm").contact_force.any()) for sim in sims] == [not is_excluded] * 2


def test_an_mjcf_scene_takes_more_actors_and_other_frictions(tmp_path):
    path = write_mjcf(tmp_path, RINK)

    def scene(given):
        scene = vecrl.Scene.from_mjcf(path, dt=given.dt)
        scene.add_actor("ball", vecrl.sphere(0.05, mass=1.0), pos=(0, 1, 0.05))
        return scene

    def start(sim):
        sim.actor("puck").set_parameters(friction=0.3 * EACH[:, None])
        sim.actor("puck").set_root_state(lin_vel=(1, 0, 0))
        sim.actor("ball").set_root_state(lin_vel=(1, 0, 0))
        sim.actor("wall").set_root_state(pos=torch.stack([0.2 * EACH + 0.05, 1 + 0 * EACH, 0.1 + 0 * EACH], dim=1))

    sims = both(scene, start)
    alike(sims, "puck", "root_pos", 5e-3)
    alike(sims, "ball", "root_pos", 8e-3)


def test_a_ground_mesh_is_followed_and_one_with_an_overhang_is_refused():
    slope = [(-1, -1, 0.3), (1, -1, 0), (1, 1, 0), (-1, 1, 0.3)], [(0, 1, 2), (0, 2, 3)]

    def scene_on(mesh):
        def scene(scene):
            scene.add_ground_mesh(mesh)
            scene.add_actor("ball", vecrl.sphere(0.05, mass=1.0), pos=(0, 0, 0.21))

        return scene

    sims = both(scene_on(slope), lambda sim: sim.actor("ball").set_root_state(lin_vel=EACH[:, None] * torch.eye(3)[1]))
    alike(sims, "ball", "root_pos", 0.02)
    roof = [(0, 0, 1), (1, 0, 1), (0, 1, 1), (0, 0, 1.2)], [(4, 6, 5), (4, 5, 7), (5, 6, 7), (6, 4, 7)]
    with pytest.raises(vecrl.VecrlError, match="cannot reproduce Sandbox: its ground mesh has an overhang"):
        both(scene_on((slope[0] + roof[0], slope[1] + roof[1])))


@pytest.mark.parametrize("is_rough", [False, True])
def test_contact_forces_are_told_apart_by_their_source(is_rough):
    class Stack(Drifter):
        def create_scene(self, scene):
            scene.add_height_field(np.zeros((9, 9)), 0.5) if is_rough else scene.add_ground()
            scene.add_actor("crate", vecrl.box((0.4, 0.4, 0.2), 3.0), pos=(0, 0, 0.1))
            scene.add_actor("ball", vecrl.sphere(0.1, 1.0), pos=(0, 0, 0.3))
            scene.add_actor("post", vecrl.box((0.1, 0.1, 1), 1.0), pos=(1, 0, 0.5), fixed_base=True)

        def reset_envs(self, envs):
            pass

    task = vecrl.make(Stack, 2, "cpu", overrides={"env.episode_length": 100})
    forces = [task.sim.actor("crate").contact_force_from(other) for other in ("ground", "ball", "post")]
    take_over(task, threads=1)
    for _ in range(40):
        task.step(torch.zeros(2, 3))
    assert [force[1, 0, 2].item() for force in forces] == pytest.approx([4 * 9.81, -9.81, 0], abs=0.05)
