import json
from pathlib import Path

import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import vecrl
from tests.deploy.sdk_robot import SdkRobot
from tests.helpers import real_robot
from tests.motion.clips import BIPED, saved, swaying
from vecrl.deploy.runner import Controller, check
from vecrl.deploy.unitree_runner import LowCommand, UnitreeRunner

pytestmark = pytest.mark.slow

QUICK = {"env.compile": False, "train.learning_rate": 0.01, "train.target_kl": None, "train.evaluation_envs": None}


def trained(folder, robot, motion, **overrides):
    options = {"logdir": folder, "num_envs": 16, "max_iterations": 3, "device": "cpu"}
    return vecrl.train("Track", robot=robot, motion=motion, overrides=QUICK | overrides, **options)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("track")
    saved(folder / "clips/a.csv", swaying(0.5)), saved(folder / "clips/b.csv", swaying(1.0, heading=-2))
    histories = {"observations.actions.history": 2, "observations.clip_turn.history": 2}
    return trained(folder, BIPED, folder / "clips", **histories, **{"task.held_joints": "left_arm_joint"})


def test_the_runner_plays_the_clips_itself_from_any_heading(run, tmp_path):
    manifest = run.export(tmp_path)
    assert (manifest["format_version"], manifest["user_defined"]) == (6, [])
    assert manifest["clips"] == [{"name": "a.csv", "frames": 26}, {"name": "b.csv", "frames": 51}]
    assert check(tmp_path) < 1e-4
    poses, outputs = swaying(1.0, fps=50, heading=-2), []
    for heading in (0, 2.0):
        controller = Controller(tmp_path)
        controller.clips.choose("b.csv", seconds=0.2)
        outputs.append([])
        for pose in poses[10:]:
            if controller.is_finished[0]:
                break
            quat = (Rotation.from_euler("z", heading) * Rotation.from_quat(pose[3:7])).as_quat()
            outputs[-1].append(controller.step(quat=quat, ang_vel=[0] * 3, dof_pos=pose[7:], dof_vel=[0] * 14))
            np.testing.assert_allclose(controller.observations[0, :14], pose[7:], atol=1e-3)
    assert len(outputs[0]) == 40
    np.testing.assert_allclose(*outputs, atol=1e-4)
    with pytest.raises(ValueError, match="no clip 'c'"):
        controller.clips.choose("c")


def test_a_robot_that_is_far_from_the_clip_is_first_led_to_its_first_pose(run, tmp_path):
    run.export(tmp_path)
    controller, first = Controller(tmp_path), swaying()[0, 7:]
    pose = first + 1.2 * (np.arange(14) == 3)
    for _ in range(200):
        last, pose = pose, controller.step(quat=[0, 0, 0, 1], ang_vel=[0] * 3, dof_pos=pose, dof_vel=[0] * 14)
        if not controller.is_ramping[0]:
            break
        assert np.abs(pose - last).max() < 0.021
    np.testing.assert_allclose(last, first, atol=0.021)


def test_both_engines_agree_and_both_formats_replace_their_own_files(run, tmp_path):
    short = {"play.episode_length": 8}
    ours, theirs = (run.evaluate(4, short, engine)["metrics"]["body_error"] for engine in ("vecrl", "mujoco"))
    assert ours == pytest.approx(theirs, rel=0.1)
    for format in ("vecrl", "unitree") * 2:
        config = run.export(tmp_path / format, format=format)
    assert not list(tmp_path.glob("*/replaced*"))
    assert config["origin"]["clips"]["b.csv"] == {"time_start": 0.52, "time_end": 1.52}
    assert config["observations"]["motion_command"]["history_length"] == 3
    (taken := tmp_path / "mine/clips.npz").parent.mkdir()
    taken.write_text("mine")
    with pytest.raises(vecrl.VecrlError, match="no export wrote"):
        run.export(taken.parent)
    with pytest.raises(vecrl.VecrlError, match="only on a G1"):
        run.export(tmp_path / "other", format="unitree", motors=config["origin"]["joints"])


def test_both_formats_move_a_g1_alike_in_plain_mujoco(tmp_path):
    scene = real_robot("g1/scene.xml")
    run = trained(tmp_path, scene, real_robot("g1_dance/dance_60hz.csv"), **{"task.motion_seconds": [6, 8]})
    run.export(tmp_path / "own")
    config = run.export(tmp_path / "theirs", format="unitree")
    known = Path(real_robot("unitree_deploy/g1_mimic/params/deploy.yaml")).read_text()
    assert all(f"{name}:" in known for name in config["observations"].keys() - {"projected_gravity"})
    theirs, ours, ends = UnitreeRunner(tmp_path / "theirs"), Controller(tmp_path / "own"), []

    def own_step(state):
        targets = ours.step(
            quat=np.roll(state.quaternion, -1), ang_vel=state.gyroscope, dof_pos=state.q, dof_vel=state.dq
        )
        return LowCommand(targets, 0 * targets, ours.drives.stiffness, ours.drives.damping)

    names = json.loads((tmp_path / "own/manifest.json").read_bytes())["joints"]["names"]
    for step in (theirs.step, own_step):
        robot = SdkRobot(mujoco.MjModel.from_xml_path(str(scene)), names, theirs.motion["joint_pos"][0], 0.8)
        robot.data.qpos[3:7] = theirs.motion["body_quat_w"][0, 0]
        theirs.reset(robot.state(np.zeros(3)))
        for _ in range(30):
            robot.follow(step(robot.state(np.zeros(3))), 0.02)
        ends.append(robot.data.qpos.copy())
    assert np.abs(ends[0][7:] - theirs.motion["joint_pos"][0]).max() > 0.2
    np.testing.assert_allclose(*ends, atol=2e-3)
