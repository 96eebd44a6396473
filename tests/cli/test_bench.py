"""The benchmarks run, and refuse a workload that would mean nothing. No time is judged here."""

import json
import sys
from pathlib import Path

import pytest
import torch

from tests.helpers import QUADRUPED
from tests.physics.gymnasium_files import gymnasium_model
from vecrl.bench import commands, contact_costs, standing, walk
from vecrl.bench.figures import Figure, Request, in_turn
from vecrl.errors import RunError

QUICK = ("--sim_device", "cpu", "--repeats", 1)


def saved(part):
    figures = json.loads(Path("out/bench.json").read_text())["parts"][part]
    return {(figure["name"], figure["num_envs"]): figure["median"] for figure in figures}


@pytest.mark.slow
def test_the_learner_and_scaling_give_json_and_a_plot(cli):
    pytest.importorskip("rsl_rl")
    imageio = pytest.importorskip("imageio.v3")
    cli("bench", "learner", "scaling", *QUICK, "--num_envs", 8, 16, "--output", "out")
    learner = saved("learner")
    ours, theirs = (
        max(v for (name, n), v in learner.items() if name.startswith(f"{who},") and n == 16)
        for who in ("vecrl", "rsl_rl")
    )
    assert learner["vecrl over rsl_rl, each at its best precision", 16] == pytest.approx(ours / theirs)
    assert set(saved("scaling")) == {(kind, n) for kind in ("Physics", "Environment step", "Training") for n in (8, 16)}
    assert imageio.imread("out/bench.png").std() > 10


def test_a_robot_with_no_drives_is_timed_beside_mujoco_while_it_is_up(cli, monkeypatch):
    pytest.importorskip("mujoco")
    monkeypatch.setitem(sys.modules, "mujoco_warp", None)
    cli("bench", "physics", *QUICK, "--num_envs", 8, "--robot", gymnasium_model("humanoid"), "--output", "out")
    assert saved("physics")["Median distance from MuJoCo at the end", None] < 1e-4


def test_a_peer_that_stops_while_the_robots_bounce_is_still_compared():
    peers = pytest.importorskip("vecrl.bench.mujoco_peers")
    contest = peers.Contest(gymnasium_model("humanoid"), 8, Request(torch.device("cpu"), threads=1, repeats=1))
    assert 0 < contest.distance_from(contest.start[None], peers.WARP_CPU_CONTROL_STEPS) < 1
    assert not standing.robot_in(contest.sim).contact_force[:, :, 2].sum(1).any()


def test_a_quadruped_does_the_same_in_both_engines(cli, monkeypatch):
    pytest.importorskip("mujoco")
    monkeypatch.setitem(sys.modules, "mujoco_warp", None)
    assert "vecrl over MuJoCo" in cli("bench", "physics", *QUICK, "--num_envs", 16).out


def test_the_robots_keep_standing_on_every_ground(cli):
    output = cli("bench", "contact_costs", *QUICK, "--num_envs", 64).out
    assert output.count("over the plane's") == len(contact_costs.SURROUNDINGS)


def test_both_engines_cast_the_same_rays(cli, monkeypatch):
    monkeypatch.setattr(pytest.importorskip("vecrl.bench.rays"), "PEER_ENVS", 1)
    out = cli("bench", "rays", *QUICK, "--num_envs", 2, "--num_threads", 2, "--output", "out").out
    assert out.count("rays/s") == 12
    rays = saved("rays")
    both_threads = rays["vecrl, lidar, plane", 2] / rays["mj_ray, lidar, plane", 2]
    assert rays["A thread of vecrl over mj_ray, lidar, plane", 2] == pytest.approx(both_threads / 2)


@pytest.mark.slow
def test_the_viewers_benchmark_has_a_client_that_is_sent_frames():
    watching = pytest.importorskip("vecrl.bench.watching")
    figures = watching.viewer_cost(Request(torch.device("cpu"), threads=1, repeats=1), "Cartpole", 2)
    assert len(next(figures).samples) == 2


def test_a_part_that_lacks_a_package_is_left_out_with_its_remedy(cli, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "vecrl.bench.rays", None)
    assert "over the plane's" in cli("bench", "rays", "contact_costs", *QUICK, "--num_envs", 64).out
    assert "'rays' lacks a package, so it is left out. Run: pip install" in caplog.text


def test_the_viewer_is_timed_although_no_video_can_be_written(cli, monkeypatch, caplog):
    watching = pytest.importorskip("vecrl.bench.watching")
    monkeypatch.setattr(watching, "viewer_cost", lambda *_: [Figure("The viewer adds", "%", [1])])
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    assert "The viewer adds" in cli("bench", "watching", *QUICK).out
    assert "no video is timed. Run: pip install imageio-ffmpeg" in caplog.text


def test_a_missing_peer_is_named_with_its_remedy(cli, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "vecrl.bench.mujoco_peers", None)
    assert "vecrl, 8 environments" in cli("bench", "physics", *QUICK, "--num_envs", 8).out
    assert 'MuJoCo is not installed, so it is not compared. Run: pip install "mujoco' in caplog.text


def test_engines_that_end_apart_give_no_ratio(cli, monkeypatch):
    peers = pytest.importorskip("vecrl.bench.mujoco_peers")
    model_of = peers.Twin.mujoco_model

    def heavier(twin):
        model = model_of(twin)
        model.opt.gravity[2] *= 1.2
        return model

    monkeypatch.setattr(peers.Twin, "mujoco_model", heavier)
    monkeypatch.setitem(sys.modules, "mujoco_warp", None)
    assert "a ratio would mean nothing" in cli("bench", "physics", *QUICK, "--num_envs", 8, status=1).err


@pytest.mark.parametrize("spoil", ["limp", "flying", "still"])
def test_robots_that_are_not_moving_on_their_feet_are_not_timed(spoil):
    sim = standing.standing_sim(QUADRUPED, 4, "cpu")
    robot, targets = sim.actor("robot"), standing.random_targets(sim)
    if spoil == "limp":
        robot.set_drive(stiffness=0.0)
    elif spoil == "flying":
        robot.set_root_state(pos=(0, 0, 100))
    else:
        targets = robot.dof_pos.expand(500, -1, -1).clone()
    with pytest.raises(RunError, match="on their feet and moving"):
        standing.steps_per_second(sim, targets)


def test_timers_take_turns_and_their_first_round_does_not_count():
    clock = iter(range(100))
    assert in_turn({"a": lambda: next(clock), "b": lambda: next(clock)}, 2) == {"a": [2, 4], "b": [3, 5]}


@pytest.mark.slow
def test_a_short_run_is_timed_and_found_not_to_walk(cli, monkeypatch):
    train, play = commands.Run.train, commands.Run.play
    monkeypatch.setattr(commands.Run, "train", lambda *arguments: train(*arguments, "--max_iterations", "1"))
    monkeypatch.setattr(commands.Run, "play", lambda run: play(run, "--num_envs", "8", "play.episode_length=100"))
    cli("bench", "walk", *QUICK, "--num_envs", 8, "--output", "out")
    figures = saved("walk")
    assert figures["Quadruped, seeds that reach the mark", 8] == figures["Cartpole, seeds that reach the mark", 8] == 0
    assert figures["Quadruped, training", 8] * figures["Quadruped, speed", 8] == pytest.approx(8 * 4)


@pytest.mark.parametrize("name", ["lin_vel_error", "ang_vel_error", "fall_rate", "foot_slip", "min_air_share"])
def test_each_condition_of_walking_counts(name):
    good = dict.fromkeys(walk.WALKS | walk.STEPS_CLEANLY, 0.01) | {"min_air_share": 0.4}
    assert walk.reaches_its_mark("Quadruped", {"metrics": good})
    assert not any(walk.reaches_its_mark("Quadruped", {"metrics": good | {name: bad}}) for bad in (0.16, None))


@pytest.mark.slow
def test_warm_and_cold_starts_reach_their_first_iteration(cli):
    cli("bench", "startup", *QUICK, "--num_envs", 8, "--output", "out")
    assert [name for name, _ in saved("startup")] == [
        "Importing torch and Warp",
        "Cartpole, warm start beyond that",
        "Quadruped, warm start beyond that",
        "Quadruped, whole cold start, with no compiled kernel",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["phisics"], "Did you mean 'physics'"),
        (["--robot", "none.urdf"], "none.urdf"),
        (["learner", "--robot", QUADRUPED], "has no robot"),
        (["rays", "--robot", QUADRUPED], "has no robot"),
        (["contact_costs", "--robot", gymnasium_model("ant")], "takes a URDF"),
        (["--repeats", 0], "above zero"),
        (["--output", QUADRUPED], "Choose another --output"),
    ],
)
def test_wrong_arguments_are_refused(cli, arguments, message):
    assert message in cli("bench", *arguments, status=2).err


@pytest.mark.slow
def test_sac_is_timed_beside_stable_baselines3(cli):
    cli("bench", "sac", *QUICK, "--num_envs", 4, "--output", "out")
    figures = saved("sac")
    ours, theirs = (figures[f"{who}, its sizes", 4] for who in ("vecrl", "Stable-Baselines3"))
    assert figures["vecrl over Stable-Baselines3, its sizes", 4] == pytest.approx(ours / theirs)
