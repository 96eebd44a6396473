import re
from pathlib import Path

import pytest
import torch

import vecrl
from tests.helpers import QUADRUPED, ROOT, inertial, joint, link, write_task
from vecrl.config.layers import for_evaluation
from vecrl.env.loader import build, task_settings
from vecrl.learn.networks import ActorCritic
from vecrl.learn.policy import Policy
from vecrl.runs.checkpoint import read_checkpoint
from vecrl.runs.folders import find_checkpoint
from vecrl.runs.loader import SavedRun, own_networks
from vecrl.training.transfer import as_donor, shaping_settings, transfer

TINY = ("--num_envs", 16, "--max_iterations", 2)


def value(networks, observations):
    return networks.value_normalizer.restore(networks.critic(networks.critic_normalizer(observations)))


@pytest.fixture
def donor(cli):
    cli("train", "--task", "Quadruped", *TINY, "train.actor_layers=[16]")
    return read_checkpoint(find_checkpoint(Path("runs")))


def started(donor, name, overrides):
    task_class = vecrl.load_task(name)
    settings = task_settings(task_class, shaping_settings(donor) | overrides)
    task = build(
        task_class,
        for_evaluation(settings, {"play.num_envs": 4, "task.start_noise": 0}),
        "cpu",
        None,
        donor=as_donor(donor),
    )
    sizes = [group.shape[1] for group in task.reset().values()]
    networks = ActorCritic(*sizes, 12, settings.train, 1, own_networks(task))
    return task, networks, transfer(donor, task, networks, lambda: task.obs_buf)


def assert_same_actions(donor, task, networks, critic=True):
    flat = started(donor, "Quadruped", {})[0]
    original = SavedRun(donor).networks(flat)
    order = [flat.robot.dof_names.index(name) for name in task.robot.dof_names]
    actions = torch.zeros(4, 12)
    for _ in range(5):
        shove = torch.randn(4, 12)
        seen, also = flat.step(actions + shove)[0], task.step((actions + shove)[:, order])[0]
        actions = Policy(original, None)(seen)
        torch.testing.assert_close(
            Policy(networks, None)(also), actions[:, order], atol=1e-3 * actions.abs().max(), rtol=0
        )
        if critic:
            torch.testing.assert_close(
                value(networks, also["critic"]), value(original, seen["critic"]), atol=0.05, rtol=0
            )


def test_a_flat_policy_given_a_height_scan_and_more_history_starts_with_the_same_actions(donor):
    Path("seeing.py").write_text(
        "import vecrl.locomotion\n"
        "class Seeing(vecrl.load_task('Quadruped')):\n"
        "    def compute_observations(self):\n"
        "        scan = vecrl.locomotion.HeightScan(self, self.robot)\n"
        "        return {'height_scan': scan.read()} | super().compute_observations()\n"
    )
    changes = {"observations.dof_pos.history": 4, "observations.dof_vel.scale": -0.05}
    task, networks, report = started(donor, "seeing.py", changes)
    assert report[0].endswith("added height_scan 45, dof_pos 24; dropped none.")
    assert_same_actions(donor, task, networks)


def test_joints_are_matched_by_name(donor):
    text = QUADRUPED.read_text()
    hip = re.search(r'<joint name="FL_hip_joint".*?</joint>', text, re.DOTALL)[0]
    Path("other.urdf").write_text(text.replace(hip, "").replace("</robot>", f"{hip}</robot>"))
    task, networks, _ = started(donor, "Quadruped", {"task.robot": "other.urdf"})
    assert task.robot.dof_names[0] == "FR_hip_joint"
    assert_same_actions(donor, task, networks, critic=False)  # its feet are matched by place


SCALED = """
def compute_observations(self):
    return super().compute_observations() | {"dof_pos": 3 * (self.robot.dof_pos - self.default_pose).flip(1)}
"""
OWN = """
def create_learner_network(self, role, inputs, outputs, columns):
    nn = torch.nn
    return nn.Sequential(nn.Linear(inputs, 8), nn.GELU(), nn.Linear(8, 8), nn.GELU(), nn.Linear(8, outputs){})
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("normalized", "hooks"), [(True, ""), (False, SCALED), (True, OWN.format(""))], ids=["usual", "scaled", "own"]
)
def test_a_new_action_scale_and_pose_give_the_joints_the_same_targets(cli, normalized, hooks):
    plain = {"train.normalize_observations": normalized, "train.gru_size": 4, "train.evaluation_envs": None}
    ramp = write_task("def update_curriculum(self, *_): self.cfg.action_scale = 0.3" + hooks, "Quadruped")
    donor = read_checkpoint(vecrl.train(ramp, num_envs=16, max_iterations=2, overrides=plain).checkpoint)
    donor.tensors["learner/networks/actor.4.weight"] *= 30  # so that every input shows in the targets
    pose = {"task.default_pose": {".*thigh.*": 0.6, ".*calf.*": -1.3}, "task.action_scale": 0.5}
    old, new = (started(donor, ramp, each) for each in ({"task.action_scale": 0.3}, pose))
    assert "task.action_scale changes from 0.3 to 0.5. The networks are adjusted" in "".join(new[2])
    torch.testing.assert_close(0.5 * new[1].log_std.exp(), 0.3 * old[1].log_std.exp())

    poses, targets = old[0].default_pose + 0.2 * torch.randn(2, 4, 12), []
    for task, networks, _ in (old, new):
        task.sim.core.backend = lambda *_: None  # both robots stay where they are put
        for each in poses:
            task.robot.set_dof_state(pos=each)
            seen = task.step((each.flip(0) - task.default_pose) / task.cfg.action_scale)[0]
        targets.append(task.default_pose + task.cfg.action_scale * Policy(networks, None)(seen))
    assert targets[0].std(0).mean() > 0.01
    torch.testing.assert_close(*targets, atol=1e-4, rtol=0)


@pytest.mark.parametrize("ending", [", nn.Tanh()", ", nn.Hardtanh(inplace=True)"])
def test_an_actor_that_bounds_its_output_is_left_as_it_is_and_the_change_is_named(cli, ending):
    task = write_task(OWN.format(ending), "Quadruped")
    run = vecrl.train(task, num_envs=16, max_iterations=1, overrides={"train.evaluation_envs": None})
    donor = read_checkpoint(run.checkpoint)
    _, networks, lines = started(donor, task, {"task.action_scale": 0.5})
    assert "task.action_scale changes from 0.25 to 0.5, so the policy may not move as it did." in lines
    assert torch.equal(networks.actor[4].weight, donor.tensors["learner/networks/actor.4.weight"])


def test_a_robot_with_a_new_load_keeps_its_motors_and_another_robot_gets_its_own(donor):
    def motors(text, overrides):
        Path("other.urdf").write_text(text)
        task = started(donor, "Quadruped", {"task.robot": "other.urdf"} | overrides)[0]
        names = ("drive_stiffness", "drive_damping", "armature", "joint_friction")
        return [getattr(task.robot, name)[0].tolist() for name in names] + [task.cfg.reward_scales]

    text = QUADRUPED.read_text()
    loaded = text.replace("</robot>", f"{link('load', inertial(7))}{joint('trunk', 'load')}</robot>")
    first = motors(text, {})
    assert motors(loaded, {}) == first
    assert motors(loaded, {"task.stiffness": {".*calf.*": 5}})[0] == [*first[0][:2], 5] * 4
    longer = motors(loaded.replace("-0.213", "-0.22"), {})
    assert [new != old for new, old in zip(longer, first, strict=True)] == [True] * 5


@pytest.mark.slow
def test_the_command_says_what_it_kept_and_refuses_what_cannot_work(cli, donor):
    rough = ("train", "--task", "QuadrupedRough", "task.terrain={rough: 1}", *TINY, "--init_from", donor.path)
    printed = cli(*rough, "observations.height_scan.groups=[actor,critic]", "observations.ang_vel.history=1").out
    assert re.search(r"actor's inputs: kept ang_vel 3, gravity 3.*added .*height_scan 45; dropped ang_vel 3", printed)
    assert "task.gait_slowdown changes from 1.0 to 1.3" in printed
    assert "iteration 1/" in printed
    scan = read_checkpoint(find_checkpoint(Path("runs/QuadrupedRough"))).tensors[
        "learner/networks/actor_normalizer.variance"
    ][-45:]
    assert scan.max() < 0.05  # it was measured, and did not start from 1
    assert "train.actor_layers is [16]" in cli(*rough, "train.actor_layers=[32]", status=2).err
    assert "Keep one of them" in cli(*rough, "--resume", status=2).err
    cartpole = ROOT / "tests/data/cartpole_format_1.safetensors"
    assert "shares no observation" in cli("train", "--task", "Quadruped", *TINY, "--init_from", cartpole, status=2).err
