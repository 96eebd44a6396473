import math
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import vecrl
from tests.env.drifter import Drifter
from tests.helpers import log_of, only_run, same_bits, write_task
from vecrl.env.task import runtime_of
from vecrl.env.waits import WaitFinder

OTHERS = [0, 1, 2, 4]


@pytest.fixture(params=[False, pytest.param(True, marks=pytest.mark.slow)], ids=["plain", "compiled"])
def make(request):
    def make(task, **overrides):
        return vecrl.make(task, 5, "cpu", overrides=overrides | {"env.compile": request.param})

    return make


@pytest.mark.parametrize("value", [math.nan, math.inf, 1e5])
def test_a_blown_up_environment_is_reset_alone(make, value):
    task, twin, actions = make("Quadruped"), make("Quadruped"), torch.zeros(5, 12)
    for each in (task, twin):
        for _ in range(10):
            each.step(actions)
    task.robot.set_dof_state(vel=value, envs=[3])
    observations, reward, terminated, _, info = task.step(actions)
    expected = twin.step(actions)
    assert info["faults"].tolist() == terminated.tolist() == [False, False, False, True, False]
    assert (reward[3], task.progress_buf[3]) == (0, 0)
    assert not task.sim.state_dict()["warm_start"][3].any()
    returned = [*observations.values(), *info["final_observations"].values(), *info["rewards"].values()]
    assert all(tensor.isfinite().all() for tensor in returned)
    assert not any(tensor.isnan().any() for tensor in task.state_dict().values())
    assert same_bits(reward[OTHERS], expected[1][OTHERS])
    for _ in range(5):
        observations, _, _, _, info = task.step(actions)
        assert same_bits(observations["critic"][OTHERS], twin.step(actions)[0]["critic"][OTHERS])
        assert not info["faults"].any()
    count, fault = runtime_of(task).faults.collect()
    assert (count, str(fault)) == (1, "the physics blew up in env 3 at step 11")
    assert runtime_of(task).faults.collect() == (0, None)


def test_only_the_first_fault_is_kept_and_none_waits_for_the_device(make):
    task = make(Drifter)
    watcher, runtime_of(task).faults.announces_early = WaitFinder(task.device), False
    for env, value in ((None, 0), (4, math.nan), (1, math.nan)):
        actions = torch.zeros(5, 3)
        actions[env] = value
        task.step(torch.zeros(5, 3))
        with watcher.watching():
            reward = task.step(actions)[1]
        assert reward.isfinite().all()
    count, fault = runtime_of(task).faults.collect()
    assert (count, str(fault)) == (2, "an action was not finite in env 4 at step 4")
    assert watcher.obstacles == []


def spoiled(hook, term, when):
    return write_task(
        f"def {hook}(self):\n"
        f"    terms, step = super().{hook}(), getattr(self, 'step_count', 0)\n"
        f"    bad = (torch.arange(self.num_envs) == 3) & ({when})\n"
        f"    value = terms['{term}'].movedim(0, -1).masked_fill(bad, torch.nan).movedim(-1, 0)\n"
        f"    return terms | {{'{term}': value}}\n"
        "def setup(self): super().setup(); self.add_state('step_count', reset=None)\n"
        "def post_physics_step(self): self.step_count += 1"
    )


def assert_finite_weights(run):
    saved = load_file(max(run.glob("checkpoints/*")))
    assert all(tensor.isfinite().all() for name, tensor in saved.items() if name.startswith("learner/"))


TERMS = [("compute_rewards", "effort", "reward"), ("compute_observations", "actions", "observation")]


@pytest.mark.parametrize(("hook", "term", "kind"), TERMS)
def test_one_bad_term_is_named_counted_and_survived(cli, caplog, hook, term, kind):
    cli("train", "--task", spoiled(hook, term, "step == 6"), "--max_iterations", 5)
    assert f"the {kind} '{term}' was nan in env 3 at step 6" in caplog.text
    assert [line["faults"] for line in log_of(only_run())] == [0, 1, 0, 0, 0]
    assert_finite_weights(only_run())


@pytest.mark.parametrize(("when", "last"), [("step > 8", 2), ("(step > 8) & (step % 4 == 1)", 4)])
@pytest.mark.parametrize(("hook", "term", "kind"), TERMS)
def test_faults_that_keep_coming_stop_the_run_and_keep_what_was_learned(cli, caplog, hook, term, kind, when, last):
    message = cli("train", "--task", spoiled(hook, term, when), status=1).err
    assert "Faults keep coming" in message
    assert f"{kind} '{term}' was nan in env 3" in message
    assert [path.name for path in only_run().glob("checkpoints/*")] == [f"iteration_00000{last}.safetensors"]
    assert_finite_weights(only_run())
    assert "no result" in cli("play", "--task", "mine.py", status=1).err
    cli("train", "--task", spoiled(hook, term, "step < 0"), "--resume", "--max_iterations", 6)
    assert "saved after a failure" in caplog.text


def test_an_infinite_reward_term_stops_the_run_even_if_the_total_hides_it(cli):
    task = write_task("def foot_error(self, lift): return torch.inf + lift", base="Quadruped")
    error = cli("train", "--task", task, "--num_envs", 4, status=1).err
    assert "reward 'foot_height'" in error


@pytest.mark.parametrize(("hook", "term"), [("compute_rewards", "effort"), ("compute_metrics", "x")])
def test_debug_stops_at_the_first(cli, hook, term):
    message = cli("train", "--task", spoiled(hook, term, "step == 6"), "--debug", status=1).err
    assert f"'{term}' was nan in env 3 at step 6" in message


def test_the_first_blow_up_is_saved_and_can_be_replayed(cli):
    task = write_task(
        "def pre_physics_step(self, actions):\n"
        "    wild = (self.progress_buf == 3) & (torch.arange(self.num_envs) == self.num_envs - 1)\n"
        "    super().pre_physics_step(actions * (1 + 1e9 * wild[:, None]))"
    )
    cli("train", "--task", task, "--max_iterations", 2, "train.stagger_episodes=false", "env.max_speed=100")
    state = load_file(only_run() / "first_fault.safetensors")
    actions, again = state.pop("actions"), vecrl.make(task, 1, "cpu")
    again.sim.load_state_dict(state)
    assert again.ball.root_lin_vel.abs().max() < 2
    again.sim.step(again.settings.sim.decimation)
    torch.testing.assert_close(again.ball.root_lin_vel, actions * 1e9 * again.dt, rtol=1e-3, atol=0)


def test_an_exception_in_a_task_loses_no_iteration(cli):
    task = write_task("def post_physics_step(self): self.count = getattr(self, 'count', 0) + 1; 1 / (self.count - 14)")
    assert "iteration_000003.safetensors" in cli("train", "--task", task, status=2).out
    assert cli("play", "--task", task, "--json").json()["episodes"] == 6


def test_a_cuda_assert_gives_the_command_that_names_the_line(cli):
    task = write_task("def post_physics_step(self): raise RuntimeError('CUDA error: device-side assert triggered')")
    message = cli("train", "--sim_device", "cpu", "--task", task, "--rl_device=cpu", "--run_name", "a b", status=2).err
    assert message.endswith("vecrl train --task mine.py --run_name 'a b' --sim_device cpu\n")


def test_huge_values_that_cancel_are_a_fault_and_are_announced_in_any_mode(make, caplog):
    class Huge(Drifter):
        def compute_observations(self):
            return {"pair": self.actions[:, :1] * torch.tensor([1e25, -1e25])}

    task = make(Huge)
    with torch.inference_mode():
        assert task.step(torch.ones(5, 3))[4]["faults"].all()
    assert not task.step(torch.zeros(5, 3))[4]["faults"].any()
    assert "the observation 'pair' was 1e+25 in env 0 at step 1" in caplog.text


def test_an_episode_whose_first_observation_is_bad_ends_at_once(make):
    class Undefined(Drifter):
        def compute_observations(self):
            return {"ratio": self.progress_buf / self.progress_buf}

    task = make(Undefined)
    assert not task.reset()["actor"].any()
    _, reward, terminated, _, info = task.step(torch.zeros(5, 3))
    assert (terminated.all(), info["faults"].all(), reward.any()) == (True, True, False)


def test_a_fault_spoils_no_metric_and_its_evidence_is_not_taken_for_a_checkpoint(cli):
    task = spoiled("compute_rewards", "effort", "step == 6")
    with Path(task).open("a") as file:
        file.write("    def compute_metrics(self): return {'effort': self.compute_rewards()['effort']}\n")
    cli("train", "--task", task, "--max_iterations", 2)
    assert [(line["faults"], line["metrics"]["effort"] > 0) for line in log_of(only_run())] == [(0, True), (1, True)]
    (only_run() / "first_fault.safetensors").touch()
    assert "iteration_000002" in cli("play", "--task", task, "play.episode_length=3").out
