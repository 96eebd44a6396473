import math

import pytest
import torch

import vecrl
from tests.env.drifter import Drifter
from tests.helpers import QUADRUPED, collision, inertial, link, write_urdf
from vecrl.locomotion import Gait, standing_height


def test_standing_height_is_the_legs_reach():
    height = standing_height(vecrl.load_asset(QUADRUPED), {".*thigh.*": 0.8, ".*calf.*": -1.5})
    assert height == pytest.approx(0.213 * (math.cos(0.8) + math.cos(0.7)) + 0.022)
    with pytest.raises(vecrl.VecrlError, match=r"'FL_calf_joint' at 1.*-2\.7 to -0\.85"):
        standing_height(vecrl.load_asset(QUADRUPED), {".*calf.*": 1})


@pytest.mark.parametrize(("pose", "message"), [([0.8], "must be a dict"), ({".*calf.*": "-1"}, "finite number")])
def test_a_malformed_standing_pose_is_refused(pose, message):
    with pytest.raises(vecrl.VecrlError, match=message):
        standing_height(vecrl.load_asset(QUADRUPED), pose)


@pytest.mark.parametrize(
    ("shape", "height"),
    [
        ('<box size="2 2 4"/>', math.sin(0.5) + 2 * math.cos(0.5)),
        ('<cylinder radius="1" length="4"/>', math.sin(0.5) + 2 * math.cos(0.5)),
        ('<capsule radius="1" length="4"/>', 1 + 2 * math.cos(0.5)),
    ],
)
def test_standing_height_of_a_tilted_shape(tmp_path, shape, height):
    urdf = write_urdf(tmp_path, link("base", inertial(), collision(shape, '<origin rpy="0.5 0 0"/>')))
    assert standing_height(vecrl.load_asset(urdf), {}) == pytest.approx(height)


def test_a_gait_lifts_a_foot_for_half_of_its_period_and_measures_slip():
    class Dropped(Drifter):
        def create_scene(self, scene):
            scene.add_ground(friction=0)
            scene.add_actor("ball", vecrl.sphere(0.1, 1.0), pos=(0, 0, 0.1 + 9.81 * 0.11**2 / 2))

    task = vecrl.make(Dropped, 1, "cpu")
    gait = Gait(task, task.ball, "sphere", offsets=[0.25], period=0.16)
    task.ball.set_root_state(lin_vel=(3, 4, 0))
    lifts, slips = [], []
    for _ in range(8):
        task.step(torch.zeros(1, 3))
        lifts.append(gait.lift().item())
        slips.append(gait.slip().item())
    assert lifts == pytest.approx([0, 0, 0.5**0.5, 1, 0.5**0.5, 0, 0, 0], abs=1e-6)
    assert slips == pytest.approx([0] * 5 + [5] * 3)
    assert gait.clock()[0].tolist() == pytest.approx([0, 1], abs=1e-6)
    assert gait.heights().item() == task.ball.root_pos[0, 2]


def test_a_gaits_measures_follow_every_change_and_equal_their_definitions():
    task = vecrl.make("Quadruped", 33, "cpu")
    robot, gait = task.robot, task.gait
    feet, force = robot.find_bodies(task.cfg.feet), robot.contact_sensor(task.cfg.feet)
    others = [index for index in range(len(robot.body_names)) if index not in feet]
    changes = (
        lambda: [task.step(3 * torch.randn(33, 12)) for _ in range(20)],
        lambda: robot.set_root_state(pos=(1, 2, 0.1), lin_vel=(1, 0, 0)),
        task.sim.step,
        task.sim.reset,
    )
    for change in changes:
        change()
        touching = force.norm(dim=2) > 1
        assert torch.equal(gait.touching().view(-1), touching.flatten())
        assert torch.equal(gait.positions(), robot.body_pos[:, feet])
        assert torch.equal(gait.collisions(), (robot.contact_force[:, others].norm(dim=2) > 1).sum(1))
        torch.testing.assert_close(gait.slip(), robot.body_lin_vel[:, feet, :2].norm(dim=2) * touching)
        gait.slip().add_(1)  # a copy
