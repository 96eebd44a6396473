"""A friction that the user sets acts, whatever rule an MJCF file has for mixing two surfaces."""

import pytest
import torch

import vecrl
from tests.helpers import G, write_mjcf

CONE = '<option cone="elliptic" impratio="10"/>'
PAIR = '<contact><pair geom1="sole" geom2="floor" friction=".9 .9"/></contact>'


def sliding_box(folder, floor, sole="", rest=""):
    box = f'<body name="box" pos="0 0 .05"><freejoint/><geom name="sole" type="box" size=".3 .3 .05" {sole}/></body>'
    path = write_mjcf(folder, f'<geom name="floor" type="plane" size="0 0 1" {floor}/>{box}', CONE + rest)
    sim = vecrl.Sim(vecrl.Scene.from_mjcf(path), 3, "cpu")
    return sim, sim.actor("box")


@pytest.mark.parametrize(
    ("floor", "sole", "rest"),
    [('friction=".9"', 'friction=".7"', ""), ('friction=".9" priority="1"', "", ""), ("", "", PAIR)],
)
def test_it_overrules_the_file_only_where_it_is_set(tmp_path, floor, sole, rest):
    sim, box = sliding_box(tmp_path, floor, sole, rest)
    box.set_parameters(friction=torch.tensor([0.2, 0.5]), envs=[0, 1])
    sim.step(100)
    box.set_root_state(lin_vel=(2, 0, 0))
    sim.step(1000)
    assert (2**2 / (2 * G * box.root_pos[:, 0])).tolist() == pytest.approx([0.2, 0.5, 0.9], rel=0.03)


def test_on_a_frictionless_shape_it_is_an_error(tmp_path):
    _, box = sliding_box(tmp_path, 'condim="1"', 'condim="1"')
    with pytest.raises(vecrl.VecrlError, match="cannot act on box: the MJCF file says condim 1"):
        box.set_parameters(friction=0.3)
