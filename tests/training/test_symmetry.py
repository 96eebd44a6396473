import re
from pathlib import Path

import pytest
import torch

import vecrl
from tests.helpers import QUADRUPED, differing, last_tensors, real_robot, write_task
from vecrl.training.mirror.search import find_mirrors

TINY = ("--num_envs", 16, "--max_iterations", 3, "env.compile=false", "train.evaluation_envs=null")
# Written out by hand, for legs in the order FL, FR, RL, RR with a hip, a thigh and a calf each.
PARTNERS, SIGNS = [3, 4, 5, 0, 1, 2, 9, 10, 11, 6, 7, 8], torch.tensor([-1.0, 1, 1] * 4)


def mirrored_joints(values):
    return values[..., PARTNERS] * SIGNS


def mirrored_observation(seen):
    ang_vel, gravity, command, joints, clock = seen.split([6, 3, 3, 60, 2], dim=1)
    joints = mirrored_joints(joints.unflatten(1, (5, 12))).flatten(1)
    axis, point, velocity = torch.tensor([[-1.0, 1, -1], [1, -1, 1], [1, -1, -1]])
    return torch.cat([ang_vel * axis.repeat(2), gravity * point, command * velocity, joints, -clock], dim=1)


@pytest.mark.slow
@pytest.mark.parametrize("settings", [(), ("train.optimizer=adam", "train.gru_size=6"), ("train.symmetry=false",)])
def test_a_trained_policy_answers_a_mirror_image_with_a_mirror_image(cli, settings):
    cli("train", "--task", "Quadruped", *TINY, *settings)
    policy, other = (vecrl.Run("runs").policy("cpu") for _ in range(2))
    for seen in 0.1 * torch.randn(3, 32, 74, generator=torch.Generator().manual_seed(0)):
        actions, image = policy(seen), other(mirrored_observation(seen))
    error = (mirrored_joints(actions) - image).abs().max() / actions.abs().max()
    assert error > 0.1 if "train.symmetry=false" in settings else error < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "robot"),
    [
        ("Biped", None),
        ("QuadrupedJump", None),
        ("QuadrupedGoal", None),
        ("Quadruped", "anymal_c"),
        ("Biped", "g1/scene.xml"),
    ],
)
def test_the_legged_tasks_have_a_mirror(task, robot):
    made = vecrl.make(task, 2, "cpu", overrides={"task.robot": robot and str(real_robot(robot))})
    for mirror in find_mirrors(made).mirrors:
        values = torch.arange(1.0, 1 + len(mirror.signs))
        assert mirror(mirror(values)).tolist() == values.tolist() != mirror(values).tolist()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "settings", "reason"),
    [
        ("pass", ["task.stiffness={FL_calf_joint: 90}"], "F[LR]_calf_joint"),
        (
            "def compute_rewards(self): return super().compute_rewards() | {'left': self.robot.gravity_local[:, 1]}",
            ["rewards.left=1"],
            "the reward 'left'",
        ),
        (
            "def compute_observations(self):\n"
            " return super().compute_observations() | {'one': self.robot.dof_force[:, 2]}",
            [],
            "the observation 'one'",
        ),
    ],
)
def test_a_task_that_favours_one_side_trains_without_it_and_is_told_why(cli, body, settings, reason):
    train = ("train", "--task", write_task(body, "Quadruped"), *TINY, *settings)
    assert re.search(f"Symmetry: off, since .*{reason}", cli(*train).out)
    assert re.search(reason, cli(*train, "train.symmetry=true", status=2).err)


@pytest.mark.slow
def test_a_robot_with_one_long_leg_has_none(cli):
    before, after = QUADRUPED.read_text().split('<joint name="FL_calf_joint"')
    Path("odd.urdf").write_text(
        before + '<joint name="FL_calf_joint"' + re.sub(r'xyz="[^"]*"', 'xyz="0 0 -0.25"', after, count=1)
    )
    assert "Symmetry: off" in cli("train", "--task", "Quadruped", "--robot", "odd.urdf", *TINY).out


@pytest.mark.slow
def test_networks_that_were_learned_without_it_are_left_as_they_are(cli):
    cli("train", "--task", "Quadruped", *TINY, "train.symmetry=false", "--logdir", "free")
    assert "trained without" in cli("train", "--task", "Quadruped", *TINY, "--init_from", "free").out
    assert (
        "trained without"
        in cli("train", "--checkpoint", "free", "--max_iterations", 4, "train.symmetry=true", status=2).err
    )


@pytest.mark.slow
def test_the_check_changes_nothing_in_the_run(cli):
    train = ("train", "--task", "Quadruped", *TINY, "task.stiffness={FL_calf_joint: 90}")
    cli(*train, "--logdir", "checked")
    cli(*train, "train.symmetry=false")
    assert differing(last_tensors("checked"), last_tensors()) == []
