"""A scaled actor against one that was built at that size."""

import numpy as np
import pytest
import torch

import vecrl
from tests.env.drifter import Drifter
from tests.helpers import CARTPOLE, simulate, write_mjcf

SCALES = (0.5, 1.0, 2.0)  # these round alike in both, so that no search takes another turn
ROCK = np.random.default_rng(0).uniform(-0.1, 0.1, 60)
KINDS = ("sphere", "capsule", "box", "cylinder", "ellipsoid", "mesh")


def thing(folder, kind, scale):
    """A shape off its body's origin, with a merged link and a site."""

    def lengths(*values):
        return " ".join(str(scale * value) for value in values)

    form = 'mesh="rock"' if kind == "mesh" else f'size="{lengths(0.07, 0.09, 0.05)}"'
    bodies = f"""<body name="thing"><freejoint/>
      <geom type="{kind}" {form} pos="{lengths(0.03, 0.01, -0.02)}" euler="10 20 30" mass="1"/>
      <body name="knob" pos="{lengths(0.02, 0.03, 0.05)}">
        <geom size="{lengths(0.03)}" pos="{lengths(0, 0.01, 0)}" mass=".3"/>
        <site name="mark" pos="{lengths(0.05, 0, 0.01)}"/></body></body>"""
    return vecrl.load_asset(write_mjcf(folder, bodies, f'<asset><mesh name="rock" vertex="{lengths(*ROCK)}"/></asset>'))


def scene_with(asset, ground):
    scene = vecrl.Scene()
    if ground == "plane":
        scene.add_ground()
    elif ground == "terrain":
        scene.add_height_field(0.04 * (np.indices((30, 30)).sum(0) // 3 % 2), 0.1, max_slope=0.2)
    else:
        shapes = {"sphere": vecrl.sphere(0.6, 1), "box": vecrl.box((2, 2, 1.2), 1), "rod": vecrl.capsule(0.6, 0.2, 1)}
        scene.add_actor(
            "ground", shapes[ground], pos=(0, 0, -0.6), quat=(0, 1, 0, 1) if ground == "rod" else None, fixed_base=True
        )
    scene.add_actor("thing", asset)
    return scene


def readings(actor):
    imu, sensor = actor.imu("mark"), actor.force_sensor("knob")
    own = actor.body_pos, actor.body_lin_vel, actor.root_ang_vel, imu.lin_vel, actor.jacobian("mark"), actor.mass_matrix
    return *own, actor.bias_force, sensor.force, sensor.torque, imu.accelerometer


def errors_of_single_steps(built, scaled):
    """Each of `built` runs freely, and its share of `scaled` is put in its state before each step."""
    both = [[readings(sim.actor("thing")) for sim in built], readings(scaled.actor("thing"))]
    errors, touches = [], 0
    for _ in range(40):
        for sim in built:
            sim.step(2)
        states = [sim.state_dict() for sim in built]
        moving = ("root_pos", "root_quat", "dof_vel", "warm_start")
        scaled.load_state_dict({name: torch.cat([state[name] for state in states]) for name in moving})
        for sim in (*built, scaled):
            sim.step()
        touches += scaled.actor("thing").contact_force.flatten(1).any(1).view(len(built), -1).sum(1)
        pairs = zip(map(torch.cat, zip(*both[0], strict=True)), both[1], strict=True)
        ratios = [(a - b).flatten(1).norm(dim=1) / (1 + a.flatten(1).norm(dim=1)) for a, b in pairs]
        errors.append(torch.stack(ratios).amax(0))
    assert touches.min() > 20
    return torch.cat(errors)


def throw(sim, scale):
    random = torch.Generator().manual_seed(0)
    quat, spin = torch.randn(sim.num_envs, 4, generator=random), 3 * torch.randn(sim.num_envs, 3, generator=random)
    sim.actor("thing").set_root_state((0.02, 0.03, 0.2 * scale + 0.04), quat, (0, 0, -1), spin)
    push(sim)


def push(sim):
    sim.actor("thing").set_body_forces((0.5, 0, 0))


@pytest.mark.parametrize("ground", ["plane", "terrain", "sphere", "rod", "box"])
@pytest.mark.parametrize("kind", KINDS)
def test_it_moves_as_one_built_at_that_size(tmp_path, kind, ground):
    built = [vecrl.Sim(scene_with(thing(tmp_path, kind, scale), ground), 4, "cpu") for scale in SCALES]
    scaled = vecrl.Sim(scene_with(thing(tmp_path, kind, 1.0), ground), 4 * len(SCALES), "cpu")
    scaled.actor("thing").set_parameters(scale=torch.tensor(SCALES).repeat_interleave(4))
    push(scaled)
    for sim, scale in zip(built, SCALES, strict=True):
        throw(sim, scale)
    errors = errors_of_single_steps(built, scaled)
    print(f"median {errors.median():.0e}, 95% {errors.quantile(0.95):.0e}, worst {errors.max():.0e}")
    assert errors.median() < 1e-6
    assert errors.quantile(0.95) < 2e-3


@pytest.mark.parametrize("rolling", [None, 0.001], ids=["searched", "boxes in all lanes"])
def test_scaled_boxes_stack_and_stay_so_after_a_reset(rolling):
    scene, sizes = vecrl.Scene(), torch.tensor([[3.0, 0.5], [1.0, 1.0], [0.7, 0.6]])
    scene.add_ground()
    for name, height in (("lower", 0.2), ("upper", 0.45)):
        scene.add_actor(name, vecrl.box((0.1, 0.1, 0.1), 1), pos=(0, 0, height), rolling_friction=rolling)
    sim = vecrl.Sim(scene, 3, "cpu")
    lower, upper = sim.actor("lower"), sim.actor("upper")
    lower.set_parameters(scale=sizes[:, 0])
    upper.set_parameters(scale=sizes[:, 1:])
    sim.reset()
    sim.step(200)
    assert torch.allclose(upper.root_pos[:, 2], 0.1 * sizes[:, 0] + 0.05 * sizes[:, 1], atol=1e-3)
    assert torch.equal(upper.scale, sizes[:, 1])
    assert upper.mass.tolist() == [[1]] * 3


def test_a_fast_ball_does_not_pass_a_wall_that_was_scaled_thin():
    scene = vecrl.Scene(gravity=(0, 0, 0))
    scene.add_actor("wall", vecrl.box((0.2, 10, 10), 1), pos=(1, 0, 0), fixed_base=True)
    scene.add_actor("ball", vecrl.sphere(0.2, 1))
    sim = vecrl.Sim(scene, 16, "cpu")
    for name in sim.actor_names:
        sim.actor(name).set_parameters(scale=0.05)
    sim.actor("ball").set_root_state(lin_vel=torch.linspace(3, 30, 16)[:, None] * torch.tensor([1, 0, 0]))
    sim.step(100)
    assert (sim.actor("ball").root_pos[:, 0] < 1).all()


def test_misuse(tmp_path):
    with pytest.raises(vecrl.VecrlError, match="scale is for an actor of one body"):
        simulate(CARTPOLE)[1].set_parameters(scale=2.0)
    _, ball = simulate(vecrl.sphere(1, 1))
    for wrong in (0.0, -1.0, np.inf, np.nan):
        with pytest.raises(vecrl.VecrlError, match="scale must be finite, and above zero"):
            ball.set_parameters(scale=wrong, mass=3.0)
    with pytest.raises(vecrl.VecrlError, match="scale has shape"):
        ball.set_parameters(scale=(1, 2, 3))
    assert (ball.scale.item(), ball.mass.item()) == (1, 1)

    bob = '<body name="bob"><freejoint/><geom size=".1"/></body>'
    scene = vecrl.Scene.from_mjcf(
        write_mjcf(tmp_path, bob, '<equality><connect body1="bob" anchor="0 0 1"/></equality>')
    )
    with pytest.raises(vecrl.VecrlError, match="since a weld, a tendon, a drive or a fluid acts on it"):
        vecrl.Sim(scene, 1, "cpu").actor("bob").set_parameters(scale=2.0)


@pytest.mark.parametrize("kind", ["box", "mesh"])
def test_rays_meet_it_as_one_built_at_that_size(tmp_path, kind):
    def ranges(built_at, scales):
        class Watcher(Drifter):
            def create_scene(self, scene):
                super().create_scene(scene)
                scene.add_actor("eye", vecrl.sphere(0.01, 1), pos=(9, 0, 0), fixed_base=True, collide=False)
                scene.add_actor("thing", thing(tmp_path, kind, built_at), pos=(9.6, 0, 0), fixed_base=True)

            def setup(self):
                super().setup()
                self.camera = vecrl.RaySensor.depth_camera(self, self.sim.actor("eye"), "sphere", max_range=2.0)

        task = vecrl.make(Watcher, len(scales), "cpu")
        task.sim.actor("thing").set_parameters(scale=scales)
        return task.camera.read()

    expected = torch.cat([ranges(scale, [1.0]) for scale in SCALES])
    assert torch.allclose(ranges(1.0, SCALES), expected, atol=1e-5)
    assert ((expected < 2).sum((1, 2)).diff() > 0).all()
