from pathlib import Path

import pytest

from tests.helpers import write_task


@pytest.mark.slow
def test_a_new_task_learns_as_it_is(cli):
    assert "--task work/my_drone.py" in cli("new", "work/MyDrone").out.replace("\\", "/")
    cli("train", "--task", "work/my_drone.py")
    assert cli("play", "runs/MyDrone", "--task", "work/my_drone.py", "--json").json()["metrics"]["final_distance"] < 0.2


@pytest.mark.parametrize(
    ("name", "reason"),
    [("mine", "exists already"), ("3d", "cannot name"), ("random", "would hide"), ("", "cannot name")],
)
def test_new_overwrites_nothing_and_refuses_a_bad_name(cli, name, reason):
    Path("mine.yaml").write_text("my own")
    assert reason in cli("new", name, status=2).err
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("mine.yaml", "my own")]


@pytest.mark.slow
def test_a_sweep_changes_one_thing_at_a_time(cli):
    cli("train", "--task", "Quadruped", "--num_envs", 4, "--max_iterations", 1)
    play = ("play", "runs", "--sweep", "--num_envs", 4, "play.episode_length=20", "task.push_interval=0.1")
    play += ("env.compile=false",)
    result = cli(*play, "--json").json()
    returns = {(run["change"], run["value"]): run["mean_return"] for run in result["sweep"]}
    assert {change for change, _ in returns} == {"friction", "payload", "delay", "motor_strength", "push"}
    assert len({result["mean_return"], *returns.values()}) == len(returns) + 1
    assert (
        returns["payload", 7.59]
        == cli(*play[:2], *play[3:], "--json", "randomize.mass={bodies: $root, add: [7.59, 7.59]}").json()[
            "mean_return"
        ]
    )
    assert "push 1.5" in cli(*play).out
    held = write_task(
        "def create_scene(self, scene): scene.add_actor('ball', vecrl.sphere(1, 1), fixed_base=True)\n"
        "def reset_envs(self, envs): pass"
    )
    cli("train", "--task", held, "--max_iterations", 1)
    assert "no friction" in cli("play", "--task", held, "--sweep", status=2).err
