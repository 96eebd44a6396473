"""Each test runs on a CPU that takes the GPU's branches and replays a tape, and again on a GPU if there is one."""

import itertools
import math

import pytest
import torch

import vecrl
from tests.env.drifter import Drifter
from tests.helpers import needs_gpu
from tests.training.tape import Tape, TapeRecorder
from vecrl.compute import reads
from vecrl.config.built_in import built_in_tasks
from vecrl.env.task import runtime_of
from vecrl.learn import cpu
from vecrl.training import training as training_module
from vecrl.training.training import Training

COUNT, COUNTER = 0, itertools.count()
TIMES = ("seconds", "steps_per_second", "collection_seconds", "learning_seconds")
SMALL = {
    "train.rollout_steps": 3,
    "train.epochs": 1,
    "train.minibatches": 2,
    "env.episode_length": 7,
    "env.compile": True,
}


@pytest.fixture(params=["cpu", pytest.param("cuda:0", marks=needs_gpu, id="cuda")])
def device(request, monkeypatch):
    if request.param == "cpu":
        monkeypatch.setattr(reads, "FREE_DEVICES", set())
        monkeypatch.setattr(cpu, "is_available", lambda: False)
        monkeypatch.setattr(training_module, "recorder_for", lambda _: TapeRecorder())
    return torch.device(request.param)


def trained(task, device, iterations, **overrides):
    torch.manual_seed(0)
    training = Training(vecrl.make(task, 9, device, overrides=SMALL | overrides), device)
    log = [{k: v for k, v in training.run_iteration().items() if k not in TIMES} for _ in range(iterations)]
    return training, (log, training.learner.state_dict(), training.task.state_dict())


def assert_graphs_change_nothing(task, device, iterations=8, **overrides):
    training, replayed = trained(task, device, iterations, **overrides)
    _, plain = trained(task, device, iterations, **overrides, **{"train.cuda_graphs": False})
    torch.testing.assert_close(replayed, plain, rtol=0, atol=0, equal_nan=True)
    return training


def with_hooks(**hooks):
    def setup(self):
        Drifter.setup(self)
        self.force, self.count = 1.0, 0

    return type("Task", (Drifter,), {"setup": setup, **hooks})


@pytest.mark.slow
@pytest.mark.parametrize("task", built_in_tasks())
def test_every_built_in_task_and_its_update_replay_with_the_same_bits(task, device):
    if task in ("Ant", "Hover", "Humanoid"):
        pytest.importorskip("mujoco")
    smaller = {"task.terrain": {"boxes": 1}} if task == "QuadrupedRough" else {}
    training = assert_graphs_change_nothing(task, device, **smaller)
    assert training.collect.is_replayed
    assert training.update.is_replayed


@pytest.mark.slow
def test_sac_replays_with_the_same_bits(device):
    sac = {"train.algorithm": "sac", "train.sac.buffer_steps": 20, "train.sac.warmup_steps": 1, "train.epochs": 2}
    training = assert_graphs_change_nothing(Drifter, device, **sac)
    assert (training.collect.is_replayed, training.update.is_replayed) == (True, True)


def test_a_gru_a_tasks_own_network_and_a_ray_sensor_replay_with_the_same_bits(device):
    def create_scene(self, scene):
        scene.add_ground()
        Drifter.create_scene(self, scene)

    def setup(self):
        Drifter.setup(self)
        self.lidar = vecrl.RaySensor.lidar(self, self.ball, "sphere", beams=4, elevations=[-1], noise=0.1, period=0.04)

    task = with_hooks(
        create_scene=create_scene,
        setup=setup,
        compute_observations=lambda self: {"ranges": self.lidar.read()},
        create_learner_network=lambda self, role, inputs, outputs, columns: torch.nn.Linear(inputs, outputs),
    )
    training = assert_graphs_change_nothing(task, device, **{"train.gru_size": 5})
    assert (training.collect.is_replayed, training.update.is_replayed) == (True, True)


def test_a_replay_runs_none_of_the_steps_python_and_torchs_own_generator_goes_on(device, monkeypatch):
    task = with_hooks(post_physics_step=lambda self: self.ball.set_body_forces(torch.rand(3, device=self.device)))
    training = assert_graphs_change_nothing(task, device)
    assert training.collect.is_replayed
    monkeypatch.setattr(training.env, "step", None)
    training.run_iteration()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("hook", "reason"),
    [
        (lambda self: self.rew_buf.sum().item(), "test_graphs.py, line"),
        (lambda self: setattr(self, "count", self.count + 1), "self.count is a Python value"),
        (lambda self: globals().update(COUNT=COUNT + 1), "the global COUNT is a Python value"),
        (lambda self: next(COUNTER), "the global COUNTER is an iterator"),
        (lambda self: torch.masked_select(self.rew_buf, self.reset_buf), "depends on the data"),
        (lambda self: torch.repeat_interleave(self.progress_buf), "depends on the data"),
        (lambda self: torch.linalg.inv(torch.eye(3, device=self.device)), "waits for the device"),
    ],
)
def test_a_task_that_cannot_be_replayed_is_told_why_once_and_goes_on(device, caplog, hook, reason):
    training = assert_graphs_change_nothing(with_hooks(post_physics_step=hook), device)
    assert (training.collect.is_replayed, training.update.is_replayed) == (False, True)
    message, *more = (message for message in caplog.messages if "more slowly" in message)
    assert more in ([], [message])  # the training without graphs may be told too
    assert reason in message


def listened_to(listener):
    """A listener's Python runs in a compiled step, but not in a replay."""
    return with_hooks(setup=lambda self: (Drifter.setup(self), runtime_of(self).listeners.append(listener(self))))


def test_a_capture_that_fails_is_told_once_and_changes_nothing(device, caplog):
    calls = itertools.count(1)

    def listener(info):
        if next(calls) == 4 * SMALL["train.rollout_steps"] + 2:
            raise RuntimeError("not while capturing")

    training = assert_graphs_change_nothing(listened_to(lambda task: listener), device)
    assert (training.collect.is_replayed, training.update.is_replayed) == (False, True)
    assert caplog.text.count("the capture failed (not while capturing)") == 1


def test_a_network_that_waits_in_the_update_is_named_and_reaches_no_capture(device, caplog):
    class Critic(torch.nn.Linear):
        def forward(self, inputs):
            inputs = inputs.clone()
            inputs[0, 1] = 0.0
            return super().forward(inputs)

    def create(self, role, inputs, outputs, columns):
        return Critic(inputs, outputs) if role == "critic" else None

    training = assert_graphs_change_nothing(with_hooks(create_learner_network=create), device)
    assert (training.collect.is_replayed, training.update.is_replayed) == (True, False)
    assert f"test_graphs.py, line {Critic.forward.__code__.co_firstlineno + 2}:" in caplog.text


def test_state_that_hides_in_a_listener_is_found_by_the_first_replay(device, caplog):
    calls = itertools.count()
    task = listened_to(lambda task: lambda info: task.rew_buf.add_(max(next(calls) - 2, 0)))
    assert not trained(task, device, 6)[0].collect.is_replayed
    assert "a replay gave another result" in caplog.text


def test_a_value_that_a_curriculum_changes_is_captured_anew(device):
    def update_curriculum(self, iteration, metrics):
        self.force = 50.0 if iteration >= 6 else 1.0

    task = with_hooks(
        post_physics_step=lambda self: self.ball.set_body_forces(self.force), update_curriculum=update_curriculum
    )
    assert assert_graphs_change_nothing(task, device, 12).collect.is_replayed


@pytest.mark.parametrize("reads_it", [False, True])
def test_a_changing_reward_weight_costs_the_graph_only_if_a_step_reads_it(device, reads_it):
    def update_curriculum(self, iteration, metrics):
        self.reward_weights["height"] = iteration

    def total_reward(self, terms):
        return terms["height"] * self.reward_weights["height"]

    task = with_hooks(update_curriculum=update_curriculum, **{"total_reward": total_reward} if reads_it else {})
    assert assert_graphs_change_nothing(task, device).collect.is_replayed != reads_it


def test_faults_in_a_replay_are_counted_and_named(device, caplog):
    def compute_rewards(self):
        late = runtime_of(self).streams.counters == 17
        return {name: term.float().masked_fill(late, math.nan) for name, term in Drifter.compute_rewards(self).items()}

    training, (log, _, _) = trained(
        with_hooks(compute_rewards=compute_rewards), device, 7, **{"train.max_fault_rate": 1}
    )
    assert training.collect.is_replayed
    assert [line["faults"] for line in log] == [0, 0, 0, 0, 0, 9, 0]
    assert "was nan in env 0 at step 17" in caplog.text


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.sum().item(),
        lambda x: x[x > 0],
        lambda x: x.nonzero(),
        lambda x: torch.tensor([1.0, 2.0]),
        lambda x: x.unique(),
    ],
)
def test_the_tape_refuses_what_a_capture_would(call):
    x = torch.ones(3)
    with pytest.raises(RuntimeError, match="not permitted"), Tape():
        call(x)


@needs_gpu
def test_an_iteration_waits_for_the_gpu_once():
    training, _ = trained("Quadruped", torch.device("cuda:0"), 6)
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with pytest.warns(UserWarning, match="synchroniz") as caught:
            training.run_iteration()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert len(caught) == 1


@needs_gpu
@pytest.mark.parametrize(("sim_device", "rl_device"), [("cuda:0", "cpu"), ("cpu", "cuda:0")])
def test_the_learner_may_be_on_another_device(cli, sim_device, rl_device):
    if sim_device == "cpu" and not cpu.is_available():
        pytest.skip("this Warp has no CPU compiler")
    cli("train", "--task", "Cartpole", "--sim_device", sim_device, "--rl_device", rl_device)
    assert cli("play", "runs", "--json", "--sim_device", sim_device).json()["mean_return"] > 450
