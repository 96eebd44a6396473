import shutil
import sys
from pathlib import Path

import pytest

import vecrl
from tests.physics.gymnasium_files import gymnasium_model

TASK = """
import vecrl


class Hop(vecrl.VecTask):
    def create_scene(self, scene):
        return vecrl.Scene.from_mjcf("hopper.xml")

    def setup(self):
        self.robot = self.sim.actor("torso")
        self.imu = self.robot.imu("torso")
        self.num_actions = len(self.robot.actuator_names)

    def pre_physics_step(self, actions):
        self.robot.set_controls(actions)

    def compute_rewards(self):
        return {"height": self.robot.root_pos[:, 2] - self.sim.ground_height(self.robot.root_pos)}

    def compute_observations(self):
        return {"joints": self.robot.dof_pos, "felt": self.imu.accelerometer}
"""


@pytest.fixture
def task(tmp_path):
    (tmp_path / "hop").mkdir()
    shutil.copy(gymnasium_model("hopper"), tmp_path / "hop")
    (tmp_path / "hop/hop.yaml").write_text("sim: {dt: 0.002}\nenv: {episode_length: 20}\nrewards: {height: 1}")
    (tmp_path / "hop/hop.py").write_text(TASK)
    return tmp_path / "hop/hop.py"


def test_a_run_plays_without_its_mjcf_file_or_mujoco(cli, task, monkeypatch):
    cli("train", "--task", task, "--sim_device", "cpu", "--num_envs", 16, "--max_iterations", 1, "--debug")
    before = cli("play", Path("runs"), "--task", task, "--json", "--num_envs", 4).json()
    task.with_name("hopper.xml").unlink()
    monkeypatch.setitem(sys.modules, "vecrl.assets.mjcf.reader", None)
    assert cli("play", Path("runs"), "--task", task, "--json", "--num_envs", 4).json() == before


def test_the_settings_act_on_a_returned_scene(task):
    with pytest.raises(vecrl.VecrlError, match=r"Set sim\.dt=0\.002"):
        vecrl.make(task, 1, "cpu", overrides={"sim.dt": 0.004})
    upside_down = vecrl.make(task, 1, "cpu", overrides={"sim.gravity": [0, 0, 1]})
    assert upside_down.robot.gravity_local[0].tolist() == [0, 0, 1]
