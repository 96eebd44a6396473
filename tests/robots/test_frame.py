"""A legged robot whose root link does not have x forwards and z up."""

import math
import re
from pathlib import Path

import pytest

import vecrl
from tests.helpers import QUADRUPED
from tests.physics.gymnasium_files import gymnasium_model
from vecrl.robots.config import RobotConfig
from vecrl.robots.derive import fill_from_model
from vecrl.robots.frame import wrong_frame
from vecrl.robots.legs import find_legs

TURNS = {  # of the robot in its new root, as Euler angles in degrees
    "y forwards or backwards and z up": (0, 0, 90),
    "x forwards or backwards and y up": (-90, 0, 0),
    "z forwards or backwards and y up": (-90, -90, 0),
    "z forwards or backwards and -x up": (0, -90, 0),
}


def under_a_new_root(source, path, rpy):
    old = vecrl.load_asset(source).links[0].name
    ends = f'<parent link="{path.stem}"/><child link="{old}"/><origin rpy="{rpy}"/>'
    root = f'<link name="{path.stem}"/><joint name="{path.stem}" type="fixed">{ends}</joint></robot>'
    path.write_text(Path(source).read_text(encoding="utf-8").replace("</robot>", root), encoding="utf-8")
    return path


def settings_of(path, is_biped):
    fill_from_model(vecrl.load_asset(path), cfg := RobotConfig(), is_biped)
    return cfg


@pytest.mark.slow
@pytest.mark.parametrize(
    ("robot", "frame"), [*(("quadruped", frame) for frame in TURNS), *(("biped", frame) for frame in list(TURNS)[:2])]
)
def test_the_frame_is_named_and_the_advice_mends_it(tmp_path, robot, frame):
    source, is_biped = QUADRUPED.with_stem(robot), robot == "biped"
    rpy = " ".join(str(math.radians(angle)) for angle in TURNS[frame])
    turned = under_a_new_root(source, tmp_path / "turned.urdf", rpy)
    with pytest.raises(vecrl.VecrlError, match=f"'turned' seems to have {frame}") as error:
        settings_of(turned, is_biped)
    mended = under_a_new_root(turned, tmp_path / "mended.urdf", re.search('rpy="(.*?)"', str(error.value))[1])
    assert settings_of(mended, is_biped).height == pytest.approx(settings_of(source, is_biped).height, rel=0.03)


def test_legs_that_sprawl_diagonally_say_nothing_of_the_frame():
    ant = vecrl.load_asset(gymnasium_model("ant"))
    assert wrong_frame(ant, find_legs(ant)) is None
