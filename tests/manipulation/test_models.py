"""Models as people have them: on a table, upside down, or with settings for another simulator."""

import json
import re
from pathlib import Path

import mujoco
import numpy as np
import pytest
import torch

import vecrl
from tests.helpers import QUADRUPED, ROOT, real_robot
from tests.manipulation.test_arms import ARM, analysed, edited_arm, make, scripted_pick
from vecrl.env.task import runtime_of
from vecrl.evaluation.episodes import evaluate
from vecrl.mujoco_bridge.backend import take_over
from vecrl.view.report import Report

pytestmark = pytest.mark.slow

HAND, QUADROTOR = ROOT / "tasks/assets/hand.urdf", ROOT / "tasks/assets/quadrotor.xml"


def with_file(name, path, **settings):
    overrides = {f"task.{key}": value for key, value in (settings | {"robot": path}).items()}
    return vecrl.make(name, 8, "cpu", overrides=overrides | {"randomize": {}, "env.episode_length": 150})


def trained(name, **settings):
    overrides = {f"task.{key}": value for key, value in settings.items()} | {"train.evaluation_envs": None}
    return vecrl.train(name, max_iterations=1, num_envs=16, overrides=overrides)


def mounted(path, folder, origin):
    root = re.search(r'<link name="(\w+)"', text := path.read_text())[1]
    mount = f'<joint name="mount" type="fixed"><parent link="world"/><child link="{root}"/><origin {origin}/></joint>'
    (copy := folder / path.name).write_text(text.replace("</robot>", f'<link name="world"/>{mount}</robot>'))
    return copy


def as_mjcf(folder, change):
    spec = mujoco.MjSpec.from_file(str(ARM))
    spec.compiler.fusestatic = False
    change(spec)
    spec.compile()
    (path := folder / "arm.xml").write_text(spec.to_xml())
    return path


@pytest.mark.parametrize(("control", "engine"), [("joints", "vecrl"), ("osc", "vecrl"), ("osc", "mujoco")])
def test_an_arm_whose_file_cancels_its_weight_holds_still(tmp_path, control, engine):
    def compensate(spec):
        for body in spec.bodies[1:]:
            body.gravcomp = 1

    task = with_file("Reach", as_mjcf(tmp_path, compensate), control=control)
    if engine == "mujoco":
        take_over(task, 1)
    start = task.arm.pose()[0].clone()
    for _ in range(30):
        task.step(torch.zeros(8, task.num_actions))
    assert (task.arm.pose()[0] - start).abs().max() < 1e-3


def test_a_servo_without_damping_moves_at_the_speed_that_is_asked(tmp_path):
    def add_servos(spec):
        for joint in spec.joints:
            spec.add_actuator(target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT).set_to_position(kp=500)

    task = with_file("Reach", as_mjcf(tmp_path, add_servos))
    for _ in range(10):
        task.step(0.3 * torch.eye(6)[:1].expand(8, 6))
    assert task.robot.dof_vel[:, 0].tolist() == pytest.approx([0.3 * 1.5] * 8, rel=0.2)


@pytest.mark.parametrize("engine", ["vecrl", "mujoco"])
def test_an_arm_on_a_table_lifts_as_one_on_the_ground(tmp_path, engine):
    task = with_file("Lift", mounted(ARM, tmp_path, 'xyz="0 0 0.75"'))
    assert (task.cfg.base_drop, task.cfg.workspace) == (0.75, analysed(ARM)[1].workspace)
    if engine == "mujoco":
        take_over(task, 1)
    runtime_of(task).may_compile = False
    assert evaluate(task, scripted_pick(task)).metrics["success_rate"] == 1


def test_an_arm_on_a_ceiling_stays_there_and_what_is_out_of_reach_is_refused(tmp_path):
    assert analysed(mounted(ARM, tmp_path, 'xyz="0 0 0.9" rpy="3.14159 0 0"'))[1].base_drop == 0
    with pytest.raises(vecrl.VecrlError, match="no cube on the ground"):
        make("Lift", base_drop=-1.0, workspace=[[0.3, -0.1, 1.05], [0.5, 0.1, 1.2]])
    with pytest.raises(vecrl.VecrlError, match="Change the box's heights"):
        make("Reach", workspace=[[0.3, -0.1, 0], [0.5, 0.1, 1.6]])


def test_a_tool_is_preferred_to_a_camera_and_the_hand_must_be_at_the_end(tmp_path):
    fixed = '<link name="{0}"/><joint name="{0}" type="fixed"><parent link="hand"/><child link="{0}"/></joint>'
    ends = fixed.format("tool0") + fixed.format("camera") + "</robot>"
    path = edited_arm(tmp_path, lambda text: text[: text.index('  <joint name="left_finger')] + ends)
    assert analysed(path)[1].hand == "tool0"
    with pytest.raises(vecrl.VecrlError, match="ends in these links: hand, tool0, camera"):
        analysed(path, hand="base")


def test_a_finger_that_faces_nothing_lifts_nothing(cli, tmp_path):
    path = edited_arm(tmp_path, lambda text: re.sub(r'(?s)  <(joint|link) name="right_finger.*?</\1>\n', "", text))
    assert "its fingers leave no gap" in cli("inspect", path).out
    assert "leave a gap" in cli("train", "--task", "Lift", "--robot", path, status=2).err


def test_another_model_gets_its_own_grasp_point_unless_one_was_given(cli, tmp_path):
    longer = edited_arm(tmp_path, lambda text: text.replace('0.04"/><axis xyz="0 ', '0.1"/><axis xyz="0 '))
    point = lambda run: run.make_task(1, overrides={"task.robot": longer}).cfg.grasp_point
    assert point(trained("Reach")) == pytest.approx(np.add(analysed(ARM)[1].grasp_point, (0, 0, 0.06)), abs=1e-4)
    assert point(trained("Reach", grasp_point=[0, 0, 0.08])) == (0, 0, 0.08)


def test_an_export_says_what_an_arms_actions_mean(cli):
    trained("Lift").export("out")
    manifest, (chain, cfg) = json.loads(Path("out/manifest.json").read_text()), analysed(ARM)
    actions = manifest["actions"]
    assert manifest["joints"]["default_pose"] == pytest.approx(list(cfg.default_pose.values()), abs=1e-6)
    assert (actions["control"], actions["hand"]) == ("ik", "hand")
    assert actions["grasp_point"] == pytest.approx(cfg.grasp_point)
    assert actions["speeds"] == pytest.approx([0.6 * chain.reach()] * 3 + [1.5] * 3)
    assert actions["fingers"]["left_finger_joint"] == pytest.approx([0, 0.04])


@pytest.mark.parametrize("origin", ['rpy="3.14 0 0"', 'rpy="0 -1.57 0"', 'rpy="1.57 0 0"'])
def test_a_hand_that_is_not_palm_up_is_refused(tmp_path, origin):
    with pytest.raises(vecrl.VecrlError, match="does not lie palm up"):
        with_file("Reorient", mounted(HAND, tmp_path, origin))


def test_legs_and_a_gripper_are_no_hand():
    with pytest.raises(vecrl.VecrlError, match="does not lie palm up"):
        with_file("Reorient", QUADRUPED)
    with pytest.raises(vecrl.VecrlError, match="has 2 fingers with motors"):
        with_file("Reorient", real_robot("robotiq_2f85/2f85.xml"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('ctrlrange="0 6"', 'ctrlrange="0 1"', "lifts at most 1 N, and its share of the weight is 1.96 N"),
        ('ctrlrange="0 6"', 'forcerange="0 1"', "lifts at most 1 N"),
        ('<site name="rear_left"', '<site euler="180 0 0" name="rear_left"', "'rear_left' does not push upwards"),
    ],
)
def test_a_craft_that_cannot_fly_is_refused(tmp_path, old, new, message):
    (path := tmp_path / "craft.xml").write_text(QUADROTOR.read_text().replace(old, new))
    with pytest.raises(vecrl.VecrlError, match=message):
        with_file("Hover", path)


def test_tilted_rotors_still_hover(tmp_path):
    text = QUADROTOR.read_text().replace('<site name="front', '<site euler="0 -30 0" name="front')
    (path := tmp_path / "craft.xml").write_text(text.replace('<site name="rear', '<site euler="0 30 0" name="rear'))
    task = with_file("Hover", path, start_noise=0)
    for _ in range(10):
        task.step(torch.zeros(8, 4))
    assert task.robot.root_lin_vel.abs().max() < 0.01


@pytest.mark.parametrize(
    ("name", "setting", "message"),
    [("Reorient", {"goal_angle": 20}, "in radians"), ("Reach", {"stiffness": 0}, "cannot follow targets")],
)
def test_a_setting_that_would_spoil_a_run_is_refused(name, setting, message):
    with pytest.raises(vecrl.VecrlError, match=message):
        make(name, **setting)


def test_the_report_shows_when_a_goal_that_never_moves_is_reached():
    task = make("Hover", start_noise=0, start_distance=0.1)
    near, report = 100 * (task.distance() < task.cfg.goal_radius).float().mean().item(), Report(task, 0)
    task.step(torch.zeros(8, 4))
    figure = report.figure("", [], {"reward_shares": {"near": 1.0}, "metrics": {}})
    plots = {axes.get_title("left") + axes.get_title(): axes for axes in figure.axes}
    assert 0 < near < 100
    assert [line.get_ydata()[0] for line in plots["goal: episodes that have reached it"].lines] == [near] * 2
    assert not any("Joint" in title for title in plots)


def test_inspect_takes_an_arms_settings_and_describes_a_hand(cli):
    assert "waist: 0.3" in cli("inspect", ARM, "waist=0.3").out
    assert "grasp_point" not in cli("inspect", ARM, "task.grasp_point=[0,0,0.1]").out
    assert "task.fingers" in cli("inspect", ARM, "task.finger=x", status=2).err
    assert re.search(r"is a hand.*grasp_size: 0.078.*stiffness", cli("inspect", HAND).out, re.DOTALL)
