import pytest
import torch

import vecrl
from tests.helpers import inertial, joint, link, simulate, write_urdf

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
        (lambda scene: scene.add_actor("other", BALL, self_collision=True), "not supported"),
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


@pytest.mark.parametrize("num_envs", [1, 15, 17, 300])
def test_any_number_of_environments_steps(num_envs):
    sim, ball = simulate(BALL, num_envs, ground=None, gravity=False)
    speeds = torch.arange(num_envs * 3.0).view(-1, 3)
    ball.set_root_state(lin_vel=speeds)
    sim.step(2)
    torch.testing.assert_close(ball.root_pos, speeds * 0.01)
