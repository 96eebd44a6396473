import math

import pytest
import torch

import vecrl
from tests.helpers import G, write_task
from tests.robots.models import mammal

CALM = {"task.start_noise": 0, "task.push_speed": 0, "randomize": {}, "task.command_spinning": 0}
STANDING = CALM | {"task.command_standing": 1}
FLOATING = STANDING | {"sim.gravity": [0, 0, 0], "task.action_scale": 1}
STRAIGHT = CALM | {"task.command_standing": 0, "task.command_forward": [0.8, 0.8]}
STRAIGHT |= {"task.command_sideways": [0, 0], "task.command_turning": [0, 0]}


def measured(settings, disturb):
    """The samples of each metric during one command of 2 s. `disturb` gets the robot once it has settled."""
    task, samples = (
        vecrl.make("Quadruped", 1, "cpu", overrides=settings | {"task.stiffness": 100, "task.damping": 3}),
        {},
    )
    for step in range(100):
        if step == 55:
            disturb(task.robot)
        for name, metric in task.step(torch.zeros(1, 12))[4]["metrics"].items():
            if isinstance(metric, tuple) and metric[1]:
                samples.setdefault(name, []).append(metric[0].item())
    return samples


def test_a_robot_that_is_lifted_and_put_elsewhere_steps_drifts_and_lands():
    samples = measured(STANDING, lambda robot: robot.set_root_state(robot.root_pos + torch.tensor([0.3, 0.4, 0.1])))
    assert sum(samples["standing_steps"]) / 50 == pytest.approx(4 * 10)  # four feet, in one of ten seconds
    assert samples["standing_drift"] == pytest.approx([0.5], abs=0.01)
    # Unloaded, the legs reach a centimetre further down.
    assert math.sqrt(2 * G * 0.09) - G * 0.02 < samples["landing_speed"][0] < math.sqrt(2 * G * 0.1)
    assert "veer" not in samples


def test_a_turn_is_a_veer_and_a_load_on_one_side_an_imbalance():
    turned = measured(STRAIGHT, lambda robot: robot.set_root_state(quat=(0, 0, math.sin(-0.1), math.cos(-0.1))))
    assert turned["veer"] == pytest.approx([math.degrees(0.2)], abs=0.3)
    assert turned["load_imbalance"] == pytest.approx([0], abs=0.01)
    twisted = measured(STRAIGHT, lambda robot: robot.set_body_forces(torques=(3, 0, 0), bodies=[0]))
    half_width = 0.142
    assert twisted["load_imbalance"] == pytest.approx([0.9 * 2 * 3 / half_width / (15.18 * G)], rel=0.15)


def test_the_clock_stops_at_a_command_to_stand_unless_there_is_no_other():
    cases = STRAIGHT | {"task.command_forward": [0, 0]}, STRAIGHT, STANDING
    clocks = [vecrl.make("Quadruped", 1, "cpu", overrides=each).compute_observations()["clock"] for each in cases]
    assert torch.cat(clocks).tolist() == [[0, 0], [0, 1], [0, 1]]


@pytest.mark.parametrize("self_collision", [True, False])
def test_legs_cannot_cross(self_collision):
    task = vecrl.make("Quadruped", 1, "cpu", overrides=FLOATING | {"task.self_collision": self_collision})
    task.robot.set_root_state(pos=(0, 0, 2))
    for _ in range(30):
        task.step(torch.tensor([[-1.0, 0, 0, 1, 0, 0] * 2]))
    left, right = task.gait.positions()[0, :2, 1]
    assert (left > right) == self_collision


def test_a_leg_that_knocks_on_the_trunk_is_no_fall(tmp_path):
    keel = '<geom type="box" size="0.3 0.02 0.08" pos="0 0 -0.1" mass="0.1"/>'
    task = vecrl.make("Quadruped", 1, "cpu", overrides=FLOATING | {"task.robot": str(mammal(tmp_path, on_top=keel))})
    task.robot.set_root_state(pos=(0, 0, 2))
    for _ in range(30):
        assert not task.step(torch.tensor([[-1.0] + [0] * 11]))[4]["terminations"]["trunk_contact"]
    assert task.robot.contact_force[0, 0].norm() > 5


def test_links_that_overlap_as_the_robot_stands_do_not_jam_it(tmp_path):
    skirt = '<geom type="box" size="0.3 0.2 0.02" pos="0 0 -0.1" mass="0.1"/>'
    task = vecrl.make("Quadruped", 1, "cpu", overrides=STANDING | {"task.robot": str(mammal(tmp_path, on_top=skirt))})
    for _ in range(20):
        task.step(torch.zeros(1, 12))
    assert task.gait.collisions() == 0


@pytest.mark.slow
def test_play_takes_some_figures_from_trials_of_their_own(cli):
    metrics = (
        "def compute_metrics(self): return {'force': self.cfg.force, 'steps': (self.progress_buf, self.reset_buf)}"
    )
    trials = "play.trials={strong: {seconds: 0.1, task: {force: 7}, metrics: [force]}, "
    trials += "brief: {seconds: 0.06, metrics: [steps]}}"
    cli("train", "--task", write_task(metrics), "--max_iterations", 1, trials)
    play = ("play", "--task", "mine.py", "--json")
    result = cli(*play).json()
    assert (result["metrics"], result["mean_length"]) == ({"force": 7, "steps": 3}, 10)
    assert cli(*play, "play.trials={}").json()["metrics"] == {"force": 1, "steps": 10}
    assert cli(*play, "env.episode_length=4").json()["metrics"] == {"force": 1, "steps": 3}
    assert "mean 'steps'" in cli(*play, "play.trials.brief.metrics=[force, stesp]", status=2).err
    assert "mean 'force'" in cli("train", "--task", "mine.py", "play.trials={a: {task: {froce: 1}}}", status=2).err


@pytest.mark.slow
def test_a_run_that_paused_its_clock_still_does_when_it_is_played_standing(cli):
    cli("train", "--task", "Quadruped", "--num_envs", 4, "--max_iterations", 1, "env.compile=false")
    task = vecrl.Run("runs").make_task(1, "cpu", {"task.command_standing": 1})
    assert task.compute_observations()["clock"].tolist() == [[0, 0]]
