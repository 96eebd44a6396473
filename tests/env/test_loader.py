import pytest
import torch

import vecrl
from tests.helpers import CARTPOLE

CHILD = """
from __future__ import annotations
from dataclasses import dataclass
import vecrl

Parent = vecrl.load_task("Cartpole")

class Centred(Parent):
    @dataclass
    class Config:
        goal: float = 0.5

    def compute_rewards(self):
        return super().compute_rewards() | {"off_centre": (self.cartpole.dof_pos[:, 0] - self.cfg.goal).abs()}
"""


def test_settings_merge_along_the_bases(tmp_path):
    (tmp_path / "centred.py").write_text(CHILD)
    (tmp_path / "centred.yaml").write_text("task: {max_force: 100, goal: 1}\nrewards: {off_centre: -1}")
    task = vecrl.make(tmp_path / "centred.py", 3, "cpu", overrides={"task.goal": 2})
    assert (task.cfg.max_force, task.cfg.max_distance, task.cfg.goal) == (100, 3, 2)
    assert (task.reward_weights["upright"], task.reward_weights["off_centre"]) == (1, -1)
    assert task.step(torch.zeros(3, 1))[1].tolist() == pytest.approx([-1] * 3, abs=0.2)


def test_a_file_with_several_tasks_needs_a_class_name(tmp_path):
    path = tmp_path / "two.py"
    path.write_text(CHILD + "class Other(Centred): pass")
    assert vecrl.load_task(f"{path}:Other").__name__ == "Other"
    with pytest.raises(vecrl.VecrlError, match="several tasks: Centred, Other"):
        vecrl.load_task(path)
    with pytest.raises(vecrl.VecrlError, match="Did you mean 'Other'"):
        vecrl.load_task(f"{path}:Othre")


def test_a_task_finds_files_beside_itself(tmp_path):
    (tmp_path / "rig.urdf").write_text(CARTPOLE.read_text().replace('name="hinge"', 'name="pivot"'))
    (tmp_path / "rig_name.py").write_text("FILE = 'rig.urdf'")
    (tmp_path / "rigged.py").write_text(
        "import vecrl, rig_name\n"
        "class Rigged(vecrl.load_task('cartpole')):\n"
        "    def create_scene(self, scene):\n"
        "        scene.add_actor('cartpole', vecrl.load_asset(rig_name.FILE), fixed_base=True)"
    )
    assert vecrl.make(tmp_path / "rigged.py", 1, "cpu").cartpole.dof_names == ["slider", "pivot"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import vecrl", "defines no task"),
        (CHILD.replace("    @dataclass\n", ""), "must be a dataclass"),
        (CHILD.replace("goal: float =", "goal ="), "goal has no type"),
        (CHILD.replace(" = 0.5", ""), "task.goal has no default"),
    ],
)
def test_a_wrong_task_file_says_what_to_do(tmp_path, source, message):
    (tmp_path / "task.py").write_text(source)
    with pytest.raises(vecrl.VecrlError, match=message):
        vecrl.make(tmp_path / "task.py")


def test_a_misspelt_task_suggests_the_nearest():
    with pytest.raises(vecrl.VecrlError, match="Did you mean 'Cartpole'"):
        vecrl.load_task("Cartpol")
