"""Mends a spec that MuJoCo has parsed but will not compile, in ways that leave its motion as Isaac Gym has it."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from vecrl.assets.mesh_paths import first_file, places_to_look
from vecrl.assets.meshes import checked_bytes, read_triangles
from vecrl.errors import abridged
from vecrl.support.files import is_file


def define_missing_materials(spec: Any) -> Iterator[str]:
    users = [*spec.geoms, *spec.sites, *spec.meshes, *spec.tendons]
    missing = sorted({user.material for user in users} - {"", *(material.name for material in spec.materials)})
    for name in missing:
        spec.add_material(name=name, rgba=(0.5, 0.5, 0.5, 1))
    if missing:
        yield f"drawing in grey what has an undefined material, which changes no motion: {abridged(missing)}"
    textures = {"", *(texture.name for texture in spec.textures)}
    for material in spec.materials:
        if undefined := set(material.textures) - textures:
            material.textures = [""] * len(material.textures)
            yield f"leaving out an undefined texture, which changes no motion: {abridged(sorted(undefined))}"


def drop_parts_of_an_absent_robot(spec: Any) -> Iterator[str]:
    """An object's file may include a robot's shared settings. In a file with a robot, a wrong name stays an error."""
    if any(joint.type != mujoco.mjtJoint.mjJNT_FREE for joint in spec.joints):
        return
    names = {item.name for item in [*spec.bodies, *spec.geoms, *spec.joints, *spec.sites]} - {""}
    absent = {
        "sensors": [each for each in spec.sensors if each.objname and each.objname not in names],
        "actuators": [each for each in spec.actuators if each.target not in names],
        "pairs": [each for each in spec.pairs if not {each.geomname1, each.geomname2} & names],
        "excludes": [each for each in spec.excludes if not {each.bodyname1, each.bodyname2} & names],
        "fixed tendons": [
            each for each in spec.tendons if {w.type for w in each.path} == {mujoco.mjtWrap.mjWRAP_JOINT}
        ],
    }
    counts = [f"{kind} ({len(items)})" for kind, items in absent.items() if items]
    for item in (item for items in absent.values() for item in items):
        spec.delete(item)
    if counts:
        yield f"leaving out what belongs to a robot that is not in it: {', '.join(counts)}"


def supply_meshes(spec: Any, path: Path, asset_root: Path | None) -> Iterator[str]:
    """Reads the solid meshes that MuJoCo cannot find or read, such as an ASCII STL. A damaged one is an error."""
    strays = []
    for mesh in solid_meshes(spec):
        expected = expected_file(spec, mesh)
        elsewhere = (places_to_look(name, path, asset_root) for name in (_with_folder(mesh), mesh.file))
        if expected.suffix.lower() != ".msh" and (
            found := first_file([expected, *(p for ps in elsewhere for p in ps)])
        ):
            _fill(mesh, found)
            strays += [f"{expected.name} at {found}"] * (found != expected)
    if strays:
        yield f"some meshes are not where it says; taking {abridged(strays, 1)}"


def supply_obj_meshes(spec: Any) -> None:
    """MuJoCo takes a number that it cannot read in an OBJ as zero, and reads only the faces of its first object."""
    for mesh in solid_meshes(spec):
        file = expected_file(spec, mesh)
        if file.suffix.lower() == ".obj" and is_file(file) and re.search(rb"\nf .*\n[^f]", checked_bytes(file)):
            _fill(mesh, file)


def _fill(mesh: Any, file: Path) -> None:
    vertices, corners = np.unique(read_triangles(file).reshape(-1, 3), axis=0, return_inverse=True)
    mesh.name = _name_of(mesh)
    mesh.file, mesh.content_type, mesh.uservert, mesh.userface = "", "", vertices.ravel(), corners.ravel()


def expected_file(spec: Any, mesh: Any) -> Path:
    return Path(spec.modelfiledir, _with_folder(mesh))


def _with_folder(mesh: Any) -> str:
    return str(Path(mesh.compiler.meshdir, mesh.file.replace("\\", "/")))


def _name_of(mesh: Any) -> str:
    return str(mesh.name or Path(mesh.file).stem)


def solid_meshes(spec: Any) -> list[Any]:
    """Those from files that collide, or give a body its mass."""
    paired = {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}
    compiler, source = spec.compiler, mujoco.mjtInertiaFromGeom
    lowest_group, highest_group = compiler.inertiagrouprange

    def is_solid(geom: Any) -> bool:
        has_mass = geom.mass > 0 or (geom.mass != 0 and geom.density > 0)  # a mass that is not given is NaN
        body_uses_it = compiler.inertiafromgeom == source.mjINERTIAFROMGEOM_TRUE or (
            compiler.inertiafromgeom == source.mjINERTIAFROMGEOM_AUTO and not geom.parent.explicitinertial
        )
        weighs = has_mass and body_uses_it and lowest_group <= geom.group <= highest_group and _moves(geom.parent)
        return bool(weighs or geom.contype or geom.conaffinity or geom.name in paired)

    names = {geom.meshname for geom in spec.geoms if geom.meshname and is_solid(geom)}
    return [mesh for mesh in spec.meshes if mesh.file and _name_of(mesh) in names]


def drop_visual_files(spec: Any) -> None:
    """Removes textures, skins, and the meshes that neither collide nor give a body its mass."""
    solid = set(map(_name_of, solid_meshes(spec)))
    for mesh in list(spec.meshes):
        if mesh.file and (name := _name_of(mesh)) not in solid:
            for geom in (geom for geom in spec.geoms if geom.meshname == name):  # sensors may name it, so a speck stays
                geom.type, geom.meshname, geom.size, geom.mass = mujoco.mjtGeom.mjGEOM_SPHERE, "", [1e-3] * 3, 0
            spec.delete(mesh)
    for texture in spec.textures:
        texture.file, texture.cubefiles = "", [""] * 6
        texture.builtin, texture.width, texture.height = mujoco.mjtBuiltin.mjBUILTIN_FLAT, 1, 6
    for skin in list(spec.skins):
        spec.delete(skin)


def _moves(body: Any) -> bool:
    return body.name != "world" and (bool(body.joints) or _moves(body.parent))
