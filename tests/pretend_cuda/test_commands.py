"""The real commands, on pretend cards."""

from pathlib import Path

import pytest
import torch
import warp as wp

import vecrl
from tests.helpers import (
    DRIFTER,
    QUADRUPED,
    TRAINED_CARTPOLE,
    differing,
    last_tensors,
    log_of,
    only_run,
    real_robot,
    write_task,
)
from tests.pretend_cuda.taped import taped_cards
from tests.training.test_ranks import run_ranks
from tests.view.test_video import decoded, is_orange
from vecrl.bench.walk import reaches_its_mark
from vecrl.config.built_in import built_in_tasks
from vecrl.learn.networks import ActorCritic
from vecrl.training.training import Training
from vecrl.view import server, stage
from vecrl.view.viewer import Viewer

pytestmark = pytest.mark.pretend_cuda

CARD, CPU = ("--sim_device", "cuda:0"), ("--sim_device", "cpu")
FEW = ("--num_envs", 8, "train.epochs=1", "train.minibatches=2", "env.episode_length=3")
# An operation takes many times as long under the pretence. The robot that walks below covers symmetry.
SMALL = (*FEW, "train.rollout_steps=1", "train.symmetry=false")
BRIEF = ("--json", "--num_envs", 4, "play.episode_length=3")
BOTH = ["rollout", "update"]
ONE_TERRAIN = ("task.terrain={stairs_up: 1}", "play.task.terrain={stairs_up: 1}")  # each kind takes time to build
WALKING_ITERATIONS = 320  # both robots walk from about 300
UNTIL_REPLAYED = ("--max_iterations", 5, "env.compile=true")


def graphs(caplog):
    """The names of what has been captured since the last call. Nothing may have been given up."""
    messages = caplog.messages
    caplog.clear()
    assert not [message for message in messages if "without a CUDA graph" in message]
    return [message.split()[1] for message in messages if "is replayed as a CUDA graph" in message]


def go2_or_the_built_in_robot():
    try:
        return real_robot("go2")
    except pytest.skip.Exception:
        return QUADRUPED


@pytest.mark.slow
def test_a_quadruped_that_trained_on_a_card_walks_on_a_cpu(cli, caplog):
    train = ("train", "--task", "Quadruped", "--robot", go2_or_the_built_in_robot(), *CARD)
    with taped_cards():
        assert "Device: cuda:0" in cli(*train, "--num_envs", 1024, "--max_iterations", WALKING_ITERATIONS).out
    assert graphs(caplog) == [*BOTH, "rollout"]  # again after the compiled step's audit
    result = cli("play", "runs", "--json", *CPU).json()
    assert reaches_its_mark("Quadruped", result), result["metrics"]


@pytest.mark.slow
@pytest.mark.parametrize("task", built_in_tasks())
def test_every_built_in_task_trains_in_graphs_and_plays_as_on_a_cpu(cards, cli, caplog, task):
    smaller = ONE_TERRAIN * (task == "QuadrupedRough")
    settled = ["task.level=1"] * (task == "BallBalance")  # a graph waits for its curriculum
    cli("train", "--task", task, *CARD, *SMALL, *UNTIL_REPLAYED, *smaller, *settled)
    assert graphs(caplog) == BOTH
    on_card = cli("play", "runs", *BRIEF, *CARD).json()
    with cards.unchecked():
        on_cpu = cli("play", "runs", *BRIEF, *CPU).json()
    assert on_card["mean_return"] == pytest.approx(on_cpu["mean_return"], rel=1e-5)


@pytest.mark.slow
def test_sac_trains_in_graphs_resumes_exactly_and_moves_to_a_cpu_with_its_buffer(cards, cli, caplog):
    train, sac = ("train", "--task", "Quadruped"), ("train.algorithm=sac", "train.sac.warmup_steps=2")
    cli(*train, *CARD, *SMALL, *sac, *UNTIL_REPLAYED, "--logdir", "whole")
    assert graphs(caplog) == BOTH
    cli(*train, *CARD, *SMALL, *sac, "--max_iterations", 3)
    cli(*train, *CARD, "--resume", *UNTIL_REPLAYED)
    assert differing(last_tensors("whole"), last_tensors()) == []
    cli(*train, *CPU, "--resume", "--max_iterations", 6)
    cli(*train, *CARD, "--resume", "--max_iterations", 7)
    assert "empty" not in caplog.text


def test_a_card_is_the_default_and_passes_the_doctor(cards, cli):
    played = cli("play", TRAINED_CARTPOLE, *BRIEF)
    assert "Device: cuda:0 (found Pretend card)" in played.err
    assert cli("doctor").out.count("Pretend card") == 2


def test_a_run_resumes_exactly_on_a_card_and_moves_to_a_cpu_and_back(cards, cli, caplog):
    train = ("train", "--task", "Quadruped")
    cli(*train, *CARD, *SMALL, *UNTIL_REPLAYED, "--logdir", "whole")
    cli(*train, *CARD, *SMALL, "--max_iterations", 3)
    cli(*train, *CARD, "--resume", *UNTIL_REPLAYED)
    assert differing(last_tensors("whole"), last_tensors()) == []
    cli(*train, *CPU, "--resume", "--max_iterations", 6)
    cli(*train, "--sim_device", "cuda:1", "--resume", "--max_iterations", 7)
    assert [line["iteration"] for line in log_of(only_run())] == [*range(1, 8)]
    assert "afresh" not in caplog.text
    assert "Starting from" in cli(*train, *CARD, *SMALL, "--init_from", "whole", "--max_iterations", 1).out


@pytest.mark.slow
def test_a_gru_and_a_tasks_own_network_and_rays_train_play_and_export(cards, cli, caplog):
    task = write_task("""
def create_scene(self, scene): scene.add_ground(); super().create_scene(scene)
def setup(self): super().setup(); self.lidar = vecrl.RaySensor.lidar(self, self.ball, "sphere", beams=4, noise=0.1)
def compute_observations(self): return {"ranges": self.lidar.read()}
def create_learner_network(self, role, inputs, outputs, columns): return torch.nn.Linear(inputs, outputs)
""")
    cli("train", "--task", task, *CARD, *FEW, *UNTIL_REPLAYED, "train.gru_size=5", "train.rollout_steps=3")
    assert graphs(caplog) == BOTH
    play = ("play", "runs", "--task", task, *BRIEF)
    assert "reproduces the policy" in cli(*play, *CARD, "--export", "card").err
    with cards.unchecked():
        cli(*play, *CPU, "--export", "cpu")
    for name in ("manifest.json", "policy.onnx"):
        assert Path("card", name).read_bytes() == Path("cpu", name).read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize(("rl_device", "captured"), [("cuda:0", BOTH), ("cpu", [])])
def test_a_student_with_a_gru_imitates_its_teacher(cards, cli, caplog, rl_device, captured):
    devices = (*CARD, "--rl_device", rl_device)
    cli("distill", TRAINED_CARTPOLE, *devices, *SMALL, *UNTIL_REPLAYED, "train.gru_size=5")
    assert graphs(caplog) == captured
    cli("train", "--task", "Cartpole", *devices, "--resume", "--max_iterations", 6)
    with cards.unchecked():
        cli("distill", TRAINED_CARTPOLE, *CPU, *SMALL, "--max_iterations", 6, "train.gru_size=5", "--logdir", "cpu")
    on_card, on_cpu = ([line["imitation_loss"] for line in log_of(only_run(logdir))] for logdir in ("runs", "cpu"))
    assert on_card == pytest.approx(on_cpu, rel=1e-3)


@pytest.mark.slow
def test_a_video_is_that_of_a_cpu_and_a_report_is_written(cards, cli):
    with cards.unchecked():
        cli("train", "--task", "QuadrupedRough", *CPU, *SMALL, "--max_iterations", 1, *ONE_TERRAIN)
    play = ("play", "runs", *BRIEF, "--video_size", "64x36")
    cli(*play, *CARD, "--video", "card.mp4", "--report", "report", "--no_sweep")
    with cards.unchecked():
        cli(*play, *CPU, "--video", "cpu.mp4")
    frames = decoded("card.mp4")[1]
    assert is_orange(frames).any()
    assert (frames == decoded("cpu.mp4")[1]).all()
    assert list(Path("report").glob("*.html"))


@pytest.mark.slow
def test_mujoco_takes_the_place_of_a_cards_physics(cards, cli):
    play = ("play", TRAINED_CARTPOLE, *BRIEF, *CARD)
    assert cli(*play, "--engine", "mujoco").json()["mean_return"] == pytest.approx(
        cli(*play).json()["mean_return"], 1e-3
    )


def test_the_viewer_draws_a_replayed_training_and_serves_its_buttons(cards, cli, caplog, monkeypatch):
    exchange, rows, frames = Viewer.exchange, [], []

    def pressing_buttons(viewer, **options):
        rows.append(viewer._tape.frame(viewer._tape.take()[-1]).command)
        for request in ("Push", "Reset", "Follow"):
            viewer.panel.requests.put(request)
        viewer.panel.command = lambda: [0.5, 0.0, len(rows) / 10]
        return exchange(viewer, **options)

    monkeypatch.setattr(server._Server, "get_clients", lambda _: {0: None})
    monkeypatch.setattr(Viewer, "exchange", pressing_buttons)
    monkeypatch.setattr(stage.Stage, "draw", lambda _, frame, *rest, **switches: frames.append(frame))
    cli("train", "--task", "Quadruped", *CARD, *SMALL, *UNTIL_REPLAYED, "--view", "--view_port", 0)
    assert graphs(caplog) == BOTH
    assert frames
    assert [row[-1] for row in rows[1:]] == pytest.approx([0.1, 0.2, 0.3, 0.4])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sim_device", "rl_device", "captured"),
    [("cuda:0", "cpu", []), ("cpu", "cuda:0", ["update"]), ("cuda:0", "cuda:1", ["update"])],
)
def test_the_learner_may_be_on_another_device(cards, cli, caplog, sim_device, rl_device, captured):
    devices, train = ("--sim_device", sim_device, "--rl_device", rl_device), ("train", "--task", "Cartpole")
    assert f"networks on {rl_device}" in cli(*train, *devices, *SMALL, "--max_iterations", 4).out
    assert graphs(caplog) == captured
    cli(*train, *devices, "--resume", "--max_iterations", 5)
    with cards.unchecked():
        cli(*train, *CPU, *SMALL, "--max_iterations", 5, "--logdir", "cpu")
    on_two, on_cpu = ([line["value_loss"] for line in log_of(only_run(logdir))] for logdir in ("runs", "cpu"))
    assert on_two == pytest.approx(on_cpu, rel=1e-3)
    assert cli("play", "runs", *BRIEF, *devices).json()["episodes"] == 4


@pytest.mark.slow
def test_two_ranks_train_one_run_on_a_card_each(cli):
    task = write_task("""
def setup(self):
    import os, pathlib
    super().setup()
    pathlib.Path(f"rank_{os.environ['RANK']}").write_text(str(self.device))
""")
    train = ("train", "--task", task, "--sim_device", "cuda", *SMALL, *UNTIL_REPLAYED)
    for _, err, status in run_ranks("-m", "tests.pretend_cuda.taped", *train):
        assert (status, [err.count(f"The {name} is replayed") for name in BOTH]) == (0, [1, 1]), err
    assert [Path(f"rank_{rank}").read_text() for rank in range(2)] == ["cuda:0", "cuda:1"]
    saved = last_tensors()
    assert saved["learner/networks/actor_normalizer.count"] == log_of(only_run())[-1]["env_steps"] == 5 * 2 * 8
    assert not torch.equal(saved["task/sim/root_pos"], saved["rank_1/task/sim/root_pos"])


def test_a_replayed_iteration_waits_for_the_card_once(cards):
    overrides = {"train.rollout_steps": 2, "env.compile": True}
    training = Training(vecrl.make(DRIFTER, 8, "cuda:0", overrides=overrides), torch.device("cuda:0"))
    for _ in range(5):
        training.run_iteration()
    torch.cuda.set_sync_debug_mode("warn")
    with pytest.warns(UserWarning, match="synchroniz") as caught:
        training.run_iteration()
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("self.actions + torch.ones(3)", "found cuda:0 and cpu"),
        ("self.actions.numpy()", "to numpy"),
        ("torch.arange(8)[self.progress_buf % 8]", "indices should be"),
        ("torch.rand(3, device=self.device, generator=torch.Generator())", "for generator"),
        ("self.ball.set_body_forces(torch.ones(3))", "the simulator is on cuda:0"),
    ],
)
def test_a_mistake_in_a_task_passes_on_a_cpu_and_stops_a_card(cards, cli, line, message):
    train = ("train", "--task", write_task(f"def post_physics_step(self): {line}"), *SMALL, "--max_iterations", 1)
    cli(*train, *CPU)
    assert message in cli(*train, *CARD, status=2).err


def test_a_wait_that_only_the_card_tells_of_costs_the_rollouts_graph(cards, cli, caplog):
    task = write_task("def post_physics_step(self): self.actions.to('cpu')")
    cli("train", "--task", task, *CARD, *SMALL, *UNTIL_REPLAYED)
    (complaint,) = (message for message in caplog.messages if "without a CUDA graph" in message)
    assert "The rollout runs" in complaint
    assert "waits for the device" in complaint


def test_a_card_that_only_torch_can_use_still_serves_the_learner(cards, cli, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delitem(wp.get_device("cpu").runtime.device_map, "cuda:0")
        train = ("train", "--task", DRIFTER, *CPU, "--rl_device", "cuda:0", *SMALL, "--max_iterations", 1)
        assert "networks on cuda:0" in cli(*train).out


def test_a_mistake_in_vecrl_stops_a_card(cards, cli, monkeypatch):
    monkeypatch.setattr(ActorCritic, "to", lambda networks, device: networks)
    train = ("train", "--task", "Cartpole", *SMALL, "--max_iterations", 1)
    cli(*train, *CPU)
    assert "which a kernel on cpu cannot reach" in cli(*train, *CARD, status=2).err
