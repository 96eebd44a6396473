import pytest
import trimesh

import vecrl
from tests.helpers import QUADRUPED, collision, joint, link
from vecrl.robots.config import read_robot_files
from vecrl.support.shell import as_command


@pytest.mark.slow
def test_a_legged_task_reads_its_robot_with_the_options_of_load_asset(tmp_path):
    (tmp_path / "library").mkdir()
    bars = [trimesh.creation.box(bounds=[[x, 0, 0], [x + 0.1, 0.1, 0.1]]) for x in (-0.15, 0.05)]
    trimesh.util.concatenate(bars).export(tmp_path / "library/bars.stl")
    more = link("rack", collision('<mesh filename="bars.stl"/>')) + joint("trunk", "rack")
    more += link("world") + joint("world", "trunk")
    (tmp_path / "bot.urdf").write_text(QUADRUPED.read_text().replace("</robot>", f"{more}</robot>"))
    (tmp_path / "bot.yaml").write_text("{robot: bot.urdf, robot_asset_root: library, robot_collision: parts}")
    overrides = {"task.robot": str(tmp_path / "bot.yaml"), "task.robot_density": 500, "randomize": {}}
    task = vecrl.make("Quadruped", num_envs=1, device="cpu", overrides=overrides)
    robot = task.sim.actor("robot")
    own = sum(body.inertial.mass for body in vecrl.load_asset(QUADRUPED, density=500).bodies)
    assert robot.mass.sum() == pytest.approx(own + 1)
    robot.set_root_state(pos=(0, 0, 2))
    task.sim.step(20)
    assert robot.root_lin_vel[0, 2] < -0.5  # although its file fixes it to the world


def test_the_command_for_a_preset_without_its_model_can_be_pasted(tmp_path):
    (path := tmp_path / "a b $(x).yaml").write_text("robot: gone.urdf")
    with pytest.raises(vecrl.VecrlError) as error:
        read_robot_files(str(path), None)
    assert as_command(f"task.preset={path}") in str(error.value)
