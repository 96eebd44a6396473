"""A setting that changes after setup acts, or is an error."""

import dataclasses
import functools
from dataclasses import dataclass, field

import pytest
import torch

import vecrl
from tests.env.drifter import Drifter
from vecrl.env.task import runtime_of

LIVE = {
    "command_forward": (2.0, 3.0),
    "command_standing": 0.5,
    "command_period": 0.04,
    "action_scale": 0.5,
    "stiffness": 11.0,
    "damping": 2.0,
    "armature": 0.05,
    "joint_friction": 0.5,
    "effort_limit": 3.0,
    "speed_limit": 2.0,
    "corner_speed": 0.01,
    "delay": 0.0,
    "delay_spread": 0.0,
    "gait_period": 0.1,
    "gait_slowdown": 0.3,
    "tracking_width": 0.2,
}


def with_curriculum(base, change, **hooks):
    return type("Changing", (base,), {"update_curriculum": lambda self, *_: change(self), **hooks})


def episode(task):
    """Observations and rewards, from a reset on."""
    steps = [task.reset()["critic"]]
    for _ in range(3):
        observations, reward, *_ = task.step(torch.ones(task.num_envs, task.num_actions))
        steps += [observations["critic"], reward[:, None]]
    return torch.cat(steps, dim=1)


def changed(task):
    task.step(torch.zeros(task.num_envs, task.num_actions))
    runtime_of(task).update_curriculum(1, {})
    return task


@functools.cache
def episode_of(name, change, **given):
    weak = {"task": {"effort_limit": 6.0} | given}  # so that the limits show
    return episode(changed(vecrl.make(with_curriculum(vecrl.load_task(name), change), 4, "cpu", overrides=weak)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        *(("Quadruped", {key: value}) for key, value in LIVE.items()),
        ("Biped", {"swing_share": 0.05, "least_width": 0.01}),
        ("QuadrupedBall", {"ball_distance": (4.0, 5.0)}),
    ],
    ids=str,
)
def test_a_setting_that_a_curriculum_changes_acts_as_if_it_had_been_given(name, settings):
    ramped = episode_of(name, lambda task: [setattr(task.cfg, *item) for item in settings.items()])
    assert torch.equal(ramped, episode_of(name, id, **settings))
    assert not torch.equal(ramped, episode_of(name, id))


def test_an_assignment_between_steps_acts_and_randomisation_follows_it_within_the_episode():
    task = vecrl.make("Quadruped", 8, "cpu", overrides={"task.stiffness": 20})
    factors, damping = task.robot.drive_stiffness / 20, task.robot.drive_damping.clone()
    task.cfg.stiffness = 50
    task.step(torch.zeros(8, 12))
    assert factors.std() > 0.02
    torch.testing.assert_close(task.robot.drive_stiffness, 50 * factors)
    assert torch.equal(task.robot.drive_damping, damping)


def test_a_parameter_that_a_curriculum_sets_outlives_randomised_resets():
    def double(task):
        task.ball.set_parameters(mass=2 * task.ball.mass)
        task.reset_idx([0])

    task = vecrl.make(with_curriculum(Drifter, double), 50, "cpu", overrides={"randomize.mass.scale": [0.9, 1.1]})
    changed(changed(task)).reset()
    assert 3.6 <= task.ball.mass.min() < 3.7 < 4.3 < task.ball.mass.max() <= 4.4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda task: setattr(task.cfg, "ground", "mesh"), "cfg.ground was changed, but create_scene"),
        (lambda task: task.cfg.default_pose.update(FL_hip_joint=0.3), "cfg.default_pose was changed"),
        (lambda task: setattr(task.cfg, "feet", "FL_foot"), "cfg.feet was changed, but only setup"),
        (lambda task: setattr(task.cfg, "comand_forward", (0, 1)), "Did you mean 'command_forward'"),
        (lambda task: setattr(task.cfg, "stiffness", -1), "stiffness"),
        (lambda task: setattr(task.cfg, "delay", 0.1), "have the curriculum lower it"),
        (lambda task: task.settings.rewards.update(pose=1), r"self\.reward_weights"),
        (lambda task: task.robot.set_parameters(friction=0.1), "randomize.friction sets at every reset"),
    ],
)
def test_a_change_that_cannot_act_is_an_error(change, message):
    with pytest.raises(vecrl.VecrlError, match=message):
        changed(vecrl.make(with_curriculum(vecrl.load_task("Quadruped"), change), 2, "cpu"))


@dataclass
class Gains:
    baked: float = 1.0
    live: float = 1.0


class Cached(Drifter):
    @dataclass
    class Config:
        gains: Gains = field(default_factory=Gains)
        limits: list[float] = field(default_factory=lambda: [1.0])
        followed: float = 1.0

    def setup(self):
        super().setup()
        self.first_force, self.baked, self.limits = self.cfg.force, self.cfg.gains.baked, self.cfg.limits
        self.follow_cfg(lambda: setattr(self, "twice", 2 * self.cfg.followed))

    def pre_physics_step(self, actions):
        super().pre_physics_step(actions * self.baked * self.cfg.gains.live * self.limits[0] * self.twice)


def test_a_users_setting_may_change_if_a_step_or_a_follower_reads_it():
    task = vecrl.make(Cached, 1, "cpu")
    assert task.cfg == dataclasses.replace(task.cfg)
    task.cfg.force, task.cfg.gains.live, task.cfg.limits[0], task.cfg.followed = 2, 3, 5, 3.5
    speed = task.ball.root_lin_vel.clone()
    task.step(torch.ones(1, 3))
    assert (task.ball.root_lin_vel - speed)[0].tolist() == pytest.approx([210 * task.dt] * 3)
    for gains in (task.cfg.gains, Gains(live=3)):
        task.cfg.gains, gains.baked = gains, 2
        with pytest.raises(vecrl.VecrlError, match=r"cfg\.gains\.baked was changed, but only setup reads it"):
            task.step(torch.ones(1, 3))
        assert task.cfg.gains.baked == 1
