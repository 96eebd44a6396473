"""Legged robots of every kind, from their files alone. The simulator judges what the analysis found."""

import logging
import math

import pytest
import torch

import vecrl
from tests.helpers import ROOT, G, collision, inertial, joint, link, real_robot
from tests.robots.models import insect, keyframe, mammal, small_biped
from vecrl.robots.config import RobotConfig, load_model
from vecrl.robots.derive import fill_from_model

HEXAPOD, BIPED = ROOT / "tasks/assets/hexapod.urdf", ROOT / "tasks/assets/biped.urdf"
NOMINAL = {"randomize": {}, "task.push_speed": 0, "task.start_noise": 0}
SERVO = 'kp="12" kv="0.3" forcerange="-3 3"'


def make(name, path, **settings):
    given = {f"task.{key}": value for key, value in {"robot": str(path), **settings}.items()}
    return vecrl.make(name, 1, "cpu", overrides=NOMINAL | given)


def found(path, is_biped=False, **settings):
    cfg = RobotConfig(robot=str(path), **settings)
    fill_from_model(load_model(cfg, path), cfg, is_biped)
    return cfg


def stands(task, seconds=1.5):
    """With no actions, and without the task's resets."""
    task.pre_physics_step(torch.zeros_like(task.actions))
    for duration in (seconds, 0.02):
        task.sim.step(round(duration / task.sim.dt))
    weight = task.robot.mass.sum().item() * G
    return (
        task.gait.touching().all()
        and not task.gait.collisions()
        and task.robot.contact_force[0, :, 2].sum().item() == pytest.approx(weight, rel=0.1)
        and task.robot.root_pos[0, 2] > 0.8 * task.height
        and task.robot.gravity_local[0, 2] < -math.cos(0.1)
    )


def swinging_together(task):
    groups = set()
    for step in range(round(task.gait.period / task.dt)):
        task.progress_buf.fill_(step)
        groups.add(tuple((task.gait.lift()[0] > 0.01).nonzero()[:, 0].tolist()))
    return groups - {()}


def arm(name, x, y=0.0, mass=0.3):
    rod = f'<joint name="{name}{{}}" axis="0 1 0"/>'
    rod += f'<geom type="capsule" size="0.01" fromto="0 0 0 0.1 0 0" mass="{mass}"/>'
    links = "".join(f'<body name="{name}{n}" pos="{0.1 * bool(n)} 0 0">{rod.format(n)}' for n in range(3))
    return f'<body pos="{x} {y} 0.08">{links}</body></body></body></body>'


@pytest.mark.slow
@pytest.mark.parametrize(
    ("write", "groups"),
    [
        (lambda _: HEXAPOD, {(0, 3, 4), (1, 2, 5)}),
        (lambda folder: mammal(folder, 3, on_top=arm("l", 0.4, 0.05) + arm("r", 0.4, -0.05)), {(0, 3, 4), (1, 2, 5)}),
        (insect, {(0, 2, 4), (1, 3, 5)}),
        (lambda folder: insect(folder, 8, joints=2), {(0, 2, 4, 6), (1, 3, 5, 7)}),
        (lambda folder: insect(folder, 4), {(0, 2), (1, 3)}),
    ],
    ids=["hexapod", "six under the trunk, and two arms", "six all around", "eight stiff knees", "four that sprawl"],
)
def test_every_leg_is_found_and_neighbours_step_in_turn(tmp_path, caplog, write, groups):
    task = make("Quadruped", write(tmp_path))
    assert "seems to have" not in caplog.text
    assert stands(task)
    assert swinging_together(task) == groups


STANDING = [0, 0.7, -1.4] * 4


@pytest.mark.parametrize(
    ("angles", "reason"),
    [([0, 1.3, -2.7] * 4, "folded to 0.1"), ([0, 1.2, -2.4, *STANDING[3:]], "'foot0' is 0.16 m off the ground")],
)
def test_a_keyframe_that_does_not_stand_is_passed_over(tmp_path, caplog, angles, reason):
    cfg = found(mammal(tmp_path, rest=f"<keyframe>{keyframe('home', angles)}</keyframe>"))
    assert "keyframe 'home' is passed over" in caplog.text
    assert reason in caplog.text
    assert cfg.height == pytest.approx(0.7 * 0.42, abs=0.005)
    keys = keyframe("home", angles) + keyframe("stand", STANDING)
    assert list(found(mammal(tmp_path, rest=f"<keyframe>{keys}</keyframe>")).default_pose.values()) == STANDING


def test_a_biped_that_crouches_in_its_keyframe_gets_up(tmp_path):
    path = small_biped(tmp_path, rest=f"<keyframe>{keyframe('home', [0, 0, -1.3, 2, -0.7, 0] * 2)}</keyframe>")
    assert found(path, is_biped=True).height == pytest.approx(0.04 + 0.95 * 0.2, abs=0.003)


def test_a_servo_biped_keeps_the_gains_of_its_file_and_stands_on_them(tmp_path):
    task = make("Biped", small_biped(tmp_path, SERVO))
    assert (task.cfg.stiffness, task.cfg.damping) == (12, 0.3)
    assert stands(task, 4)
    cfg = found(small_biped(tmp_path, SERVO), is_biped=True, stiffness={".*knee": 20})
    assert (cfg.stiffness["l_hip"], cfg.stiffness[".*knee"], cfg.damping) == (12, 20, 0.3)


@pytest.mark.parametrize("servo", [None, 'kp="0.1"'], ids=["no gains", "gains that would collapse"])
def test_the_gains_that_are_found_for_a_small_biped_balance_it(tmp_path, caplog, servo):
    caplog.set_level(logging.INFO, "vecrl")
    task = make("Biped", path := small_biped(tmp_path, servo))
    assert "hold the pose" in caplog.text
    assert ("would collapse" in caplog.text) == bool(servo)
    assert stands(task, 4)
    assert not stands(make("Biped", path, stiffness=task.cfg.stiffness / 4), 4)


def test_the_sinking_that_is_reported_is_the_simulators(tmp_path, caplog):
    caplog.set_level(logging.INFO, "vecrl")
    lighter = {"task.robot": str(mammal(tmp_path)), "task.joint_friction": 0, "sim.gravity": [0, 0, -9.81 / 4]}
    task = vecrl.make("Quadruped", 1, "cpu", overrides=NOMINAL | lighter)  # the estimate is of the first order
    (sinking,) = (record.args[1] for record in caplog.records if "sinks by" in record.msg)
    stands(task, 3)
    assert 1000 * (task.height - task.robot.root_pos[0, 2].item()) == pytest.approx(sinking / 4, rel=0.2)


def test_a_waist_that_its_servo_cannot_hold_gets_an_action(tmp_path):
    torso = (
        '<body name="torso" pos="0 0 0.11"><joint name="waist" axis="0 1 0"/><geom size="0.03" pos="0 0 0.1" mass="1"/>'
    )
    for kp, held in ((1, "arm0|arm1|arm2"), (10, "waist|arm0|arm1|arm2")):
        servo = f'<actuator><position joint="waist" kp="{kp}"/></actuator>'
        cfg = found(small_biped(tmp_path, SERVO, on_top=f"{torso}{arm('arm', 0, 0.1, 0.02)}</body>", rest=servo), True)
        assert (cfg.held_joints, cfg.stiffness["waist"]) == (held, kp)


def test_a_heavy_arm_gets_gains_that_hold_it_out(tmp_path):
    task = make("Quadruped", mammal(tmp_path, on_top=arm("arm", -0.15, mass=8)))
    stands(task)
    assert 0.05 < task.robot.dof_pos[0, task.robot.find_dofs("arm0")].abs() < 0.3


def test_loose_bodies_beside_the_robot_are_left_out(tmp_path, caplog):
    props = '<body name="ball" pos="1 0 1"><freejoint/><geom size="0.1"/></body>'
    props += '<body name="door" pos="2 0 1"><joint/><geom size="0.1"/></body>'
    cfg = found(mammal(tmp_path, beside=props))
    assert "taking 'trunk' without the file's <option> and ball, door" in caplog.text
    assert cfg == found(mammal(tmp_path))


@pytest.mark.slow
def test_fingers_that_mimic_follow_their_leader_and_get_no_action(tmp_path):
    hands = ""
    for side in ("left", "right"):
        above = f"{side}_arm"
        for n in range(3):
            mimic = f'<mimic joint="{side}_finger0_joint" multiplier="0.5" offset="0.1"/>' * bool(n)
            hinge = f'<origin xyz="0 0 {-0.03 if n else -0.5}"/><limit lower="0" upper="1.5" effort="1"/>{mimic}'
            hands += link(f"{side}_finger{n}", inertial(0.02, [1e-5] * 3), collision('<sphere radius="0.008"/>'))
            hands += joint(above, above := f"{side}_finger{n}", "revolute", hinge)
    (path := tmp_path / "hands.urdf").write_text(BIPED.read_text().replace("</robot>", f"{hands}</robot>"))
    assert (found(path, True).feet, found(path, True).stiffness["left_finger0_joint"]) == ("left_foot|right_foot", 4)
    task = make("Biped", path, default_pose={".*finger0.*": 0.6})
    assert task.num_actions == 12
    for _ in range(10):
        task.step(torch.zeros_like(task.actions))
    angles = task.robot.dof_pos[0, task.robot.find_dofs("left_finger.*")]
    assert angles.tolist() == pytest.approx([0.6, 0.4, 0.4], abs=0.02)


@pytest.mark.slow
def test_the_real_humanoids_are_understood():
    g1, cassie = (found(real_robot(f"{name}/scene.xml"), is_biped=True) for name in ("g1", "cassie"))
    assert g1.feet == "left_ankle_roll_link|right_ankle_roll_link"
    assert (g1.stiffness["left_knee_joint"], g1.damping["left_knee_joint"]) == (99.1, 6.31)
    assert "left_elbow_joint" in g1.held_joints
    assert len(cassie.default_pose) - len(cassie.held_joints.split("|")) == 10
