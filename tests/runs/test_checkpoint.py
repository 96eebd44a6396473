import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors
import torch
from safetensors.torch import load_file

import vecrl
from tests.helpers import DRIFTER, QUADRUPED, differing, write_mjcf, write_task
from vecrl.assets.loading import load_world
from vecrl.learn.ppo import PPO
from vecrl.runs.checkpoint import read_checkpoint

pytestmark = pytest.mark.usefixtures("cli")  # for its empty folder
SMALL = {"num_envs": 4, "device": "cpu"}
BRIEF = {"play.episode_length": 5}


def metadata_of(run):
    with safetensors.safe_open(run.checkpoint, "pt") as file:
        return file.metadata()


@pytest.mark.parametrize("given", ["as a setting", "in the code"])
def test_it_holds_no_absolute_path_and_each_model_once_and_plays_alone_without_the_file(tmp_path, given):
    robot = Path(shutil.copy(QUADRUPED, tmp_path / "secret.urdf"))
    body = f"def load_robot_asset(self): return vecrl.locomotion.load_robot(self, {str(robot)!r})"
    task = Path(write_task(body, "Quadruped")).resolve()
    run = vecrl.train(task, robot=robot if given == "as a setting" else None, max_iterations=1, **SMALL)
    metadata = metadata_of(run)
    assert metadata["format_version"] == "2"
    assert '"/' not in metadata["vecrl"]
    assert tmp_path.name not in metadata["vecrl"]
    assert len(json.loads(metadata["vecrl"])["models"]) == 1

    before = run.evaluate(2, BRIEF)
    robot.unlink()
    assert vecrl.Run(shutil.copy(run.checkpoint, "alone.safetensors"), task).evaluate(2, BRIEF) == before


def test_the_runs_folder_says_where_the_files_were_and_a_damaged_list_costs_nothing_else():
    run = vecrl.train("Quadruped", robot=QUADRUPED, max_iterations=1, **SMALL)
    moved = shutil.move(run.path, "moved")
    assert vecrl.Run(moved).make_task(1, "cpu").cfg.robot == str(QUADRUPED)
    Path(moved, "locations.json").write_text("[")
    assert vecrl.Run(moved).evaluate(2, BRIEF)["episodes"] == 2


def test_saved_state_is_not_put_into_a_changed_terrain(caplog):
    def on_ground(height):
        scene = f"super().create_scene(scene); scene.add_height_field([[0, 0], [0, {height}]], 1.0, (0, 0, -5))"
        return write_task(f"def create_scene(self, scene): {scene}")

    vecrl.train(on_ground(0.1), max_iterations=1, **SMALL)
    vecrl.train(on_ground(0.1), max_iterations=2, resume=True)
    assert "afresh" not in caplog.text
    vecrl.train(on_ground(0.2), max_iterations=3, resume=True)
    assert "the terrain changed, so they start afresh" in caplog.text


def test_a_learners_bulk_is_stored_once_and_comes_back_with_the_latest_checkpoint_alone(monkeypatch):
    bulk = torch.zeros(100_000)
    monkeypatch.setattr(PPO, "bulk", lambda _: {"replay": bulk})

    def fill(record):
        bulk.fill_(record["iteration"])

    run = vecrl.train(DRIFTER, max_iterations=3, overrides={"train.save_interval": 1}, callback=fill, **SMALL)
    files = sorted((run.path / "checkpoints").iterdir())
    assert [path.stat().st_size > bulk.nbytes for path in files] == [True, False, False, False]
    for checkpoint, expected in ((files[1], 0), (files[3], 3)):
        bulk.zero_()
        vecrl.train(DRIFTER, resume=checkpoint, max_iterations=4)
        assert bulk.unique().tolist() == [expected]


def test_a_height_field_is_stored_as_a_tensor_and_comes_back_the_same():
    heights = " ".join(map(str, np.random.default_rng(0).random(60 * 50)))
    field = f'<asset><hfield name="h" nrow="60" ncol="50" size="3 3 .1 .1" elevation="{heights}"/></asset>'
    ball = '<body name="ball" pos="0 0 1"><freejoint/><geom size=".1"/></body>'
    write_mjcf(Path(), f'<geom type="hfield" hfield="h"/>{ball}', field)
    task = write_task("def create_scene(self, scene): return vecrl.Scene.from_mjcf('scene.xml', dt=scene.dt)")
    run = vecrl.train(task, max_iterations=1, **SMALL)
    assert len(metadata_of(run)["vecrl"]) < 10_000
    assert [tensor.numel() for tensor in load_file(run.checkpoint).values()].count(60 * 50) == 1
    assert list(read_checkpoint(run.checkpoint).header.models.values()) == [load_world("scene.xml")]


def test_what_was_read_outlives_its_file():
    run = vecrl.train(DRIFTER, max_iterations=1, **SMALL)
    before = run.evaluate()
    run.checkpoint.write_bytes(b"")
    assert run.evaluate() == before


def test_a_teachers_checkpoint_may_be_overwritten_while_its_student_trains():
    teacher = vecrl.train(DRIFTER, max_iterations=1, **SMALL).checkpoint
    alone = vecrl.train(DRIFTER, teacher=teacher, max_iterations=2, logdir="alone")
    disturbed = vecrl.train(DRIFTER, teacher=teacher, max_iterations=2, callback=lambda _: teacher.write_bytes(b""))
    assert differing(*(read_checkpoint(run.checkpoint).tensors for run in (alone, disturbed))) == []


def test_a_lone_checkpoint_asks_for_a_file_that_it_does_not_hold(tmp_path):
    (ground := tmp_path / "floor.obj").write_text("v -9 -9 0\nv 9 -9 0\nv 0 9 0\nf 1 2 3\n")
    config = "@__import__('dataclasses').dataclass\nclass Config: floor: str = ''\n"
    task = write_task(f"{config}def create_scene(self, s): super().create_scene(s); s.add_ground_mesh(self.cfg.floor)")
    run = vecrl.train(task, max_iterations=1, overrides={"task.floor": ground}, **SMALL)
    alone = vecrl.Run(shutil.copy(run.checkpoint, "alone.safetensors"), task)
    with pytest.raises(vecrl.VecrlError, match=r"needs the file floor\.obj"):
        alone.policy()
    assert alone.policy(overrides={"task.floor": ground}).num_actions == 3
    assert alone.evaluate(overrides={"task.floor": ground}) == vecrl.Run("runs", task).evaluate()


def test_the_commands_that_messages_offer_survive_a_shell():
    (folder := Path("a b/$(x)")).mkdir(parents=True)
    task = Path(shutil.move(write_task("pass"), folder)).resolve()
    with pytest.raises(vecrl.VecrlError) as refusal:
        vecrl.Run(vecrl.train(task, max_iterations=1, **SMALL).path).policy()
    assert shlex.split(str(refusal.value).partition("again: ")[2]) == ["--task", str(task)]
    with pytest.raises(vecrl.VecrlError, match=r"pass ['\"]rewards\.a \$\(b\)=1\.0['\"]"):
        vecrl.make(write_task("def compute_rewards(self): return super().compute_rewards() | {'a $(b)': self.rew_buf}"))


def test_a_block_of_zeros_in_the_middle_is_damage():
    path = vecrl.train(DRIFTER, max_iterations=1, **SMALL).checkpoint
    weights = read_checkpoint(path).tensors["learner/networks/actor.0.weight"].numpy().tobytes()
    path.write_bytes(path.read_bytes().replace(weights, bytes(len(weights))))
    with pytest.raises(vecrl.VecrlError, match="do not match their checksum"):
        read_checkpoint(path)
