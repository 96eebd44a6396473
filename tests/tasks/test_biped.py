import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch

import vecrl
from tests.helpers import QUADRUPED, ROOT, collision, inertial, joint, last_tensors, link, real_robot

BIPED = ROOT / "tasks/assets/biped.urdf"
NOMINAL = {"task.start_noise": 0, "task.push_speed": 0, "randomize": {}}


def biped(robot=BIPED, **overrides):
    return vecrl.make("Biped", 2, "cpu", overrides={"task.robot": str(robot), **NOMINAL, **overrides})


def edited(folder, change):
    (path := folder / "edited.urdf").write_text(change(BIPED.read_text()))
    return path


def with_soles(text):
    sole = collision('<box size="0.26 0.1 0.02"/>')
    for side in ("left", "right"):
        fixed = joint(f"{side}_foot", f"{side}_sole", "fixed", '<origin xyz="0.03 0 -0.06"/>', 'dont_collapse="true"')
        text = text.replace("</robot>", f"{link(f'{side}_sole', inertial(0.1, [1e-3] * 3), sole)}{fixed}</robot>")
    return text


ROBOTS = {
    "built-in": lambda _: BIPED,
    "h1": lambda _: real_robot("h1/urdf/h1.urdf"),
    "uncollapsed soles": lambda folder: edited(folder, with_soles),
    "unnamed": lambda folder: edited(
        folder, lambda text: re.sub("left|right|foot|ankle|knee", lambda m: m[0][::-1], text)
    ),
}


@pytest.mark.parametrize("robot", ROBOTS)
def test_the_found_pose_has_bent_knees_and_flat_feet_under_the_centre_of_mass(robot, tmp_path):
    task = biped(ROBOTS[robot](tmp_path))
    robot, terms = task.robot, task.reward_terms()
    centres = robot.body_pos[0] + vecrl.locomotion.rotate(robot.body_quat[0], robot.com[0])
    centre = (robot.mass[0, :, None] * centres).sum(0) / robot.mass[0].sum()
    assert (task.gait.positions()[0, :, :2].mean(0) - centre[:2]).abs().max() < 0.01
    assert task.gait.heights()[0].tolist() == pytest.approx([task.drop] * 2, abs=0.005)
    assert robot.body_quat[0, task.feet, :3].abs().max() < 0.02
    assert task.default_pose.max() > 0.4
    assert max(terms[name].max() for name in ("foot_tilt", "foot_twist", "crossing")) < 1e-6
    for _ in range(15):
        task.step(torch.zeros(2, task.num_actions))
    assert task.gait.touching().all()
    assert task.gait.collisions().sum() == 0


def test_joints_outside_the_legs_are_held_unless_a_pattern_says_otherwise():
    for held, driven in ((None, 12), ("", 14), (".*(yaw|arm).*", 10)):
        assert biped(**{"task.held_joints": held}).num_actions == driven
    task = biped(**{"task.delay": 0})
    task.step(torch.ones(2, 12))
    moved = (task.robot.dof_targets[0] - task.default_pose).tolist()
    assert moved == pytest.approx([0 if "arm" in name else 0.5 for name in task.robot.dof_names], abs=1e-6)
    with pytest.raises(vecrl.VecrlError, match="held_joints"):
        biped(**{"task.held_joints": ".*"})


def test_a_run_that_frees_joints_starts_with_each_old_action_on_its_joint(cli):
    train = ("train", "--task", "Biped", "--num_envs", 8, "--max_iterations", 1)
    cli(*train, "task.held_joints=.*(yaw|arm).*", "--logdir", "stiff")
    cli(*train, "task.held_joints=''", "--init_from", "stiff", "train.learning_rate=1e-12")
    before, after = (last_tensors(logdir)["learner/networks/actor.4.weight"] for logdir in ("stiff", "runs"))
    torch.testing.assert_close(after[[1, 2, 3, 4, 5, 8, 9, 10, 11, 12]], before)
    assert "quote it twice" in cli(*train, "task.held_joints=", status=2).err


def test_a_pose_that_tilts_the_soles_is_pointed_out(caplog):
    biped(**{"task.default_pose": {".*shank.*": 0.66}})
    assert "tilted" not in caplog.text
    biped(**{"task.default_pose": {".*shank.*": 1.0}})
    assert "tilted by 0.34 rad" in caplog.text


def test_the_clock_lifts_each_foot_in_turn_for_its_share():
    task, lifts = biped(**{"task.swing_share": 0.3, "task.gait_period": 2.0}), []
    for step in range(100):
        task.progress_buf.fill_(step)
        lifts.append((task.gait.lift()[0] > 0).tolist())
    assert np.mean(lifts, axis=0) == pytest.approx([0.3, 0.3], abs=0.015)
    assert not np.all(lifts, axis=1).any()


def test_feet_that_tilt_twist_or_cross_are_charged():
    task = biped()
    for name, term, expected in (
        ("hip_yaw", "foot_twist", np.sin(0.3) ** 2),
        ("thigh", "foot_tilt", np.sin(0.3) ** 2),
        ("hip_roll", "crossing", 1),
    ):
        pose = task.default_pose.clone()
        pose[task.robot.find_dofs(f"left_{name}_joint")] -= 0.3
        task.robot.set_dof_state(pos=pose)
        assert task.reward_terms()[term][0].item() == pytest.approx(expected, abs=0.01)


@pytest.mark.slow
def test_its_export_drives_the_legs_alone_and_moves_alike_in_mujoco(cli):
    cli("train", "--task", "Biped", "--num_envs", 8, "--max_iterations", 2)
    play = ("play", "runs", "--json", "--num_envs", 4, "play.episode_length=25")
    ours, theirs = cli(*play, "--export", "out").json(), cli(*play, "--engine", "mujoco").json()
    manifest = json.loads(Path("out/manifest.json").read_text())
    assert (len(manifest["joints"]["names"]), len(manifest["actions"]["joints"]), manifest["user_defined"]) == (
        14,
        12,
        [],
    )
    assert theirs["mean_return"] == pytest.approx(ours["mean_return"], rel=0.02)


def test_a_robot_with_other_legs_is_refused_by_each_task():
    for task, robot in (("Biped", QUADRUPED), ("Quadruped", BIPED)):
        with pytest.raises(vecrl.VecrlError, match="--task"):
            vecrl.make(task, 1, "cpu", overrides={"task.robot": str(robot)})
