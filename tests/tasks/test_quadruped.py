import math

import pytest
import torch

import vecrl
from tests.helpers import real_robot
from tests.physics.gymnasium_files import gymnasium_model
from vecrl.config.layers import for_evaluation
from vecrl.env.loader import build, task_settings
from vecrl.evaluation.episodes import evaluate


def as_played(num_envs, training_overrides=None):
    task_class = vecrl.load_task("Quadruped")
    settings = for_evaluation(task_settings(task_class, training_overrides or {}), {"play.num_envs": num_envs})
    return build(task_class, settings, "cpu", None)


@pytest.mark.slow
@pytest.mark.parametrize("robot", [None, "go2", "a1"])
def test_standing_still_scores_the_mean_size_of_the_commands(robot):
    task = as_played(256, {"task.robot": robot and real_robot(robot), "task.command_forward": [0, 0.1]})
    summary = evaluate(task, lambda observations: torch.zeros(256, 12))
    mean_radius_in_square = (2**0.5 + math.asinh(1)) / 3
    expected = {"lin_vel_error": mean_radius_in_square, "ang_vel_error": 0.5, "fall_rate": 0}
    assert summary.mean_length == 1000
    assert {name: summary.metrics[name] for name in expected} == pytest.approx(expected, abs=0.04)
    idle = ("foot_slip", "min_air_share", "undesired_contact_rate", "torque_saturation")
    assert [summary.metrics[name] for name in idle] == pytest.approx([0] * 4, abs=0.01)


@pytest.mark.slow
def test_commands_change_every_five_seconds_and_their_first_second_is_not_judged():
    task = as_played(1)
    changes, judged, command = [], [], task.command.value.clone()
    for step in range(1, 502):
        info = task.step(torch.zeros(1, 12))[4]
        changes += [step] if (task.command.value != command).all() else []
        judged += [step] if info["metrics"]["lin_vel_error"][1] else []
        command = task.command.value.clone()
    assert (task.dt, task.sim.dt) == (0.02, 0.005)
    assert changes == [250, 500]
    assert judged == [*range(51, 251), *range(301, 501)]


def test_a_fall_is_the_trunk_touching_or_tilting_past_60_degrees():
    task = vecrl.make("Quadruped", 3, "cpu")
    rolls = [[math.sin(math.radians(angle / 2)), 0, 0, math.cos(math.radians(angle / 2))] for angle in (57, 63)]
    task.robot.set_root_state(pos=(0, 0, 2), quat=rolls, envs=[0, 1])
    task.robot.set_root_state(pos=(0, 0, 0.04), envs=[2])
    task.robot.set_dof_state(pos={".*thigh.*": 3.0}, envs=[2])
    causes = task.step(torch.zeros(3, 12))[4]["terminations"]
    assert causes["tilted"].tolist() == [False, True, False]
    assert causes["trunk_contact"].tolist() == [False, False, True]


def test_the_actor_cannot_see_the_linear_velocity():
    task = as_played(2, {"play.task.start_noise": 0})
    task.command.value.zero_()
    task.robot.set_root_state(pos=[[0, 0, 2], [0, 0, 3]], lin_vel=[[0, 0, 0], [1, 2, 0]])
    observations = task.step(torch.zeros(2, 12))[0]
    torch.testing.assert_close(*observations["actor"], atol=1e-4, rtol=0)
    assert (observations["critic"][0] - observations["critic"][1]).abs().max() > 1


def test_an_mjcf_robot_with_only_feet_falls_by_its_height():
    overrides = {"task.robot": str(real_robot("go1/feet.xml"))}
    task = vecrl.make("Quadruped", 2, "cpu", overrides=overrides)
    task.reset()
    task.robot.set_root_state(pos=(0, 0, 0.02), envs=[1])
    assert task.compute_terminations()["trunk_contact"].tolist() == [False, True]


def test_a_robot_that_is_held_to_the_world_is_refused():
    with pytest.raises(vecrl.VecrlError, match="freejoint"):
        vecrl.make("Quadruped", 1, "cpu", overrides={"task.robot": str(gymnasium_model("half_cheetah"))})
