import pytest
import torch

import vecrl
from tests.helpers import QUADRUPED, inertial, joint, link, simulate, write_urdf

BALL = vecrl.sphere(0.1, 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda scene: vecrl.Scene(dt=0), "dt must be above 0"),
        (lambda scene: vecrl.Scene(gravity=-9.81), "gravity must be 3 numbers"),
        (lambda scene: scene.add_ground(friction=-1), "friction must be at least 0"),
        (lambda scene: scene.add_actor("ball", BALL), "no other actor has"),
        (lambda scene: scene.add_actor("robot", "go2.urdf"), "load_asset"),
        (lambda scene: scene.add_actor("other", BALL, quat=(0, 0, 0, 0)), "quat is zero"),
        (lambda scene: scene.add_actor("other", BALL, gravity=(0, 0, 1)), "True or False"),
        (lambda scene: scene.add_actor("other", BALL, self_collision="yes"), "True or False"),
        (lambda scene: scene.add_actor("other", BALL, self_collision=True, collide=False), "exclude_contacts"),
        (lambda scene: scene.exclude_contacts("ball", "bal"), "Did you mean 'ball'"),
        (lambda scene: scene.exclude_contacts("ball", "ground", bodies="foot"), "matches no whole name"),
        (lambda scene: scene.add_height_field([1, 2, 3], 0.1), "at least 2 by 2"),
        (lambda scene: scene.add_height_field([[0, 0], [0, torch.nan]], 0.1), "finite"),
        (lambda scene: scene.add_height_field(torch.zeros(2, 2), 0), "cell_size must be above 0"),
        (lambda scene: [scene.add_height_field(torch.zeros(2, 2), 1) for _ in range(2)], "already"),
        (lambda scene: scene.add_ground_mesh("nowhere.obj"), "no file"),
        (lambda scene: scene.add_ground_mesh((torch.eye(3), [[0, 1, 3]])), "from 0 to 2"),
        (lambda scene: scene.add_ground_mesh(([[0, 0, 0], [1, 0, 0], [0, 0, 1]], [[0, 1, 2]])), "z axis must point up"),
        (lambda scene: vecrl.Scene.from_mjcf(QUADRUPED), "load_asset"),
        (lambda scene: vecrl.Sim(scene).ground_height([0, 0]), "no ground"),
        (lambda scene: simulate(BALL)[0].ground_height(torch.zeros(5, 4)), "2 or 3"),
        (lambda scene: vecrl.box((1, 1, 0), 1), r"size\[2\] must be above 0"),
        (lambda scene: vecrl.Sim(vecrl.Scene()), "no actors"),
        (lambda scene: vecrl.Sim(scene, num_envs=0), "num_envs"),
        (lambda scene: vecrl.Sim(scene, num_threads=0), "num_threads"),
        (lambda scene: vecrl.Sim(scene, device="gpu"), "cpu, cuda, or cuda:N"),
        (lambda scene: vecrl.Sim(scene, device=f"cuda:{torch.cuda.device_count()}"), "--sim_device cpu"),
    ],
)
def test_a_wrong_scene_says_what_to_do(call, message):
    scene = vecrl.Scene()
    scene.add_actor("ball", BALL)
    with pytest.raises(vecrl.VecrlError, match=message):
        call(scene)


def test_a_joint_that_no_inertia_resists_is_refused(tmp_path):
    urdf = write_urdf(tmp_path, link("a"), link("b", inertial(1, (0, 0, 0))), joint("a", "b", "continuous"))
    with pytest.raises(vecrl.VecrlError, match="no inertia resists"):
        simulate(urdf, fixed_base=True)


def test_an_actor_with_no_shape_is_said_to_fall_through_the_ground(tmp_path, caplog):
    simulate(write_urdf(tmp_path, link("a", inertial())))
    assert "falls through the ground" in caplog.text


@pytest.mark.parametrize("num_envs", [1, 15, 17, 300])
def test_any_number_of_environments_steps(num_envs):
    sim, ball = simulate(BALL, num_envs, ground=None, gravity=False)
    speeds = torch.arange(num_envs * 3.0).view(-1, 3)
    ball.set_root_state(lin_vel=speeds)
    sim.step(2)
    torch.testing.assert_close(ball.root_pos, speeds * 0.01)


def test_a_sim_ignores_what_is_added_to_its_scene_later():
    scene = vecrl.Scene()
    scene.add_actor("ball", BALL, pos=(0, 0, 1))
    sim = vecrl.Sim(scene, device="cpu")
    scene.add_ground()
    scene.add_actor("other", BALL)
    assert (list(sim.core.blueprint.actors), sim.core.blueprint.planes) == (["ball"], [])
