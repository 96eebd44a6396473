import math
from pathlib import Path

import pytest
import torch
import yaml

import vecrl
from tests.helpers import CARTPOLE, QUADRUPED, G, collision, inertial, joint, link, real_robot, write_urdf

NOMINAL = {"randomize": {}, "task.push_speed": 0}
TINY = ("--num_envs", 4, "--max_iterations", 1)


def write_quadruped(folder, mass, length, knees, *, axis=1, foot_links=True, tail=False):
    """`knees` has the range of the front and of the hind knees. No name says what a part is."""

    def origin(x=0.0, y=0.0, z=0.0):
        return f'<origin xyz="{x} {y} {z}"/>'

    def limb(name, *shapes):
        return link(name, inertial(0.04 * mass, [0.004 * mass * length**2] * 3, origin(z=-length / 4)), *shapes)

    def hinge(parent, child, place, direction, limits=""):
        return joint(
            parent, child, "revolute", f'{place}<axis xyz="{direction}"/><limit {limits} effort="{3 * mass}"/>'
        )

    trunk = collision(f'<box size="{length} {length / 2} {length / 4}"/>')
    elements, down = [link("p", inertial(0.52 * mass, [0.05 * mass * length**2] * 3), trunk)], origin(z=-length / 2)
    for n, (x, y) in enumerate([(-1, 1), (1, 1), (1, -1), (-1, -1)]):
        knee = knees[x < 0]
        limits = "" if knee is None else 'lower="{}" upper="{}"'.format(*sorted(axis * end for end in knee))
        ball = '<sphere radius="0.02"/>'
        elements += [limb(f"a{n}"), hinge("p", f"a{n}", origin(x * length / 2, y * length / 3), "1 0 0")]
        elements += [limb(f"b{n}"), hinge(f"a{n}", f"b{n}", origin(), f"0 {axis} 0")]
        elements += [limb(f"c{n}", *[collision(ball, down)] * (not foot_links))]
        elements += [hinge(f"b{n}", f"c{n}", down, f"0 {axis} 0", limits)]
        elements += [link(f"d{n}", collision(ball)), joint(f"c{n}", f"d{n}", inside=down)] * foot_links
    if tail:
        elements += [limb("t0"), hinge("p", "t0", origin(z=length), "0 0 1"), limb("t1", collision())]
        elements += [hinge("t0", "t1", origin(z=length / 2), "0 1 0")]
    return write_urdf(folder, *elements)


def standing(path, **overrides):
    task = vecrl.make(
        "Quadruped", 1, "cpu", overrides={**NOMINAL, "task.robot": str(path), "task.start_noise": 0, **overrides}
    )
    for _ in range(100):
        assert not task.step(torch.zeros_like(task.actions))[2]
    assert task.gait.touching().all()
    assert not task.gait.collisions()
    assert task.robot.contact_force[0, :, 2].sum().item() == pytest.approx(task.robot.mass.sum().item() * G, rel=0.03)
    assert 0.8 < task.robot.root_pos[0, 2] / task.height < 1
    assert task.robot.gravity_local[0, 2] < -math.cos(0.1)
    return task


BACK, FORWARD = (-2.6, -0.3), (0.3, 2.6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mass", "length", "knees", "options", "signs"),
    [
        (12, 0.4, (BACK, BACK), {}, (-1, -1)),
        (30, 0.5, (FORWARD, FORWARD), {"foot_links": False}, (1, 1)),
        (45, 0.6, (FORWARD, BACK), {"axis": -1}, (-1, 1)),
        (60, 0.7, (None, None), {"tail": True}, (-1, 1)),
    ],
)
def test_a_quadruped_stands_from_its_file_alone(tmp_path, mass, length, knees, options, signs):
    task = standing(write_quadruped(tmp_path, mass, length, knees, **options))
    foot = "d" if options.get("foot_links", True) else "c"
    assert task.cfg.feet == "|".join(f"{foot}{n}" for n in range(4))
    assert tuple(math.copysign(1, task.cfg.default_pose[f"c{n}_joint"]) for n in (1, 0)) == signs
    assert task.height == pytest.approx(0.7 * (length + 0.02), abs=0.005)
    assert task.gait.heights()[0].tolist() == pytest.approx([0.02] * 4, abs=0.003)
    lifted = set()
    for _ in range(round(task.gait.period / task.dt)):
        task.progress_buf += 1
        lifted.add(tuple((task.gait.lift()[0] > 0.01).nonzero()[:, 0].tolist()))
    assert lifted - {()} == {(0, 2), (1, 3)}  # a trot


@pytest.mark.slow
@pytest.mark.parametrize("name", ["go2", "a1", "anymal_c"])
def test_a_real_robot_stands_from_its_file_and_from_its_preset(name):
    found = standing(real_robot(name))
    preset = vecrl.make("Quadruped", 1, "cpu", overrides={"task.robot": str(real_robot(name)), "task.preset": name})
    assert found.robot.find_bodies(found.cfg.feet).tolist() == preset.robot.find_bodies(preset.cfg.feet).tolist()
    assert (found.default_pose * preset.default_pose >= 0).all()  # the knees bend as the makers' do
    assert preset.cfg.stiffness == (80 if name == "anymal_c" else 20)


def test_what_was_found_is_printed_saved_and_can_be_edited_and_passed_back(cli, caplog):
    Path("bot.urdf").write_bytes(QUADRUPED.read_bytes())
    cli("train", "--task", "Quadruped", "--robot", "bot.urdf", *TINY)
    assert "feet: FL_foot|FR_foot|RL_foot|RR_foot" in caplog.text
    (saved,) = Path("runs").rglob("robot.yaml")
    edited = yaml.safe_load(saved.read_text()) | {"stiffness": {".*": 40, ".*calf.*": 50}, "speed_limit": 9}
    del edited["damping"]
    Path("mine.yaml").write_text(yaml.safe_dump(edited, sort_keys=False))
    task = standing("mine.yaml", **{"task.armature": 0.02})
    assert task.robot.drive_stiffness[0, :3].tolist() == [40, 40, 50]
    assert (task.robot.dof_vel_limits[0, 0], task.robot.drive_corner_speed[0, 0]) == (9, 4.5)
    assert (task.cfg.armature, task.cfg.damping) == (0.02, yaml.safe_load(saved.read_text())["damping"])

    play = ("play", "--json", "--num_envs", 2, "play.episode_length=20")
    assert cli(*play, "--task", "Quadruped", "--robot", "mine.yaml").json() != cli(*play, "--task", "Quadruped").json()
    cli("train", "--task", "Quadruped", "--robot", "mine.yaml", "--logdir", "again", *TINY)
    before = cli(*play, "--checkpoint", "again").json()
    Path("mine.yaml").unlink()
    Path("bot.urdf").unlink()
    assert cli(*play, "--checkpoint", "again").json() == before


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stifness: 3", "line 1: .*Did you mean 'stiffness'"),
        ("damping: -1", "damping must be at least 0"),
        ("robot: gone.urdf", "no file gone.urdf.*--robot FILE"),
        ("feet: toes", "matches no whole name"),
        ("feet: trunk", "cannot be a foot"),
        ("default_pose: {.*calf.*: 1}", "task.default_pose"),
        ("reward_scales: {torqe: 1}", "'torqe'"),
        (f"robot: {CARTPOLE}", "needs four"),
        ("feet: .*_thigh", "task.feet"),
    ],
)
def test_a_wrong_robot_yaml_is_refused(tmp_path, text, message):
    (tmp_path / "bot.yaml").write_text(text)
    with pytest.raises(vecrl.VecrlError, match=message):
        vecrl.make("Quadruped", 1, "cpu", overrides={"task.robot": str(tmp_path / "bot.yaml")})


@pytest.mark.parametrize("key", ["task.robot", "task.preset"])
def test_a_saved_run_refuses_a_robot_that_is_not_text(tmp_path, key):
    run = vecrl.train("Quadruped", logdir=tmp_path, num_envs=4, max_iterations=1, device="cpu")
    with pytest.raises(vecrl.VecrlError, match=f"{key} must be text"):
        run.make_task(overrides={key: 3})


def test_the_joints_that_a_map_leaves_out_are_found():
    whole = standing(QUADRUPED)
    task = standing(QUADRUPED, **{"task.stiffness": {".*calf.*": 50}, "task.default_pose": {".*thigh.*": 0.8}})
    assert task.robot.drive_stiffness[0, :3].tolist() == pytest.approx([whole.cfg.stiffness] * 2 + [50])
    assert task.default_pose[:3].tolist() == pytest.approx([0, 0.8, whole.default_pose[2].item()])


def test_legs_that_are_splayed_at_zero_stand_upright(tmp_path):
    path = write_quadruped(tmp_path, 15, 0.4, (BACK, BACK))
    path.write_text(path.read_text().replace('/><axis xyz="1 0 0"/>', ' rpy="0.6 0 0"/><axis xyz="1 0 0"/>'))
    assert standing(path).default_pose[::3].tolist() == pytest.approx([-0.6] * 4, abs=0.01)


@pytest.mark.parametrize(
    ("origin", "message"), [('xyz="0 0 0.3"', "'world' is 0.30 m from"), ('rpy="0 0 1.57"', "x forwards")]
)
def test_a_root_that_is_not_the_trunks_frame_is_refused(tmp_path, origin, message):
    above = link("world") + joint("world", "trunk", inside=f"<origin {origin}/>")
    (tmp_path / "bot.urdf").write_text(QUADRUPED.read_text().replace("</robot>", f"{above}</robot>"))
    with pytest.raises(vecrl.VecrlError, match=message):
        standing(tmp_path / "bot.urdf")


def test_a_height_that_the_pose_does_not_have_is_pointed_out(caplog):
    vecrl.make("Quadruped", 1, "cpu", overrides={"task.height": 0.4})
    assert "the pose stands 0.314 m high" in caplog.text
