from pathlib import Path

import mujoco
import numpy as np
import pytest
import yaml

import vecrl
from tests.deploy.sdk_robot import GO2_MOTORS, SdkRobot, drive
from tests.helpers import QUADRUPED, real_robot, write_task
from tests.robots.models import mammal
from vecrl.deploy.runner import Controller
from vecrl.deploy.unitree_runner import LowCommand, UnitreeRunner

TINY = ("--num_envs", 16, "--max_iterations", 3, "env.compile=false", "train.evaluation_envs=null")
EXPORT = ("--export", "out", "--format", "unitree", "--num_envs", 1, "play.episode_length=1")


def in_mujoco(path, joints):
    """MuJoCo reads the URDF itself."""
    spec = mujoco.MjSpec.from_file(str(path))
    spec.worldbody.first_body().add_freejoint()
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1))
    for name in joints:
        spec.add_actuator(target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT, biastype=mujoco.mjtBias.mjBIAS_AFFINE)
        spec.joint(name).armature = 0.01
    return spec.compile()


def started(folder, robot, sticks):
    runner = UnitreeRunner(folder)
    runner.reset(robot.state(sticks))
    return runner.step


@pytest.mark.slow
def test_the_reader_drives_unitrees_own_g1_policy_as_its_makers_measured():
    folder = real_robot("unitree_deploy/g1_velocity")
    model = mujoco.MjModel.from_xml_path(str(real_robot("g1/scene.xml")))
    motors = [model.joint(index).name for index in range(1, model.njnt)]
    robot = SdkRobot(model, motors, UnitreeRunner(folder).config["default_joint_pos"], 0.79)
    velocities = drive(robot, started(folder, robot, (0.8, 0, 0)), (0.8, 0, 0), seconds=10)
    assert velocities[100:, 0].mean() == pytest.approx(0.758, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("sticks", [(0.6, -0.3, 0.4), (0, 0, 0)])
def test_both_formats_move_a_robot_alike_in_mujoco(cli, sticks):
    cli("train", "--task", "Quadruped", *TINY, "train.learning_rate=0.01", "train.target_kl=null")
    assert "Go2" in cli("play", "runs", *EXPORT).out
    assert sorted(path.as_posix() for path in Path("out").rglob("*.*")) == [
        "out/exported/policy.onnx",
        "out/params/deploy.yaml",
    ]
    joints = vecrl.Run("runs").export("own")["joints"]
    pose, kp, kd = (
        np.array(joints[key])[[joints["names"].index(name) for name in GO2_MOTORS]]
        for key in ("default_pose", "stiffness", "damping")
    )
    controller = Controller("own", GO2_MOTORS)

    def own_step(state):
        sensed = {"quat": np.roll(state.quaternion, -1), "ang_vel": state.gyroscope, "command": state.sticks}
        return LowCommand(controller.step(dof_pos=state.q, dof_vel=state.dq, **sensed), np.zeros(12), kp, kd)

    ours, theirs = (SdkRobot(in_mujoco(QUADRUPED, GO2_MOTORS), GO2_MOTORS, pose, 0.35) for _ in range(2))
    expected = drive(ours, own_step, sticks, seconds=0.6)
    np.testing.assert_allclose(drive(theirs, started(Path("out"), theirs, sticks), sticks, 0.6), expected, atol=2e-3)
    assert np.abs(controller.actions).max() > 0.05


@pytest.mark.slow
def test_the_file_has_the_keys_of_unitrees_own(cli):
    def keys(section, depth):
        return (
            {name: keys(value, depth - 1) for name, value in section.items()}
            if depth and isinstance(section, dict)
            else None
        )

    theirs = yaml.safe_load(real_robot("unitree_deploy/go2_velocity/params/deploy.yaml").read_text())
    cli("train", "--task", "Quadruped", "--robot", real_robot("go2"), *TINY)
    ours = vecrl.Run("runs").export("out", format="unitree")
    assert ours == yaml.safe_load(Path("out/params/deploy.yaml").read_text())
    assert ours["joint_ids_map"] == theirs["joint_ids_map"]
    del ours["origin"]
    ours["observations"] = {name: ours["observations"][name] for name in theirs["observations"]}
    assert keys(ours, 4) == keys(theirs, 4)


@pytest.mark.slow
@pytest.mark.parametrize("robot", ["h1/urdf/h1.urdf", "g1/scene.xml", "go2w/go2w.xml"])
def test_unitrees_other_robots_have_a_known_order(cli, robot):
    cli(
        "train",
        "--task",
        "Quadruped" if "go2" in robot else "Biped",
        "--robot",
        real_robot(robot),
        *TINY,
        "train.symmetry=false",
    )
    assert robot.partition("/")[0].lower() in cli("play", "runs", *EXPORT).out.partition("Motor order")[2].lower()


@pytest.mark.slow
def test_what_that_runner_cannot_compute_is_named_and_nothing_is_written(cli):
    seeing = "def compute_observations(self): return super().compute_observations() | {'load': self.robot.dof_force}"
    cli("train", "--task", write_task(seeing, "Quadruped"), *TINY, "train.gru_size=4", "task.pause_clock=false")
    refusal = cli("play", "--task", "mine.py", *EXPORT, status=2).err
    assert all(part in refusal for part in ("observation 'load'", "observation 'clock'", "recurrent"))
    assert not Path("out").exists()


@pytest.mark.slow
def test_an_unknown_robots_motors_are_never_guessed_and_edits_are_kept(cli, tmp_path):
    cli("train", "--task", "Quadruped", "--robot", mammal(tmp_path), *TINY)
    names = [f"{part}{leg}" for leg in (3, 2, 1, 0) for part in ("roll", "hip", "knee")]
    assert "--motors" in cli("play", "runs", *EXPORT, status=2).err
    assert "Missing: roll3" in cli("play", "runs", *EXPORT, "--motors", ",".join(names[1:]), status=2).err
    export = ("play", "runs", *EXPORT, "--motors", ", ".join(names))
    cli(*export)
    edited = (config := Path("out/params/deploy.yaml")).read_text().replace("step_dt: 0.02", "step_dt: 0.01")
    assert yaml.safe_load(edited)["joint_ids_map"] == [9, 10, 11, 6, 7, 8, 3, 4, 5, 0, 1, 2]
    config.write_text(edited)
    cli(*export)
    assert Path("out/replaced-1/params/deploy.yaml").read_text() == edited
