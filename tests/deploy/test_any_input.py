"""An export acts as its task does, also where no recorded step has gone; or it says what it leaves to the user."""

import itertools
import types

import numpy as np
import pytest
import torch

import vecrl
from tests.helpers import write_mjcf
from vecrl.deploy.closed_loop import ExportedPolicy
from vecrl.deploy.export import export
from vecrl.deploy.network import to_onnx
from vecrl.deploy.recording import sensed
from vecrl.deploy.runner import Controller
from vecrl.learn.networks import ActorCritic
from vecrl.learn.policy import Policy
from vecrl.locomotion import rotate
from vecrl.mujoco_bridge.backend import take_over

ACTIONS = "what actions do (pre_physics_step)"
ARM = """<body name="arm" pos="0 0 1"><joint name="near" axis="0 0 1"/><geom size=".1" mass="1"/>
<body><joint name="far" axis="0 0 1"/><geom size=".1" mass="1" contype="0" conaffinity="0"/></body></body>"""
SERVO = '<position joint="{}" kp="2" kv=".2" {}/>'
SERVOS = SERVO.format("near", 'ctrlrange="-.2 .2"') + SERVO.format("far", 'ctrlrange="-.8 .1" gear="2"')
MOTORS = '<motor joint="near" ctrlrange="-.1 .3" gear=".1"/><motor joint="far" forcerange="-.02 .01"/>'


def arm(folder, actuators=SERVOS, **hooks):
    """Returns a function that makes the task. Its joints stay below 50 rad/s."""
    path = write_mjcf(folder, ARM, f'<default><joint armature=".01"/></default><actuator>{actuators}</actuator>')

    class Arm(vecrl.VecTask):
        def create_scene(self, scene):
            return vecrl.Scene.from_mjcf(path, dt=scene.dt)

        def setup(self):
            self.robot, self.num_actions, self.count = self.sim.actor("arm"), 2, 0
            self.add_state("kept", 2)
            self.force = self.robot.contact_sensor("arm")

        def pre_physics_step(self, actions):
            self.robot.set_dof_targets(actions)

        def post_physics_step(self):
            self.count += 1
            self.kept = self.robot.dof_vel.clamp(-70, 80)

        def compute_rewards(self):
            return {"still": self.robot.dof_vel[:, 0]}

        def compute_observations(self):
            return {"dof_pos": self.robot.dof_pos}

    overrides = {"rewards.still": 1.0, "env.clip_actions": None}
    return lambda: vecrl.make(type("Arm", (Arm,), hooks), 8, "cpu", overrides=overrides)


def policy_for(task, bias=0.0):
    networks = ActorCritic(task.obs_buf.shape[1], 1, task.num_actions, task.settings.train, seed=0)
    networks.actor[-1].bias.data += torch.tensor(bias)
    return Policy(networks, None)


def exported(make, folder, bias=0.0):
    task = make()
    return export(task, policy_for(task, bias), folder)[0]


def clamped_in_place(speed):
    return speed.clone().clamp_(-90, 60).mul_(-2).clamp_max_(150).div_(-2)


@pytest.mark.slow
def test_a_clamp_that_no_step_reaches_is_in_the_export(tmp_path):
    def observe(self):
        speed = self.robot.dof_vel
        return {
            "both": speed.clamp(-60, 60),
            "one_side": torch.minimum(speed, torch.tensor([55.0, 65.0])),
            "one_joint": torch.stack([speed[:, 0], speed[:, 1].clip(-75, 75)], dim=1),
            "twice": clamped_in_place(speed),
            "earlier": self.kept,
            "offset": (self.robot.dof_pos - 0.5).clamp(-0.6, 40),
        }

    make = arm(tmp_path, compute_observations=observe)
    manifest = exported(make, tmp_path)
    assert (manifest["user_defined"], manifest["format_version"]) == ([], 3)
    task = make()
    values = torch.tensor([-1e4, -80, -72, -1, 0.3, 58, 70, 1e4])
    task.robot.set_dof_state(*[torch.stack([values, values.flip(0)], dim=1)] * 2)
    task.post_physics_step()
    controller = Controller(tmp_path, count=8)
    controller.step(**sensed(task))
    np.testing.assert_allclose(controller.observations, torch.cat(list(observe(task).values()), dim=1), rtol=1e-6)


@pytest.mark.slow
def test_a_term_with_a_branch_that_no_step_takes_is_left_to_the_user(tmp_path, caplog):
    def observe(self):
        speed = self.robot.dof_vel
        overwritten = speed.clone()
        overwritten[speed > 99] = 0
        return {
            "plain": speed,
            "where": torch.where(speed.abs() > 99, 0, speed),
            "masked": overwritten,
            "soft": 1e5 * torch.tanh(speed / 1e5),
            "cubic": speed + 1e-12 * speed * speed * speed,
            "hinge": speed + torch.relu(speed - 99),
            "late": speed * (self.progress_buf[:, None] < 500),
            "touch": speed + self.force[:, 0, :2],
            "wrapped": torch.fmod(self.robot.dof_pos, 99),
            "finite": speed.nan_to_num(),
        }

    terms = exported(arm(tmp_path, compute_observations=observe), tmp_path)["observations"]
    assert [term["name"] for term in terms if term["source"] != "user_defined"] == ["plain"]
    assert len(caplog.messages) == len(terms) - 1
    assert "of test_any_input.py applies tanh" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize(
    "term",
    [
        lambda self, speed: speed.clamp(-99, 99) if speed.abs().max() > 99 else speed,
        lambda self, speed: 0 * speed if max(speed[:, 0].tolist()) > 99 else speed,
        lambda self, speed: torch.from_numpy(speed.numpy().clip(-99, 99)),
        lambda self, speed: speed if self.count < 1000 else -speed,
    ],
)
def test_so_is_one_that_python_could_branch_on(tmp_path, term):
    make = arm(tmp_path, compute_observations=lambda self: {"dof_vel": term(self, self.robot.dof_vel)})
    assert exported(make, tmp_path)["user_defined"] == ["the observation 'dof_vel'"]


def late_sign(self):
    if self.progress_buf[0] > 500:
        self.count = -1


def late_bias(self):
    if len(ids := (self.progress_buf > 500).nonzero()):
        self.kept[ids] = 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("hook", "term", "left"),
    [
        (late_sign, lambda self: self.robot.dof_vel + self.count, 1),
        (late_bias, lambda self: self.robot.dof_vel + self.kept, 1),
        (late_bias, lambda self: self.robot.dof_vel, 0),
    ],
)
def test_a_branch_in_another_hook_counts_for_what_it_could_change(tmp_path, hook, term, left):
    make = arm(tmp_path, post_physics_step=hook, compute_observations=lambda self: {"dof_vel": term(self)})
    assert len(exported(make, tmp_path)["user_defined"]) == left


STEPS, LATE, SHARED, TICKS = 0, False, types.SimpleNamespace(steps=[0]), itertools.count()


def count_in_a_global(self):
    global STEPS
    STEPS += 1


def flag_a_global_late(self):
    global LATE
    if self.progress_buf[0] > 500:
        LATE = True


def count_in_an_object(self):
    SHARED.steps[0] += 1


def count_in_a_closure():
    steps = 0

    def hook(self):
        nonlocal steps
        steps += 1

    return hook, lambda self: steps > 1e6


def count_in_a_default(self, calls=[]):  # noqa: B006
    calls.append(1)
    return len(calls) > 1e6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("hook", "is_late", "left"),
    [
        (count_in_a_global, lambda self: STEPS > 1e6, 1),
        (count_in_a_global, lambda self: any(LATE for _ in range(self.num_envs)), 0),
        (flag_a_global_late, lambda self: LATE, 1),
        (count_in_an_object, lambda self: SHARED.steps[0] > 1e6, 1),
        (*count_in_a_closure(), 1),
        (lambda self: None, count_in_a_default, 1),
        (lambda self: None, lambda self: next(TICKS) > 1e6, 1),
        (lambda self: self.kept.add_(1), lambda self: self.kept > 1e6, 1),
    ],
)
def test_a_counter_is_found_wherever_it_is_kept(tmp_path, hook, is_late, left):
    def act(self, actions):
        self.robot.set_dof_targets(actions * (1 - 1.0 * is_late(self)))

    manifest = exported(arm(tmp_path, post_physics_step=hook, pre_physics_step=act), tmp_path)
    assert manifest["user_defined"] == [ACTIONS] * left


def test_a_rotation_by_hand_is_found_and_a_frame_that_never_turns_misleads_nothing(tmp_path):
    class Ball(vecrl.VecTask):
        def create_scene(self, scene):
            scene.add_actor("ball", vecrl.sphere(0.1, 1.0))

        def setup(self):
            self.ball, self.num_actions = self.sim.actor("ball"), 1

        def pre_physics_step(self, actions):
            pass

        def compute_rewards(self):
            return {"high": self.ball.root_pos[:, 2]}

        def compute_observations(self):
            velocity = self.ball.root_lin_vel
            return {"lin_vel": velocity, "own": rotate(self.ball.root_quat, velocity, inverse=True)}

    manifest = exported(lambda: vecrl.make(Ball, 8, "cpu", overrides={"rewards.high": 1.0}), tmp_path)
    assert [term["source"] for term in manifest["observations"]] == ["world_lin_vel", "lin_vel"]


def besides(effect):
    def act(self, actions):
        self.robot.set_dof_targets(actions)
        effect(self.robot, actions)

    return act


@pytest.mark.slow
@pytest.mark.parametrize(
    ("effect", "left"),
    [
        (lambda robot, actions: robot.set_dof_targets(torch.where(actions > 99, 0, actions)), ACTIONS),
        (lambda robot, actions: robot.set_dof_targets(0.0, envs=robot.dof_vel[:, 0] > 99), ACTIONS),
        (lambda robot, actions: robot.set_dof_targets(actions.clamp_max(robot.dof_pos + 99)), ACTIONS),
        (lambda robot, actions: robot.set_dof_forces(torch.relu(robot.dof_pos - 99)), ACTIONS),
        (lambda robot, actions: (actions > 99).any() and robot.set_dof_targets(0.0), ACTIONS),
        (lambda robot, actions: robot.set_drive(stiffness=2.0 + (actions > 99)), "the drives' changing stiffness"),
        (lambda robot, actions: robot.set_body_forces(actions[:, :1, None].expand(-1, 2, 3)), "external_force"),
        (lambda robot, actions: robot.set_dof_velocity_targets(actions), "the velocity targets"),
        (lambda robot, actions: robot.set_dof_forces(robot.bias_force), ACTIONS),
    ],
)
def test_what_else_may_happen_to_actions_is_left_to_the_user(tmp_path, effect, left):
    (listed,) = exported(arm(tmp_path, pre_physics_step=besides(effect)), tmp_path)["user_defined"]
    assert left in listed


def weak_motors(self, actions):
    self.robot.set_drive(effort_limit=[0.01, 0.02])
    self.robot.set_dof_forces(0.1 * actions)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("actuators", "act", "outputs"),
    [
        (SERVOS, lambda self, actions: self.robot.set_dof_targets(actions), [0.2, -0.4]),
        (SERVOS, lambda self, actions: self.robot.set_controls(actions.clamp(-0.6, 99)), [0.2, -0.3]),
        (SERVOS, lambda self, actions: self.robot.set_dof_targets(0.01 * actions.clamp(-7, 8) + 0.05), [0.13, -0.02]),
        (MOTORS, lambda self, actions: self.robot.set_controls(actions), [0.03, -0.02]),
        (MOTORS, weak_motors, [0.01, -0.02]),
    ],
)
def test_every_limit_holds_in_the_runner_and_in_mujoco(tmp_path, actuators, act, outputs):
    make, bias = arm(tmp_path, actuators, pre_physics_step=act), [20.0, -20.0]
    assert exported(make, tmp_path, bias)["format_version"] == 3
    assert Controller(tmp_path).step(dof_pos=[0, 0]) == pytest.approx(outputs)
    ours, theirs = make(), make()
    policy = policy_for(ours, bias)
    take_over(theirs, threads=1)
    runner = ExportedPolicy(theirs, tmp_path)
    for _ in range(40):
        ours.step(policy(ours.obs_buf))
        theirs.step(runner(None))
    np.testing.assert_allclose(theirs.robot.dof_pos, ours.robot.dof_pos, atol=2e-3)
    assert actuators == MOTORS or theirs.robot.dof_pos[0].tolist() == pytest.approx(outputs, abs=5e-3)


def test_the_runners_torques_are_those_of_mujocos_own_servos(tmp_path):
    mujoco = pytest.importorskip("mujoco")
    actuators = SERVO.format("near", 'ctrlrange="-.2 .2" forcerange="-.5 .5"') + SERVO.format("far", "")
    exported(arm(tmp_path, actuators), tmp_path)
    model = mujoco.MjModel.from_xml_path(str(tmp_path / "scene.xml"))
    data, controller = mujoco.MjData(model), Controller(tmp_path, ["far", "near"])
    for data.ctrl, data.qpos, data.qvel in np.random.default_rng(0).normal(0, 0.3, (30, 3, 2)):
        mujoco.mj_forward(model, data)
        torques = controller.torques(data.ctrl[::-1], data.qpos[::-1], data.qvel[::-1])
        assert torques[::-1] == pytest.approx(data.qfrc_actuator)


def test_a_network_that_branches_in_python_is_refused(tmp_path):
    class Timid(torch.nn.Identity):
        def forward(self, inputs):
            return 0 * inputs if inputs.abs().max() > 4 else inputs

    policy = policy_for(arm(tmp_path)())
    policy.actor = torch.nn.Sequential(Timid(), policy.actor)
    with pytest.raises(vecrl.VecrlError, match=r"line \d+ of test_any_input.py reads a tensor"):
        to_onnx(policy)
