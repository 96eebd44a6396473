import pytest
import trimesh

from tests.helpers import QUADRUPED, collision, inertial, joint, link, write_urdf
from tests.physics.gymnasium_files import gymnasium_model
from vecrl.cli import main
from vecrl.support.shell import as_command


def inspect(capsys, *arguments, status=0):
    assert main(["inspect", *map(str, arguments)]) == status
    printed = capsys.readouterr()
    return " ".join((printed.err if status else printed.out).split())


def test_it_shows_the_tree_and_that_the_robot_stands(capsys):
    text = inspect(capsys, QUADRUPED, ".*thigh.*=0.8", ".*calf.*=-1.5")
    assert "15.180 kg, 12 dofs" in text
    assert "FL_foot fixed sphere(r 0.022)" in text
    assert "in the given pose it stands" in text
    assert "on FL_foot, FR_foot, RL_foot, RR_foot" in text


def test_it_shows_repairs_overlaps_and_a_robot_that_falls(tmp_path, capsys):
    foot = collision(origin='<origin xyz="0.2 0 -0.5"/>')
    limit = '<limit lower="-1" upper="2" effort="30" velocity="7"/>'
    links = (
        link("base", inertial(1, (0.1, 0.1, 0.5)), collision()),
        link("a", inertial(), foot),
        link("b", inertial(), foot),
    )
    text = inspect(capsys, write_urdf(tmp_path, *links, *(joint("base", name, "revolute", limit) for name in "ab")))
    assert "a 1.000 a_joint hinge -1 to 2 30 7 sphere(r 0.1)" in text
    assert "(they never collide): a and b" in text
    assert "link 'base': no real body has this inertia" in text
    assert "in its start pose it does not stand" in text
    assert "it stands" not in text


def test_it_shows_an_mjcf_files_joints_and_stand_ins(capsys):
    text = inspect(capsys, gymnasium_model("humanoid"))
    assert all(
        part in text for part in ("abdomen_z hinge", "abdomen_y hinge", "for RK4", "pyramidal", "Actuators: abd")
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere.urdf"], "no file"),
        ([QUADRUPED, "knee=1"], "matches no whole name"),
        ([QUADRUPED, ".*=up"], "a number"),
    ],
)
def test_a_mistake_has_status_2(capsys, arguments, message):
    assert message in inspect(capsys, *arguments, status=2)


def test_it_lists_what_it_leaves_out_and_takes_the_options_of_load_asset(tmp_path, capsys):
    (tmp_path / "library").mkdir()
    bars = [trimesh.creation.box(bounds=[[x, 0, 0], [x + 0.1, 0.1, 0.1]]) for x in (0, 0.2)]
    trimesh.util.concatenate(bars).export(tmp_path / "library/bars.stl")
    path = write_urdf(tmp_path, link("a", collision('<mesh filename="bars.stl"/>')), "<gazebo><mu1>1</mu1></gazebo>")
    text = inspect(capsys, path, "--asset_root", tmp_path / "library")
    assert all(part in text for part in ("3.000 kg", "<gazebo><mu1> (line 3)", "33% of the hull"))
    text = inspect(capsys, path, "--asset_root", tmp_path / "library", "--density", 500, "--collision", "parts")
    assert "1.000 kg, 0 dofs, 1 links, 2 shapes" in text


def test_the_pose_that_it_suggests_can_be_pasted(tmp_path, capsys):
    name = "it's $(x)"
    path = write_urdf(
        tmp_path, link("a", inertial(), collision()), link(name, inertial()), joint("a", name, "continuous")
    )
    assert as_command(f"{name}_joint=0.5") in inspect(capsys, path)
