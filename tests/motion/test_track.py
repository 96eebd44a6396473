import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
import yaml

import vecrl
from tests.helpers import ROOT, only_run, real_robot
from tests.motion.clips import BIPED, HEADER, saved, swaying
from vecrl import frames
from vecrl.env.task import runtime_of
from vecrl.evaluation.episodes import evaluate
from vecrl.view.camera import Camera
from vecrl.view.task_plots import AlongClips

EXACT = {"task.start_noise": 0, "task.push_speed": 0, "randomize": {}, "env.episode_length": 5000}
TINY = ("--num_envs", 16, "--max_iterations", 2, "train.evaluation_envs=null")


def track(num_envs=4, **overrides):
    return vecrl.make("Track", num_envs, "cpu", overrides=EXACT | {f"task.{k}": v for k, v in overrides.items()})


def test_the_task_file_is_short():
    assert len((ROOT / "tasks/track.py").read_text().splitlines()) <= 200


def test_a_start_is_the_clips_state_and_errors_follow_the_anchor_along_the_ground(tmp_path):
    task = track(motion=saved(tmp_path / "clip.csv"))
    motion, robot = task.motion, task.robot
    assert len(motion.frame.unique()) > 1
    assert max(error.abs().max() for error in motion.velocity_errors()) < 0.05
    turn, before = frames.quat_from_axis_angle((0, 0, 1), 1.0), motion.pose_errors()[0][:, :, 2]
    robot.set_root_state(pos=robot.root_pos + torch.tensor([3, 4, 0.1]), quat=frames.quat_mul(turn, robot.root_quat))
    offsets, angles = motion.pose_errors()
    torch.testing.assert_close(offsets[:, :, 2], before - 0.1, atol=1e-4, rtol=0)
    assert max(offsets[:, :, :2].abs().max(), angles.max()) < 1e-3
    offset, angle, tilt = motion.anchor_errors()
    assert [offset[0, :2].norm().item(), angle[0].item(), tilt[0].item()] == pytest.approx([5, 1, 0], abs=1e-3)


def test_drifting_ends_an_episode_and_the_end_of_a_clip_is_a_time_out(tmp_path):
    saved(tmp_path / "clips/a.csv", swaying(0.2)), saved(tmp_path / "clips/b.csv", swaying(0.3))
    task = track(3, motion=tmp_path / "clips", start="beginning")
    task.robot.set_root_state(pos=(0, 0, 1.2), envs=[2])
    steps = [task.step(torch.zeros(3, 14)) for _ in range(15)]
    assert steps[0][4]["terminations"]["anchor_height"].tolist() == [False, False, True]
    assert [[n + 1 for n, step in enumerate(steps) if step[3][env]] for env in (0, 1)] == [[10], [15]]
    assert [each[0].item() for each in steps[9][4]["metrics"]["success_rate"]] == [1, True]


def test_starts_gather_before_the_place_where_episodes_fail():
    task, everyone = track(500), torch.ones(500, dtype=torch.bool)
    share = lambda: ((task.motion.frame > 100) & (task.motion.frame <= 180)).float().mean().item()
    assert share() == pytest.approx(0.37, abs=0.08)
    for iteration in range(4):
        task.motion.frame.fill_(180)
        task.terminated.copy_(everyone)
        task.reset()
        task.update_curriculum(iteration, {})
    task.reset()
    assert share() == pytest.approx(0.5 + 0.5 * 0.4, abs=0.08)


def test_with_no_action_the_targets_are_the_clips_even_after_a_long_delay():
    task = track(delay=0.05, delay_spread=0, start="beginning")
    first = task.motion.joint_targets().clone()
    task.step(torch.zeros(4, 14))
    torch.testing.assert_close(task.robot.dof_targets, first)


@pytest.mark.slow
def test_a_run_holds_its_clip_and_reads_one_that_is_named_again(cli, caplog):
    clip = saved(Path("clips/a.csv").absolute(), swaying(0.2), HEADER)
    cli("train", "--task", "Track", "--robot", BIPED, "--motion", clip.parent, *TINY)
    length = lambda *words: cli("play", *words, "--json", "--num_envs", 2).json()["mean_length"]
    saved(clip, swaying(0.1))
    assert (length("runs"), length("runs", "--motion", clip.parent)) == (10, 5)
    assert "clips has changed since this run was trained" in caplog.text
    shutil.rmtree(clip.parent)
    assert length(shutil.copy(max(only_run().glob("checkpoints/*")), "moved.safetensors")) == 10
    cli("train", "--task", "Track", "--resume", "--max_iterations", 3)
    assert "afresh" not in caplog.text


@pytest.mark.slow
def test_a_clips_rate_and_part_are_told_and_do_not_pass_to_another(cli, caplog):
    caplog.set_level("INFO", "vecrl")
    first, second = (saved(Path(name).absolute(), swaying(0.4), HEADER) for name in ("a.csv", "b.csv"))
    cli("train", "--task", "Track", "--motion", first, "task.motion_seconds=0.2", *TINY)
    assert "at 30 frames a second (assumed; set task.motion_fps), 0.40 s, 14 named joints; 0.20 s" in caplog.text
    length = lambda clip: cli("play", "runs", "--motion", clip, "--json", "--num_envs", 2).json()["mean_length"]
    assert (length(first), length(second)) == (10, 20)
    copy, namesake = (saved(Path(f"{s}/a.csv").absolute(), swaying(s), HEADER) for s in (0.4, 0.5))
    assert (length(copy), length(namesake)) == (10, 25)


@pytest.mark.slow
def test_a_run_that_resumes_with_an_edited_clip_starts_its_episodes_afresh(cli, caplog):
    clip = saved(Path("a.csv").absolute(), swaying(2))
    cli("train", "--task", "Track", "--motion", clip, *TINY)
    cli("train", "--task", "Track", "--resume", "--motion", saved(clip, swaying(0.2)), "--max_iterations", 3)
    assert "the clips changed, so they start afresh" in caplog.text


@pytest.mark.slow
def test_one_clip_of_a_runs_folder_keeps_its_rate(cli):
    _, second = (saved(Path(f"clips/{name}.csv").absolute(), swaying(0.4)) for name in "ab")
    cli("train", "--task", "Track", "--motion", second.parent, "task.motion_fps=60", *TINY)
    assert cli("play", "runs", "--motion", second, "--json", "--num_envs", 2).json()["mean_length"] == 10


def test_fewer_environments_than_clips_take_an_even_sample(tmp_path):
    for number in range(6):
        saved(tmp_path / f"clips/{number}.csv", swaying(0.2))
    motion = track(3, motion=tmp_path / "clips", start="beginning").motion
    assert motion.frame.tolist() == motion.first_frames[::2].tolist()


def test_a_robot_needs_a_clip_and_a_walkers_settings_are_refused(cli):
    assert "Pass --motion" in cli("train", "--task", "Track", "--robot", BIPED, status=2).err
    assert "no effect" in cli("train", "--task", "Track", "task.gait_period=0.5", status=2).err
    assert "task.motion" in cli("train", "--task", "Cartpole", "--motion", "a.csv", status=2).err


@pytest.mark.slow
def test_the_ghost_is_seen_through_and_the_report_counts_failures_where_they_were():
    task, pictures = track(3, start="beginning"), []
    task.robot.set_dof_state(pos={".*_arm_joint": -2.0})
    for ghost in (task.motion.ghost(), None):
        task.compute_markers = lambda ghost=ghost: {"ghost": ghost} if ghost else {}
        camera = Camera(task, (160, 120))
        camera.pose(0)
        pictures.append(camera.picture(0.02).astype(int))
    change = pictures[0] - pictures[1]
    assert 0.003 < change.any(2).mean() < 0.3
    assert change[..., 2].sum() > change[..., 0].sum()
    assert np.abs(change).max() < 0.45 * 255

    along = AlongClips(task)
    runtime_of(task).listeners.append(along.note)
    result = evaluate(task, lambda _: torch.full((3, 14), 3.0))
    visits, errors, failures = along._totals.T
    assert (failures.sum().item(), (failures @ torch.arange(len(failures)).float()).item()) == (
        3,
        3 * result.mean_length,
    )
    assert (errors.sum() / visits.sum()).item() == pytest.approx(result.metrics["body_error"], rel=1e-3)


@pytest.mark.slow
def test_a_policy_that_was_trained_elsewhere_completes_its_dance():
    config = next(iter(yaml.safe_load(real_robot("g1_dance/config.yaml").read_bytes()).values()))
    network, order = onnxruntime.InferenceSession(real_robot("g1_dance/policy.onnx")), config["joint_mapping"]
    pose, scale = (torch.tensor(config[key]) for key in ("default_dof_pos", "action_scale"))
    files = {"robot": real_robot("g1/scene.xml"), "motion": real_robot("g1_dance/dance_60hz.csv")}
    task = track(1, **files, start="beginning", delay=0, joint_friction=0)
    runtime_of(task).compiles_every_step = True
    robot, motion, last, errors = task.robot, task.motion, torch.zeros(29), []
    torso, clip = robot.body_names.index("torso_link"), motion.clips[0]
    for frame in range(len(clip.dof_pos) - 1):
        turn = frames.quat_mul(frames.quat_conjugate(robot.body_quat[0, torso]), clip.link_quat[frame, torso])
        seen = [motion.dof_pos[0, order], motion.dof_vel[0, order], frames.matrix_from_quat(turn)[:, :2].flatten()]
        seen += [robot.root_ang_vel_local[0], robot.dof_pos[0, order] - pose, robot.dof_vel[0, order], last]
        last = torch.tensor(network.run(None, {"obs": torch.cat(seen)[None].numpy()})[0][0])
        targets = torch.zeros(29).index_copy(0, torch.tensor(order), pose + scale * last)
        _, _, terminated, truncated, info = task.step((targets - motion.joint_targets()) / task.cfg.action_scale)
        errors.append(info["metrics"]["body_error"].item())
        assert not terminated.item(), frame
    print(f"It danced for {len(errors) * task.dt:.1f} s, with a body_error of {1000 * np.mean(errors):.1f} mm")
    assert (truncated.item(), len(errors)) == (True, 1456)
    assert np.mean(errors) == pytest.approx(0.024, abs=0.004)  # as in MuJoCo
