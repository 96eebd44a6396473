"""What is listed here is promised to keep working. Add to the lists freely; removing a name breaks users."""

import inspect
import json
import re
import subprocess
import sys
import tomllib

import pytest

import vecrl
import vecrl.adaptors
import vecrl.locomotion
from tests.helpers import ROOT, TRAINED_CARTPOLE
from vecrl.cli.arguments import build_parser, flags_of
from vecrl.config.convert import plain
from vecrl.config.settings import ObservationSettings, RandomizeSettings
from vecrl.env.loader import task_settings

SHARED_FLAGS = """help task checkpoint robot motion sim_device rl_device num_envs num_threads seed logdir headless view
    view_host view_port follow max_iterations max_seconds run_name resume test play experiment experiment_name load_run
    episode_length steps_num minibatch_size randomize torch_deterministic cfg_env cfg_train pipeline physx
    physics_engine solver_type graphics_device_id subscenes horovod"""
FLAGS = {
    "train": f"{SHARED_FLAGS} init_from debug wandb seeds vary variant jobs",
    "distill": f"{SHARED_FLAGS} init_from debug wandb group",
    "compare": "help metric output task highest lowest allow label json num_envs seed sim_device num_threads",
    "play": f"{SHARED_FLAGS} json export format motors engine sweep video video_size report episodes record no_sweep",
    "inspect": "help density asset_root collision robot picture",
    "new": "help",
    "bench": "help robot sim_device num_envs num_threads repeats output",
    "doctor": "help",
}
SETTINGS = {
    "sim": "dt decimation gravity max_contacts",
    "env": "num_envs episode_length clip_actions max_speed max_gpu_envs compile",
    "train": """max_iterations rollout_steps epochs minibatches learning_rate target_kl gamma gae_lambda clip_ratio
        entropy_weight value_weight max_grad_norm actor_layers critic_layers activation initial_noise
        normalize_observations normalize_values stagger_episodes save_interval keep_checkpoints max_fault_rate
        optimizer precision cuda_graphs algorithm gru_size evaluation_envs symmetry auto_randomize sac""",
    "play": "num_envs episode_length seed observation_noise randomize task trials camera",
}
ROBOT = """robot preset feet default_pose height stiffness damping armature joint_friction effort_limit speed_limit
    gait_period reward_scales held_joints robot_density robot_asset_root robot_collision wheels wheel_speed
    action_scale delay self_collision"""
QUADRUPED = f"""{ROBOT} ground corner_speed delay_spread push_speed push_interval start_noise command_forward
    command_sideways command_turning command_period command_standing command_spinning tracking_width gait_slowdown
    step_height pause_clock gentle_swing landing_cost stop_cost"""
MODEL = "robot robot_density robot_asset_root robot_collision self_collision default_pose stiffness damping armature"
REACH = f"{MODEL} base_drop fingers hand grasp_point workspace control speed start_noise goal_radius"
TASK_SETTINGS = {
    "Reach": REACH,
    "Lift": f"{REACH} cube_size",
    "Reorient": f"{MODEL} grasp_point grasp_size action_scale start_noise goal_angle",
    "Hover": "robot thrust_scale start_distance start_noise goal_radius",
    "Track": f"""{ROBOT} motion motion_fps motion_seconds motion_quat anchor tracked_links end_links corner_speed
        delay_spread push_speed push_interval start hard_starts start_noise most_drift most_tilt""",
    "Cartpole": "max_force max_distance",
    "Ant": "healthy_height start_noise",
    "Humanoid": "healthy_height start_noise",
    "Quadruped": QUADRUPED,
    "Biped": f"{QUADRUPED} swing_share least_width",
    "QuadrupedRough": f"{QUADRUPED} terrain curriculum crossing_share crossing_speed crossing_angle",
    "QuadrupedGoal": f"{ROBOT} goal_distance goal_radius box_width box_spacing speed",
    "BallBalance": "tilt_speed target_radius throw_speed level",
    "QuadrupedJump": f"{QUADRUPED} jump_height",
    "QuadrupedBall": f"{QUADRUPED} ball_radius ball_mass ball_drag ball_distance goal_distance goal_radius",
}
MANUAL = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("docs/*.md"))
WORDS_IN_CODE = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", MANUAL))))


def assert_listed_and_documented(actual, listed):
    assert sorted(actual) == sorted(listed.split())
    assert [name for name in actual if name not in WORDS_IN_CODE] == []


def test_exported_names():
    names = """Actor Asset RaySensor Run Scene Sim VecTask VecrlError box capsule cylinder load_asset load_task make
        sphere train Marker record"""
    assert_listed_and_documented(vecrl.__all__, names)
    parts = """Gait Ground HeightScan Motors RobotConfig Terrain VelocityCommand heading load_robot push rotate
        standing_height Poise Trunk add_robot Motion MotionConfig Starts load_motion"""
    assert_listed_and_documented(vecrl.locomotion.__all__, parts)
    parts = """Arm ArmConfig CONTROLS Control HandConfig InverseKinematics JointControl OperationalSpace Servos
        add_arm add_hand"""
    assert_listed_and_documented(vecrl.manipulation.__all__, parts)
    functions = """angle_between compose euler_from_quat heading invert matrix_from_quat normalize orientation_error
        quat_conjugate quat_from_axis_angle quat_from_euler quat_from_matrix quat_from_rotation_vector quat_mul rotate
        rotation_vector_from_quat slerp transform wrap_angle yaw_quat"""
    assert_listed_and_documented(vecrl.frames.__all__, functions)
    assert_listed_and_documented(vecrl.adaptors.__all__, "RslRlEnv Sb3Env register")
    assert all(callable(getattr(vecrl, name)) for name in vecrl.__all__)


def test_the_arguments_of_train_and_the_members_of_a_run():
    arguments = """task robot motion logdir seed max_iterations max_seconds overrides num_envs device rl_device
        num_threads run_name resume init_from teacher callback wandb debug verbose"""
    assert_listed_and_documented(inspect.signature(vecrl.train).parameters, arguments)
    members = [name for name in dir(vecrl.Run(TRAINED_CARTPOLE)) if not name.startswith("_")]
    assert_listed_and_documented(
        members, "checkpoint evaluate evaluation export history iteration make_task path policy task_class"
    )


@pytest.mark.parametrize("command", FLAGS)
def test_flags(command):
    assert_listed_and_documented([flag[2:] for flag in flags_of(build_parser(command, command))], FLAGS[command])


@pytest.mark.parametrize("task", TASK_SETTINGS)
def test_settings(task):
    settings = plain(task_settings(vecrl.load_task(task), {}))
    assert_listed_and_documented(settings, "seed sim env task rewards observations randomize train play")
    assert_listed_and_documented(plain(ObservationSettings()), "groups scale noise history bias delay")
    of_ranges = "parameter actor bodies dofs scale add set together position spread limits"
    assert_listed_and_documented(plain(RandomizeSettings()), of_ranges)
    of_sac = """buffer_steps warmup_steps return_steps bins pessimism target_rate actor_interval target_noise
        noise_persistence averaged_iterations initial_temperature action_range"""
    assert_listed_and_documented(settings["train"]["sac"], of_sac)
    for section, keys in (SETTINGS | {"task": TASK_SETTINGS[task]}).items():
        assert_listed_and_documented(settings[section], keys)


def test_importing_and_asking_for_help_load_neither_torch_nor_warp():
    code = (
        "import contextlib, sys, vecrl, vecrl.cli\n"
        "vecrl.load_asset('tasks/assets/cartpole.urdf')\n"
        "with contextlib.suppress(SystemExit): vecrl.cli.main(['train', '--help'])\n"
        "assert not {'torch', 'warp'} & set(sys.modules)"
    )
    assert b"--max_seconds" in subprocess.check_output([sys.executable, "-c", code], cwd=ROOT)


def test_a_wheel_would_hold_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    present = {".".join(path.parent.relative_to(ROOT).parts) for path in ROOT.glob("vecrl/**/*.py")}
    assert set(listed) == present | {"vecrl.cfg", "vecrl.cfg.robots", "vecrl.tasks", "vecrl.tasks.assets"}


def test_the_package_reaches_for_at_most_fifteen_private_names():
    check = [sys.executable, "-m", "ruff", "check", "--select", "SLF001", "--ignore-noqa", "--exit-zero", "--no-cache"]
    found = json.loads(subprocess.check_output([*check, "--output-format", "json", "vecrl", "tasks"], cwd=ROOT))
    assert len(found) <= 15, [f"{each['filename']}:{each['location']['row']}" for each in found]
