"""A mesh file is read whole, or refused with the cause."""

import re

import numpy as np
import pytest
import trimesh

import vecrl
from tests.assets.test_meshes import BRICK, bounds_of, robot_with
from tests.helpers import write_mjcf

FAR = BRICK.copy().apply_translation((1, 0, 0))
BOTH = trimesh.util.concatenate(BRICK, FAR)
STL, BINARY = BRICK.export(file_type="stl_ascii") + FAR.export(file_type="stl_ascii"), BOTH.export(file_type="stl")
PLY = BOTH.export(file_type="ply", encoding="ascii").decode()
DAE = trimesh.exchange.dae.export_collada([BRICK, FAR]).decode()


def obj_of(*meshes, corner="{}"):
    """Each face counts back from its object's last vertex."""
    lines = []
    for index, mesh in enumerate(meshes):
        lines += [f"o part{index}", "vn 0 0 1", *("v {} {} {}".format(*vertex) for vertex in mesh.vertices)]
        lines += ["f " + " ".join(map(corner.format, face - len(mesh.vertices))) for face in mesh.faces]
    return "\n".join([*lines, ""])


OBJ = obj_of(BRICK, FAR)


def write(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def mjcf_with(folder, name, inertia="exact"):
    body = '<body><freejoint/><geom type="mesh" mesh="m"/></body>'
    return write_mjcf(folder, body, f'<asset><mesh name="m" file="{name}" inertia="{inertia}"/></asset>')


WHOLE = {
    "relative.obj": OBJ,
    "normals.obj": obj_of(BRICK, FAR, corner="{}//-1"),
    "wrapped.obj": OBJ.replace("\nf ", " # note\nf \\\n").replace("\n", "\r\n"),
    "two.stl": STL,
    "shouted.stl": STL.upper(),
    "two.ply": PLY,
    "two.dae": DAE,
}


@pytest.mark.parametrize("name", WHOLE)
def test_every_part_of_a_file_is_read(tmp_path, name):
    write(tmp_path / name, WHOLE[name])
    assert bounds_of(robot_with(tmp_path, name)) == pytest.approx(BOTH.bounds, abs=1e-6)
    assert vecrl.load_asset(mjcf_with(tmp_path, name)).bodies[0].inertial.mass == pytest.approx(1000 * BOTH.volume)


DAMAGED = {
    "cut.stl": (STL[: STL.rindex("facet normal")], "cut off"),
    "cut_first.stl": (STL.replace("endsolid", "", 1), "out of place"),
    "cut_binary.stl": (BINARY[:-70], "cut off"),
    "miscounted.stl": (BINARY[:80] + (12).to_bytes(4, "little") + BINARY[84:], "more than the 12 triangles"),
    "comma.stl": (STL.replace("1.1", "1,1"), "'1,1' is not a number"),
    "cut.obj": (OBJ[: OBJ.index("f ", OBJ.index("part1"))], "cut off"),
    "comma.obj": (OBJ.replace("v 1.1", "v 1,1"), "'1,1' is not a number"),
    "minus.obj": (OBJ.replace("v 1.1", "v \u22121.1"), "is not a number"),
    "short.obj": (OBJ.replace("v 1.1 0.3 0.2", "v 1.1 0.3"), "2 numbers in place of 3"),
    "index.obj": (OBJ + "f 1 2 99\n", "vertex 99"),
    "cut.ply": (PLY[: PLY.rindex("\n3 ")], "rows"),
    "word.ply": (re.sub(r"\n1\.1\d*", "\n1.1x", PLY), "'1.1x' is not a number"),
    "nan.dae": (DAE.replace(" 1.1 ", " NaN ", 1), "'NaN' is not a number"),
    "unit.dae": (DAE.replace("<up_axis>", '<unit meter="0,001"/><up_axis>'), "'0,001' is not a number"),
    "lost.dae": (DAE.replace('<instance_geometry url="#', '<instance_geometry url="#x', 1), "lacks the part"),
    "pointer.stl": ("version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS pointer.*lfs pull"),
    "pointer.obj": ("version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS pointer"),
}


@pytest.mark.parametrize("robot", [robot_with, mjcf_with])
@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_file_is_refused_with_the_cause(tmp_path, robot, name):
    content, cause = DAMAGED[name]
    write(tmp_path / name, content)
    with pytest.raises(vecrl.VecrlError, match=f"{name}.*{cause}"):
        vecrl.load_asset(robot(tmp_path, name))


@pytest.mark.parametrize(
    ("reference", "is_stray"),
    [
        ("kit/My Meshes/b.stl", True),  # from two folders up
        ("../My Meshes/b.STL", False),
        ("package://kit/my meshes/B.stl", False),
        ("file:{root}/kit/My%20Meshes/b.stl", False),
        ("file://localhost{root}/kit/My Meshes/b.stl", False),
        ("file://$(find kit)/My Meshes/b.stl", False),
    ],
)
def test_a_mesh_is_found_however_it_is_named(tmp_path, caplog, reference, is_stray):
    urdf = robot_with(tmp_path / "kit/urdf", reference.format(root="/" + tmp_path.as_posix().lstrip("/")))
    (tmp_path / "kit/My Meshes").mkdir()
    BRICK.export(tmp_path / "kit/My Meshes/b.stl")
    assert bounds_of(urdf) == pytest.approx(BRICK.bounds, abs=1e-6)
    assert not is_stray or "not where it says" in caplog.text


def test_an_mjcf_mesh_is_found_in_another_case_or_under_the_asset_root(tmp_path):
    (tmp_path / "library").mkdir()
    BRICK.export(tmp_path / "library/b.stl")
    for name, root in (("library/b.STL", None), ("b.stl", tmp_path / "library")):
        asset = vecrl.load_asset(mjcf_with(tmp_path, name), asset_root=root)
        assert np.array(asset.bodies[0].inertial.com) == pytest.approx(BRICK.center_mass)
