from pathlib import Path

import pytest
import torch
import yaml

from tests.helpers import log_of, only_run, write_task
from vecrl.cli.isaac import NO_EFFECT

TRAIN = ("train", "--task", "Cartpole", "--num_envs", 8)
SHORT = ("--num_envs", 2, "--episode_length", 3)


def config_of(run):
    return yaml.safe_load((run / "config.yaml").read_text())


def played(cli, *flags):
    """The run's name and the iteration."""
    line = next(line for line in cli(*flags, *SHORT).out.splitlines() if line.startswith("Checkpoint: "))
    path = Path(line.removeprefix("Checkpoint: "))
    return path.parents[1].name.rpartition("_")[2], int(path.stem[-6:])


def test_each_flag_without_effect_gets_one_line_and_changes_nothing(cli, caplog):
    idle = "--pipeline gpu --physx --graphics_device_id 0 --subscenes 4 --horovod physics_engine=physx solver_type=1"
    cli(*TRAIN, "--max_iterations", 1, "--logdir", "plain")
    cli(*TRAIN, "--max_iterations", 1, *idle.split(), "--randomize", "--sim_device", "CPU", "--rl_device", "Cpu")
    assert [message.split()[0] for message in caplog.messages] == [f"--{name}" for name in (*NO_EFFECT, "randomize")]
    assert log_of(only_run())[0]["value_loss"] == log_of(only_run("plain"))[0]["value_loss"]


def test_flags_and_files_that_stand_for_settings_act(cli):
    Path("env.yaml").write_text("task: {max_force: 100}\nenv: {episode_length: 9, num_envs: 99}\ntrain: {gamma: 0.5}")
    Path("ppo.yaml").write_text("train: {gamma: 0.6, epochs: 1}")
    flags = "--episode_length 7 --steps_num 6 --minibatch_size 16 --cfg_env env.yaml --cfg_train ppo.yaml"
    cli(*TRAIN, "--max_iterations", 1, *flags.split(), "train.epochs=2", "--experiment_name", "poles")
    config = config_of(run := only_run())
    assert (run.parent.name, config["task"]["max_force"], config["env"]["episode_length"]) == ("poles", 100, 7)
    assert [config["train"][key] for key in ("rollout_steps", "minibatches", "gamma", "epochs")] == [6, 3, 0.6, 2]
    result = cli(*TRAIN, "--test", "--json", "--max_iterations", 1, *flags.split(), "--experiment", "poles").json()
    assert (result["episodes"], result["mean_length"]) == (8, 7)


def test_the_file_that_trained_a_run_does_not_change_its_test(cli):
    Path("env.yaml").write_text("randomize: {mass: {scale: [2, 9]}}\nobservations: {dof_pos: {noise: 1}}")
    cli(*TRAIN, "--max_iterations", 1, "--cfg_env", "env.yaml")
    test = (*TRAIN, "--json", "play=True")
    assert cli(*test, "--cfg_env", "env.yaml").json() == cli(*test).json() != cli(*test, "randomize=True").json()


def test_a_name_resumes_its_own_run_even_beside_a_folder_of_that_name(cli):
    for name in "ab":
        cli(*TRAIN, "--max_iterations", 1, "--run_name", name)
    cli(*TRAIN, "--max_iterations", 3, "--run_name", "a", "--resume")
    assert [len(log_of(*Path("runs/Cartpole").glob(f"*_{name}"))) for name in "ab"] == [3, 1]
    Path("b").mkdir()
    assert played(cli, "play", "--task", "Cartpole", "--load_run", "b") == ("b", 1)


def test_hydras_spelling_trains_and_tests(cli, caplog):
    cli(
        "train",
        "task=Cartpole",
        "num_envs=8",
        "headless=True",
        "test=False",
        "max_iterations=2",
        "seed=3",
        "checkpoint=",
    )
    config = config_of(only_run())
    assert (config["env"]["num_envs"], config["seed"], len(log_of(only_run()))) == (8, 3, 2)
    checkpoint = max(only_run().glob("checkpoints/*"))
    words = ("task=Cartpole", "num_envs=5", "headless=False", "test=True", f"checkpoint={checkpoint}")
    assert cli("train", *words, "--json").json()["episodes"] == 5
    assert caplog.messages == ["headless=False opens no window. To watch in a browser, pass --view."]


def test_runs_and_iterations_are_chosen_as_in_legged_gym(cli):
    for name, iterations in (("a", 3), ("b", 2)):
        cli(*TRAIN, "--max_iterations", iterations, "--run_name", name, "train.save_interval=1")
    play, first = ("play", "--task", "Cartpole"), next(Path("runs/Cartpole").glob("*_a"))
    assert played(cli, "train", "--task", "Cartpole", "--play") == played(cli, *play, "--load_run", -1) == ("b", 2)
    assert played(cli, *play, "--checkpoint", 1) == played(cli, *play, "--resume", 1) == ("b", 1)
    assert played(cli, *play, "--load_run", first.name, "--checkpoint", 2) == ("a", 2)
    assert played(cli, *play, "--run_name", "a", "--checkpoint", -1) == played(cli, "play", first) == ("a", 3)
    assert "1, 2" in cli(*play, "--checkpoint", 7, status=2).err

    cli(*TRAIN, "--resume", "--load_run", first.name, "--max_iterations", 4)
    cli(*TRAIN, "--resume", 2, "--max_iterations", 3)  # from an earlier iteration, it loses no later one
    iterations = sorted([line["iteration"] for line in log_of(run)] for run in Path("runs/Cartpole").iterdir())
    assert iterations == [[1, 2], [1, 2, 3, 4], [3]]


def test_randomize_acts_in_play_and_torch_deterministic_in_both(cli):
    task = write_task(
        "def compute_metrics(self):\n"
        "    strict = torch.are_deterministic_algorithms_enabled()\n"
        "    return {'mass': self.ball.mass[:, 0], 'strict': self.rew_buf * 0 + strict}"
    )
    cli("train", "--task", task, "--max_iterations", 1, "randomize.mass.set=[3,3]")
    assert cli("play", "--task", task, "--json").json()["metrics"] == {"mass": 1, "strict": 0}
    try:
        result = cli("play", "--task", task, "--json", "--randomize", "--torch_deterministic").json()
    finally:
        torch.use_deterministic_algorithms(False)
    assert result["metrics"] == {"mass": 3, "strict": 1}


def test_an_isaac_gym_config_is_answered_key_by_key(cli):
    Path("old.yaml").write_text("env: {numEnvs: 512}\nsim:\n  substeps: 2\n  physx: {num_threads: 4, solver_type: 1}")
    error = cli(*TRAIN, "--cfg_env", "old.yaml", status=2).err
    assert all(text in error for text in ("env.numEnvs is env.num_envs", "dt / substeps", "sim.physx", "--num_threads"))
    assert "sim.max_contacts" in cli(*TRAIN, "sim.physx.solver_type=1", status=2).err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--minibatch_size 7", "Use 8"),
        ("--minibatch_size 8 train.minibatches=2", "set the same thing"),
        ("num_envs=4", "repeats --num_envs"),
        ("headless=maybe", "True or False"),
        ("resume=soon", "an iteration"),
        ("--experiment ../up", "--experiment"),
        ("--cfg_env gone.yaml", "no file gone.yaml"),
        ("--load_run gone", "no run 'gone'"),
    ],
)
def test_mistakes_are_refused(cli, flags, message):
    assert message in cli(*TRAIN, *flags.split(), status=2).err
    assert not list(Path().iterdir())
