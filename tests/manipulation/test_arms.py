import math
import re

import mujoco
import numpy as np
import pytest
import torch

import vecrl
from tests.helpers import QUADRUPED, ROOT, real_robot
from vecrl import frames
from vecrl.env.task import runtime_of
from vecrl.evaluation.episodes import evaluate
from vecrl.mujoco_bridge.backend import take_over
from vecrl.robots.arm import ArmConfig, fill_arm
from vecrl.robots.config import load_model
from vecrl.view.task_plots import Goals

pytestmark = pytest.mark.slow

ARM = ROOT / "tasks/assets/arm.urdf"
PANDAS = ["panda/panda.xml", "panda/mjx_single_cube.xml", "panda_urdf/franka_panda.urdf"]
DOWN = torch.tensor([[0.0, 0.0, -1.0]])


def make(name, robot=None, num_envs=8, **settings):
    settings |= {"robot": real_robot(robot)} if robot else {}
    overrides = {f"task.{key}": value for key, value in settings.items()}
    return vecrl.make(name, num_envs, "cpu", overrides=overrides | {"randomize": {}, "env.episode_length": 150})


def analysed(path, **given):
    cfg = ArmConfig(robot=str(path), **given)
    return fill_arm(load_model(cfg, "", is_free=False), cfg)[0], cfg


def edited_arm(folder, change):
    (path := folder / "arm.urdf").write_text(change(ARM.read_text()))
    return path


@pytest.mark.parametrize("model", PANDAS)
def test_each_file_of_the_panda_gives_its_makers_figures(model):
    chain, cfg = analysed(real_robot(model))
    assert (len(chain.dofs), cfg.hand.removeprefix("panda_")) == (7, "hand")
    assert chain.gripper.opening == pytest.approx(0.08, abs=0.001)
    assert cfg.grasp_point == pytest.approx((0, 0, 0.1034), abs=0.003)


def test_the_default_pose_points_down_at_the_workspace_and_the_gains_follow_mujocos_inertias():
    cfg = analysed(ARM)[1]
    model = mujoco.MjModel.from_xml_path(str(ARM))
    data, mass = mujoco.MjData(model), np.zeros((model.nv, model.nv))
    data.qpos = list(cfg.default_pose.values())
    mujoco.mj_forward(model, data)
    axes = data.body("hand").xmat.reshape(3, 3)
    np.testing.assert_allclose(axes[:, 2], (0, 0, -1), atol=0.02)
    np.testing.assert_allclose(
        (data.body("hand").xpos + axes @ cfg.grasp_point)[:2], np.mean(cfg.workspace, 0)[:2], atol=0.01
    )
    for column, unit in zip(mass, np.eye(model.nv), strict=True):
        mujoco.mj_mulM(model, data, column, unit)
    assert cfg.stiffness["waist"] == pytest.approx(30**2 * (mass[0, 0] + cfg.armature["waist"]), rel=0.01)


def test_other_kinds_of_hand_are_found(tmp_path):
    without = lambda names: lambda text: re.sub(rf'(?s)  <(joint|link) name="({names}).*?</\1>\n', "", text)
    tool = analysed(edited_arm(tmp_path, without("left_finger|right_finger")))
    assert (tool[1].fingers, tool[0].gripper.approach.tolist()) == ("", [0, 0, 1])

    def reversed_fingers(text):
        text = re.sub(r'0.04"/><axis xyz="0 (-?1) 0"', lambda axis: f'0.04"/><axis xyz="0 {-int(axis[1])} 0"', text)
        return text.replace('lower="0" upper="0.04"', 'lower="-0.04" upper="0"')

    gripper = analysed(edited_arm(tmp_path, reversed_fingers))[0].gripper
    assert (gripper.opening, gripper.open_pose[6]) == pytest.approx((0.08, -0.04), abs=1e-3)
    assert analysed(edited_arm(tmp_path, without("right_finger")))[1].fingers == "left_finger_joint"


def chain_of(folder, joints, tip):
    """Each joint is (origin, pitch, axis, range, its link's box, that box's centre)."""
    link = """<link name="{}"><collision><origin xyz="{}"/><geometry><box size="{}"/></geometry></collision></link>"""
    text, names = link.format("base", "0 0 .02", ".08 .08 .04"), ["base", *map(str, range(len(joints) - 1)), tip]
    for index, (origin, pitch, axis, (lower, upper), box, centre) in enumerate(joints):
        text += f"""{link.format(names[index + 1], centre, box)}<joint name="j{index}" type="revolute">
            <parent link="{names[index]}"/><child link="{names[index + 1]}"/><origin xyz="{origin}" rpy="0 {pitch} 0"/>
            <axis xyz="{axis}"/><limit lower="{lower}" upper="{upper}" effort="100" velocity="3"/></joint>"""
    (path := folder / "chain.urdf").write_text(f'<robot name="chain">{text}</robot>')
    return path


@pytest.mark.parametrize("tool", [0.08, 0.24, 0.3])
def test_an_arm_with_a_ur5s_joints_holds_its_elbow_up_whatever_its_tool(cli, tmp_path, tool):
    turns, cube = (-6.28, 6.28), ".06 .06 .06"
    joints = [
        ("0 0 .089", 0, "0 0 1", turns, cube, "0 0 0"),
        ("0 .136 0", math.pi / 2, "0 1 0", turns, ".08 .08 .4", "0 0 .21"),
        ("0 -.12 .425", 0, "0 1 0", (-3.14, 3.14), ".06 .06 .36", "0 0 .19"),
        ("0 0 .392", math.pi / 2, "0 1 0", turns, cube, "0 .09 0"),
        ("0 .093 0", 0, "0 0 1", turns, cube, "0 0 .09"),
        ("0 0 .095", 0, "0 1 0", turns, ".06 .03 .06", "0 .066 0"),
    ]
    chain, cfg = analysed(path := chain_of(tmp_path, joints, "flange"), grasp_point=(0, tool, 0))
    assert chain.links(np.array([list(cfg.default_pose.values())]))[3].pos[0, 2] > 0.35
    assert "is an arm of 6 joints" in cli("inspect", path).out


@pytest.mark.parametrize("widest", [0.7, 1.2, 1.75])
def test_a_small_arm_points_down_and_its_one_jaw_opens_as_wide_whatever_its_range(tmp_path, widest):
    bends = (-1.7, 1.7)
    joints = [
        ("0 0 .06", 0, "0 0 1", bends, ".04 .04 .04", "0 0 .02"),
        (".03 0 .055", 0, "0 1 0", bends, ".03 .03 .1", "0 0 .055"),
        (".028 0 .113", 0, "0 1 0", bends, ".12 .03 .03", ".065 0 0"),
        (".135 0 0", 0, "0 1 0", bends, ".04 .03 .03", ".03 0 0"),
        (".06 0 0", 0, "1 0 0", bends, ".1 .02 .01", ".05 0 -.005"),
        (".02 0 0", 0, "0 -1 0", (0, widest), ".08 .02 .008", ".04 0 .004"),
    ]
    chain, cfg = analysed(chain_of(tmp_path, joints, "moving_jaw"))
    assert chain.gripper.opening == pytest.approx(0.08 * math.sin(0.7), abs=0.001)
    hand = chain.links(np.array([list(cfg.default_pose.values())]))[chain.gripper.hand]
    assert hand.rotation.apply(chain.gripper.approach)[0, 2] < -0.99


def test_a_hand_has_an_action_for_each_motor_and_a_tendon_moves_its_joints():
    task = make("Reorient", "shadow_hand/right_hand.xml", 2, start_noise=0, grasp_point=(2, 0, 0))
    assert (task.num_actions, task.cfg.stiffness["rh_FFJ1"]) == (20, 0)
    pair = [task.robot.dof_names.index(name) for name in ("rh_FFJ2", "rh_FFJ1")]
    motor = task.servos.of_motors(torch.arange(20.0)[None])[0, pair].long()
    assert motor[0] == motor[1]
    actions = torch.zeros(2, 20).index_fill_(1, motor, 0.5) * torch.tensor([[1], [-1]])
    for _ in range(3):
        task.step(actions)
    bends = task.robot.dof_pos[:, pair].sum(1)
    assert bends[0] > bends[1] + 0.3


def test_what_is_no_arm_or_cannot_lift_is_refused(cli, tmp_path):
    assert "is no arm" in cli("train", "--task", "Reach", "--robot", QUADRUPED, status=2).err
    assert "cannot reach" in cli("train", "--task", "Reach", "task.workspace=[[3, 0, 0], [4, 1, 1]]", status=2).err
    for box, message in {"[[0.3, -2, 0], [0.5, 2, 0.2]]": "a corner", "[[0.3, 0, -1], [0.5, 0, 0.2]]": "below"}.items():
        assert message in cli("train", "--task", "Reach", f"task.workspace={box}", status=2).err
    tool = edited_arm(tmp_path, lambda text: text[: text.index('  <joint name="left_finger')] + "</robot>")
    assert "needs a gripper" in cli("train", "--task", "Lift", "--robot", tool, status=2).err
    assert "a rotor" in cli("train", "--task", "Hover", "--robot", ARM, status=2).err
    assert "at least 3" in cli("train", "--task", "Reorient", "--robot", ARM, status=2).err


def test_inspect_shows_what_the_tasks_find(cli):
    out = cli("inspect", ARM).out
    assert "arm is an arm of 6 joints" in out
    assert "opens to 80 mm" in out
    assert all(f"  {name}:" in out for name in ("hand", "fingers", "workspace", "stiffness", "default_pose"))


@pytest.mark.parametrize("robot", [None, PANDAS[0]])
@pytest.mark.parametrize("control", ["ik", "osc"])
def test_the_hand_goes_to_a_pose_anywhere_in_the_workspace(control, robot):
    task = make("Reach", robot, control=control)
    tilt = frames.quat_from_rotation_vector(0.2 * torch.randn(8, 3, generator=torch.manual_seed(0)))
    wanted = frames.quat_mul(tilt, task.arm.pose()[1])
    for _ in range(120):
        task.control.move_to(task.goal, wanted)
        task.sim.step(task.settings.sim.decimation)
    assert task.to_goal().norm(dim=1).max() < 0.003
    assert frames.angle_between(wanted, task.arm.pose()[1]).max() < 0.02


@pytest.mark.parametrize("control", ["joints", "ik", "osc"])
def test_no_action_holds_the_arm_and_an_action_is_a_speed(control):
    task = make("Reach", control=control)
    actions, start = torch.zeros(8, task.num_actions), task.arm.pose()[0].clone()
    for _ in range(30):
        task.step(actions)
    assert (task.arm.pose()[0] - start).abs().max() < 1e-3
    actions[:, 0] = 0.3
    for _ in range(10):
        before = task.robot.dof_pos[:, 0].clone(), task.arm.pose()[0][:, 0].clone()
        task.step(actions)
    if control == "joints":
        assert ((task.robot.dof_pos[:, 0] - before[0]) / task.dt).tolist() == pytest.approx([0.3 * 1.5] * 8, rel=0.15)
    else:
        speeds = (task.arm.pose()[0][:, 0] - before[1]) / task.dt
        assert speeds.tolist() == pytest.approx([0.3 * 0.6 * task.arm.reach] * 8, rel=0.15)
        assert task.arm.velocity()[:, 0].tolist() == pytest.approx(speeds.tolist(), rel=0.25)


def scripted_pick(task):
    def act(_):
        step = int(task.progress_buf[0])
        offset = task.to_goal() if step > 70 else task.to_cube() - 0.07 * DOWN * (step < 30)
        turn = 3 * torch.linalg.cross(task.arm.axes()[0], DOWN)
        turn[:, 2] += torch.atan2(*task.twist().flip(1).T) * (step < 50)
        return torch.cat([8 * offset, turn, torch.full((task.num_envs, 1), 1.0 if step < 55 else -1.0)], dim=1)

    return act


@pytest.mark.parametrize(("robot", "engine"), [(None, "vecrl"), (None, "mujoco"), *((p, "vecrl") for p in PANDAS)])
def test_a_script_lifts_the_cube_and_the_report_counts_its_goals(robot, engine):
    task = make("Lift", robot)
    if engine == "mujoco":
        take_over(task, 1)
    goals = Goals(task)
    runtime_of(task).listeners.append(goals.note)
    runtime_of(task).may_compile = False
    metrics = evaluate(task, scripted_pick(task)).metrics
    assert (metrics["success_rate"], metrics["grip_rate"]) == (1, 1)
    assert goals._last["goal"][:, 3].tolist() == [1] * 8
    assert goals._last["goal"][:, 2].min() > task.side


def test_doing_nothing_lifts_nothing_and_a_hand_that_shuts_on_air_grips_nothing():
    metrics = evaluate(make("Lift"), lambda _: -torch.eye(7)[-1].expand(8, 7)).metrics
    assert (metrics["success_rate"], metrics["grip_rate"]) == (0, 0)


@pytest.mark.parametrize("name", ["Reach", "Hover"])
def test_the_quick_tasks_learn_and_their_exports_succeed_in_mujoco(cli, name):
    cli("train", "--task", name)
    for engine, count in (("vecrl", 64), ("mujoco", 8)):
        played = cli("play", "runs", "--json", "--engine", engine, "--num_envs", count)
        assert played.json()["metrics"]["success_rate"] > 0.85
        assert "without an export" not in played.err


@pytest.mark.parametrize("robot", [None, "skydio_x2/scene.xml"])
def test_no_action_is_the_thrust_that_hovers(robot):
    task = make("Hover", robot, start_noise=0)
    start = task.robot.root_pos.clone()
    for _ in range(10):
        task.step(torch.zeros(8, 4))
    assert (task.robot.root_pos - start).abs().max() < 0.01


@pytest.mark.parametrize("robot", [None, "leap/scene_mjx_cube.xml", "leap/leap_rh_mjx.xml"])
def test_a_hand_at_rest_holds_its_cube_and_a_goal_that_is_reached_gives_way_to_another(robot):
    task = make("Reorient", robot, 32)
    still = torch.zeros(32, task.num_actions)
    assert sum(task.step(still)[2].sum() for _ in range(25)) <= 3
    before, task.goal[0] = (
        task.successes[0].item(),
        frames.quat_mul(frames.quat_from_axis_angle((1, 0, 0), 0.3), task.cube.root_quat[0]),
    )
    task.goal[1] = frames.quat_mul(frames.quat_from_axis_angle((1, 0, 0), 0.5), task.cube.root_quat[1])
    goals, rewards = task.goal.clone(), task.step(still)[4]["rewards"]
    assert (task.successes[0].item() - before, (rewards["success"][:2] > 0).tolist()) == (1, [True, False])
    assert (task.goal[:2] == goals[:2]).all(1).tolist() == [False, True]


def test_the_cubes_lie_does_not_tell_its_sides_apart():
    task = make("Reorient", num_envs=3)
    quat = frames.normalize(torch.tensor([0.1, 0.5, -0.2, 0.8]))
    turns = frames.quat_from_axis_angle([(0, 0, 1), (1, 1, 1), (0, 0, 1)], [math.pi / 2, math.tau / 3, 0.5])
    task.cube.set_root_state(quat=frames.quat_mul(quat, turns))
    lie = task.compute_observations()["cube_lie"]
    assert ((lie - lie[0]).abs().amax(1) < 1e-5).tolist() == [True, True, False]
