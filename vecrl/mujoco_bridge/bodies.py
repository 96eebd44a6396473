"""One actor as a MuJoCo spec, in which each link is a body of the same name."""

from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import mujoco
import numpy as np

from vecrl.assets.description import Asset, Pose, Shape
from vecrl.assets.loading import is_mjcf
from vecrl.assets.meshes import find_mesh, read_triangles
from vecrl.assets.mjcf.compiling import read_named_spec
from vecrl.assets.xml_file import Element, read_xml

LEAST_MOMENT = 1e-10
WORLD_LINK = "vecrl_world"  # the name of a link that is called "world", since MuJoCo keeps that one for itself


def body_name(link: str) -> str:
    return WORLD_LINK if link == "world" else link


def placed(pose: Pose) -> dict[str, Any]:
    return {"pos": pose.pos, "quat": np.roll(pose.quat, 1)}


def spec_from_file(path: Path) -> Any:
    """MuJoCo's own reading. It raises ValueError if MuJoCo refuses the file."""
    if is_mjcf(path):
        return read_named_spec(path)
    robot = _copy(read_xml(path))
    for mesh in robot.iter("mesh"):
        name = mesh.get("filename", "")
        mesh.set("filename", str(find_mesh(name, path) or name))
    for element in robot.iter():
        key = "name" if element.tag == "link" else "link"
        if element.get(key) == "world":
            element.set(key, WORLD_LINK)
    for tensor in robot.iter("inertia"):
        _lift_zero_moments(tensor)
    options = {"balanceinertia": "true", "inertiafromgeom": "false", "strippath": "false"}
    ElementTree.SubElement(ElementTree.SubElement(robot, "mujoco"), "compiler", options)
    spec = mujoco.MjSpec.from_string(ElementTree.tostring(robot, encoding="unicode"))
    for mesh in spec.meshes:
        if Path(mesh.file).suffix.lower() not in (".stl", ".obj"):  # MuJoCo reads no others
            mesh.uservert, mesh.file = np.unique(read_triangles(Path(mesh.file)).reshape(-1, 3), axis=0).ravel(), ""
    spec.copy().compile()
    return spec


def _lift_zero_moments(tensor: ElementTree.Element) -> None:
    """Dummy links often have a singular inertia, which MuJoCo refuses before it can balance it."""
    matrix = np.array([[float(tensor.get("i" + "".join(sorted(a + b)), 0)) for b in "xyz"] for a in "xyz"])
    if matrix.any() and (shortfall := LEAST_MOMENT - np.linalg.eigvalsh(matrix)[0]) > 0:
        for index, axis in enumerate("xyz"):
            tensor.set(f"i{axis}{axis}", str(matrix[index, index] + shortfall))


def _copy(element: Element) -> ElementTree.Element:
    """Without what changes no motion, and may name files that are missing."""
    attributes = {name: value for name, value in element.attributes.items() if ":" not in name}
    copy = ElementTree.Element(element.tag, attributes)
    unused = ("visual", "mujoco", "gazebo", "transmission", "material")
    copy.extend(_copy(child) for child in element.children if child.tag not in unused and ":" not in child.tag)
    return copy


def _set_turning(geom: Any, shape: Shape) -> None:
    surface = shape.surface
    geom.condim, geom.friction[1:] = 3 + surface.turning_axes, (surface.torsional_friction, surface.rolling_friction)


def spec_from_asset(asset: Asset) -> Any:
    """vecrl's reading, for an asset that has no file."""
    spec = mujoco.MjSpec()
    spec.compiler.degree, spec.compiler.inertiafromgeom = False, mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE
    carriers: list[Any] = []
    for body in asset.bodies:
        link = asset.links[body.link]
        parent, above = (spec.worldbody, Pose()) if body.parent < 0 else carriers[body.parent]
        made = parent.add_body(name=body_name(link.name), **placed(above @ body.pose @ link.pose))
        back = Pose.of(np.negative(link.pose.pos), Pose().quat)  # a link's axes are its body's
        carriers.append((made, back))
        (xx, xy, xz), (_, yy, yz), (_, _, zz) = body.inertial.inertia
        if body.inertial.mass:
            made.mass, made.ipos, made.explicitinertial = body.inertial.mass, body.inertial.com, True
            made.fullinertia = xx, yy, zz, xy, xz, yz
        if joint := body.joint:
            kind = getattr(mujoco.mjtJoint, f"mjJNT_{joint.kind.upper()}")
            added = made.add_joint(name=joint.name, type=kind, axis=joint.axis, pos=back.pos)
            added.stiffness[0], added.springref = joint.stiffness, joint.spring_position
            if joint.lower is not None or joint.upper is not None:
                added.range = np.clip(joint.range, 0 if joint.kind == "ball" else -1e6, 1e6)
    for index, link in enumerate(asset.links):
        made, back = carriers[link.body]
        if asset.bodies[link.body].link != index:
            made = made.add_body(name=link.name, **placed(back @ link.pose))
        for shape in link.shapes:
            if shape.ellipsoid:
                pose, radii = shape.ellipsoid
                _set_turning(made.add_geom(type=mujoco.mjtGeom.mjGEOM_ELLIPSOID, size=radii, **placed(pose)), shape)
                continue
            size = shape.size if shape.kind in ("box", "hull") else (shape.size[0], shape.size[2], 0)
            kind = getattr(mujoco.mjtGeom, "mjGEOM_MESH" if shape.kind == "hull" else f"mjGEOM_{shape.kind.upper()}")
            geom = made.add_geom(type=kind, size=size, **placed(shape.pose))
            _set_turning(geom, shape)
            if shape.kind == "hull":
                geom.meshname = spec.add_mesh(name=f"hull{len(spec.meshes)}", uservert=np.ravel(shape.vertices)).name
    return spec
