"""MJCF that Isaac Gym or an earlier MuJoCo reads, and MJCF that would crash MuJoCo or mislead it."""

import math

import pytest
import trimesh

import vecrl
from tests.helpers import write_mjcf

BALL = '<body name="ball" pos="0 0 1"><freejoint/><geom size=".1"/></body>'
ARM = '<body name="arm"><joint name="j"/><geom size=".1"/></body>'
VOLUME = 4 / 3 * math.pi * 0.1**3


def mass_of(path, **options):
    return sum(body.inertial.mass for body in vecrl.load_asset(path, **options).bodies)


@pytest.mark.parametrize(
    ("bodies", "rest", "said"),
    [
        (BALL, '<option apirate="200"/>', "apirate= of <option>"),
        (BALL, '<option mpr_iterations="9"><flag sensornoise="enable"/></option>', "sensornoise= of <flag>"),
        (BALL.replace("<freejoint/>", '<freejoint/><color rgba="1 0 0 1"/>'), "", "<color> in <body>"),
        (BALL.replace("size", 'material="grid" size'), "", "undefined material, which changes no motion: grid"),
        (BALL, '<asset><material name="m" texture="gone"/></asset>', "undefined texture"),
        (BALL, '<include file="parts/old.xml"/>', "convexhull= of <compiler>"),
        (BALL, '<include file="parts/hand.xml"/>', "sensors (1), actuators (1), pairs (1), fixed tendons (1)"),
    ],
)
def test_what_isaac_gym_passes_over_gets_a_line(tmp_path, caplog, bodies, rest, said):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/old.xml").write_text('<mujoco><compiler convexhull="true"/></mujoco>')
    (tmp_path / "parts/hand.xml").write_text(
        """<mujoco><contact><pair geom1="thumb" geom2="palm"/></contact><sensor><jointpos joint="j"/></sensor>
        <tendon><fixed range="0 1"><joint joint="j" coef="1"/></fixed></tendon>
        <actuator><position joint="j"/></actuator></mujoco>"""
    )
    assert mass_of(write_mjcf(tmp_path, bodies, rest)) == pytest.approx(1000 * VOLUME)
    assert said in caplog.text


@pytest.mark.parametrize(
    ("bodies", "rest", "message"),
    [
        (ARM.replace("<joint", '<joint dampng="1"'), "", "line 1.*dampng= of <joint>. Did you mean 'damping'"),
        (ARM.replace("<joint", "<Joint"), "", "Did you mean 'joint'"),
        (BALL.replace("pos", "pso"), "", "Did you mean 'pos'"),
        (f"<frame>{ARM.replace('size', 'sise')}</frame>", "", "Did you mean 'size'"),
        (ARM, '<actuators><motor joint="j"/></actuators>', "Did you mean 'actuator'"),
        (ARM, '<actuator><motor joint="k"/></actuator>', "'k'"),
        (f"<link>{ARM}</link>", "", "does not read <link>"),
        (ARM, '<compiler coordinate="global"/>', "global"),
        (ARM.replace("size", 'mass="nan" size'), "", 'mass="nan"> is empty or not finite'),
        (ARM.replace("size", 'friction="" size'), "", 'friction=""> is empty or not finite'),
        (ARM.replace("size", 'pos="0 0 inf" size'), "", "not finite"),
        (ARM.replace("size", 'mass="1,5" size'), "", "'mass'.*line 1"),
        (ARM, '<asset><model name="m" file="scene.xml"/></asset>', "cannot attach itself"),
        (ARM, '<asset><model name="m" file="other.xml"/></asset>', "cannot attach itself"),
        (f'<replicate count="100000">{BALL}</replicate>', "", "over 10,000 elements"),
        (f'<replicate count="300"><replicate count="300">{BALL}</replicate></replicate>', "", "over 10,000"),
        (ARM, '<asset><hfield name="h" nrow="90000" ncol="90000" size="1 1 1 1"/></asset>', "nrow times ncol"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(tmp_path, bodies, rest, message):
    (tmp_path / "other.xml").write_text('<mujoco><asset><model name="m" file="scene.xml"/></asset></mujoco>')
    with pytest.raises(vecrl.VecrlError, match=rf"\.xml.*{message}"):
        vecrl.load_asset(write_mjcf(tmp_path, bodies, rest))


def test_files_that_attach_each_other_many_times_over_are_refused(tmp_path):
    attach = "".join(f'<body><attach model="m" body="ball" prefix="p{copy}"/></body>' for copy in range(9))
    write_mjcf(tmp_path, BALL).rename(tmp_path / "0.xml")
    for level in range(1, 9):
        model = f'<asset><model name="m" file="{level - 1}.xml"/></asset>'
        write_mjcf(tmp_path, f'<body name="ball">{attach}</body>', model).rename(tmp_path / f"{level}.xml")
    with pytest.raises(vecrl.VecrlError, match="over 10,000 elements"):
        vecrl.load_asset(tmp_path / "8.xml")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be"])
def test_utf_16_reads_the_same_with_its_includes_and_meshes(tmp_path, encoding):
    (tmp_path / "parts").mkdir()
    trimesh.creation.box((0.1, 0.2, 0.3)).export(tmp_path / "parts/b.stl")
    (tmp_path / "parts/all.xml").write_text('<mujoco><asset><mesh file="b.stl"/></asset></mujoco>')
    (tmp_path / "parts/arm.xml").write_text(f"<mujoco><worldbody>{ARM}</worldbody></mujoco>")
    body = '<body name="é"><freejoint/><geom type="mesh" mesh="b"/><attach model="m" body="arm" prefix="x"/></body>'
    path = write_mjcf(
        tmp_path, body, '<include file="parts/all.xml"/><asset><model name="m" file="parts/arm.xml"/></asset>'
    )
    expected = vecrl.load_asset(path)
    text = '<?xml version="1.0" encoding="UTF-16"?>\r\n' + path.read_text(encoding="utf-8")
    path.write_bytes(("\ufeff" * (encoding == "utf-16-be") + text).encode(encoding))
    assert vecrl.load_asset(path) == expected


@pytest.mark.parametrize(
    ("geom", "rest", "expected"),
    [("", "", 300), ('density="50"', "", 50), ("", '<default><geom density="70"/></default>', 70)],
)
def test_a_density_weighs_the_geoms_that_state_none(tmp_path, geom, rest, expected):
    path = write_mjcf(tmp_path, BALL.replace("size", f"{geom} size"), rest)
    assert mass_of(path, density=300) == pytest.approx(expected * VOLUME)
