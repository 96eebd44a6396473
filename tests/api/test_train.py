import logging
import os
import random
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import vecrl
from tests.helpers import DRIFTER, QUADRUPED, ROOT, differing, last_tensors, write_task

pytestmark = pytest.mark.usefixtures("cli")  # for its empty folder
SMALL = {"num_envs": 16, "device": "cpu"}


def test_it_gives_the_bits_of_the_command_twice_in_one_process_and_prints_nothing(cli, capsys):
    flags = ("--num_envs", 16, "--sim_device", "cpu", "--seed", 3, "--max_iterations", 3, "train.gamma=0.9")
    cli("train", "--task", "Cartpole", *flags, "--logdir", "command")
    for overrides in ({"train.gamma": 0.9}, {"train": {"gamma": np.float64(0.9)}}):
        run = vecrl.train("Cartpole", seed=np.int64(3), max_iterations=3, overrides=overrides, **SMALL)
        assert differing(load_file(run.checkpoint), last_tensors("command")) == []
    assert len(list(Path("runs/Cartpole").iterdir())) == 2
    assert capsys.readouterr() == ("", "")
    vecrl.train("Cartpole", max_iterations=1, verbose=True, **SMALL)
    assert "iteration 1/1" in capsys.readouterr().out


def settings_of_the_process():
    return {
        "environment": dict(os.environ),
        "threads": torch.get_num_threads(),
        "logging": (logging.root.manager.disable, logging.root.handlers[:], logging.getLogger("vecrl").level),
        "warnings": warnings.filters[:],
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "generators": (torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist()),
        "gradients": torch.is_grad_enabled(),
        "folders": (Path.cwd(), sys.path[:]),
    }


def test_it_leaves_the_process_as_it_was_and_silences_nobody(caplog):
    vecrl.train("Cartpole", max_iterations=1, **SMALL).export("first")  # libraries set things up as they are imported
    before, seen = settings_of_the_process(), []

    class Talkative(vecrl.load_task("Cartpole")):
        def setup(self):
            super().setup()
            logging.getLogger("host").warning("set up")

    def look(_):
        seen.append((torch.get_num_threads(), dict(os.environ)))

    run = vecrl.train(
        Talkative, max_iterations=1, num_threads=2, overrides={"train.gru_size": 4}, callback=look, **SMALL
    )
    run.evaluate(2, {"play.episode_length": 2}), run.export("second"), run.policy("cpu")
    Path("neighbour.py").write_text("STEP = 1")
    lazy = write_task("def post_physics_step(self): import neighbour")
    vecrl.train(lazy, max_iterations=1, logdir="lazy")
    vecrl.Run("lazy", lazy).evaluate()
    with pytest.raises(vecrl.VecrlError):
        vecrl.train("Cartpole", num_threads=2, overrides={"train.gama": 1})
    assert seen == [(2, before["environment"])]
    assert settings_of_the_process() == before
    assert caplog.messages.count("set up") == 5


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_it_learns_the_same_whatever_the_callers_gradient_mode(mode):
    options = SMALL | {"max_iterations": 2, "overrides": {"train.gru_size": 4}}
    usual = vecrl.train(DRIFTER, **options)
    with mode():
        run = vecrl.train(DRIFTER, **options)
    assert differing(load_file(run.checkpoint), load_file(usual.checkpoint)) == []


def test_a_callback_sees_the_log_and_can_stop_a_run_that_then_resumes_exactly():
    records = []
    run = vecrl.train("Cartpole", max_iterations=5, callback=lambda r: records.append(r) or len(records) == 2, **SMALL)
    assert (run.iteration, run.history) == (2, records)
    halfway = vecrl.train("Cartpole", resume=True, callback=lambda record: record["iteration"] == 3)
    resumed, whole = vecrl.train(resume=halfway), vecrl.train("Cartpole", max_iterations=5, logdir="whole", **SMALL)
    assert (resumed.path, [line["iteration"] for line in resumed.history]) == (run.path, [1, 2, 3, 4, 5])
    assert differing(load_file(resumed.checkpoint), load_file(whole.checkpoint)) == []


@pytest.mark.parametrize("kind", [KeyboardInterrupt, LookupError])
def test_an_interrupt_or_a_callbacks_error_passes_through_and_what_was_learned_is_saved(kind):
    def interrupt(record):
        if record["iteration"] == 2:
            raise kind

    with pytest.raises(kind):
        vecrl.train("Cartpole", callback=interrupt, **SMALL)
    assert vecrl.train("Cartpole", resume=True, max_iterations=3).history[-1]["env_steps"] == 3 * 16 * 8


def test_overrides_may_be_numpy_bools_and_arrays():
    overrides = {"train.normalize_values": np.False_, "train.actor_layers": np.array([8, 4])}
    train = vecrl.make("Cartpole", 1, "cpu", overrides=overrides).settings.train
    assert (train.normalize_values, train.actor_layers) == (False, (8, 4))


def test_the_working_directory_may_change_during_a_run(monkeypatch):
    (elsewhere := Path("elsewhere").absolute()).mkdir()
    run = vecrl.train("Cartpole", max_iterations=2, callback=lambda _: monkeypatch.chdir(elsewhere), **SMALL)
    assert (len(run.history), list(elsewhere.iterdir())) == (2, [])


def test_a_run_can_teach_or_start_another_and_max_seconds_ends_one():
    first = vecrl.train(DRIFTER, max_seconds=1e-6)
    assert first.iteration == 1
    assert "imitation_loss" in vecrl.train(teacher=first, max_iterations=1).history[0]
    assert (
        str(first.checkpoint)
        in (vecrl.train(DRIFTER, init_from=first, max_iterations=1).path / "origin.yaml").read_text()
    )


@pytest.mark.slow
def test_a_notebooks_task_trains_from_a_thread_after_torch_is_in_use_with_no_output():
    cell = """
import concurrent.futures, torch, vecrl
torch.ones(999, 999).sum()
class Cartpole(vecrl.load_task("Cartpole")):
    def pre_physics_step(self, actions): super().pre_physics_step(-actions)
run = concurrent.futures.ThreadPoolExecutor().submit(vecrl.train, Cartpole, max_iterations=2, num_envs=16).result()
assert run.evaluate(4) == vecrl.Run("runs", task=Cartpole).evaluate(4)
run.export("out")
vecrl.train("Quadruped", robot="no_meshes.urdf", max_iterations=1, num_envs=4, logdir="legs")
"""
    visual = '<visual><geometry><mesh filename="gone.stl"/></geometry></visual></link>'
    Path("no_meshes.urdf").write_text(QUADRUPED.read_text().replace("</link>", visual, 1))
    environment = {name: value for name, value in os.environ.items() if "OMP" not in name} | {"PYTHONPATH": str(ROOT)}
    result = subprocess.run([sys.executable, "-c", cell], capture_output=True, text=True, env=environment, check=False)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert len(vecrl.Run("runs").history) == 2
    with pytest.raises(vecrl.VecrlError, match="Pass its class"):  # and not the built-in task of that name
        vecrl.Run("runs").evaluate()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"task": None}, "Say what to train"),
        ({"task": "Cartpol"}, "Did you mean 'Cartpole'"),
        ({"task": 3}, "not 3"),
        ({"robot": "a.urdf"}, "no 'robot' setting"),
        ({"overrides": {"train.learning_rat": 1}}, "Did you mean 'learning_rate'"),
        ({"overrides": ["seed=1"]}, "must be a dict"),
        ({"overrides": {"env": {"num_envs": 4}}, "num_envs": 8}, "set the same thing"),
        ({"num_envs": 0}, "num_envs"),
        ({"num_envs": False}, "num_envs"),
        ({"seed": -1}, "seed must be at least 0"),
        ({"max_seconds": 0}, "max_seconds"),
        ({"num_threads": 0}, "num_threads"),
        ({"device": "tpu"}, "not a device"),
        ({"logdir": None}, "logdir must be a path"),
        ({"logdir": "a\0b"}, "logdir must be a path"),
        ({"callback": 1}, "callback must be a function"),
        ({"wandb": False}, "wandb must be the name of a project"),
        ({"resume": True}, "no checkpoint in"),
        ({"resume": 200}, "resume must be a path"),
        ({"resume": True, "init_from": "runs"}, "Keep one of them"),
        ({"run_name": "../x"}, "run_name"),
    ],
)
def test_a_mistake_raises_and_writes_nothing(arguments, message):
    with pytest.raises(vecrl.VecrlError, match=message):
        vecrl.train(**{"task": "Cartpole"} | arguments)
    assert not list(Path().iterdir())
