"""Reads URDF files."""

import logging
from pathlib import Path

import numpy as np

from vecrl.assets import inertia
from vecrl.assets.description import Asset, Inertial, Joint, Pose, Shape, as_vector
from vecrl.assets.hulls import convex_hull, report_shortfalls
from vecrl.assets.meshes import find_mesh, places_to_look, read_triangles
from vecrl.assets.tree import Part, assemble
from vecrl.assets.xml_file import Element, read_xml
from vecrl.errors import VecrlError, abridged, suggest
from vecrl.support.rotations import quat_from_rpy

logger = logging.getLogger(__name__)

MAX_LINKS = 1000
LEAST_SIZE = 5e-10  # m; a smaller shape has no volume to spread a mass over
JOINT_TYPES = ("revolute", "continuous", "prismatic", "fixed", "floating")
GEOMETRIES = ("sphere", "capsule", "box", "cylinder", "mesh")


def read_urdf(path: Path) -> Asset:
    robot = read_xml(path)
    if robot.tag != "robot":
        raise robot.error(f"a URDF starts with <robot>, not <{robot.tag}>. Give a URDF or an MJCF file.")
    if (count := len(robot.all("link"))) > MAX_LINKS:
        raise robot.error(f"it has {count:,} links, and the limit is {MAX_LINKS:,}. Merge or drop some.")
    parts = {name: _part(element, path) for name, element in _by_name(robot, "link").items()}
    if not parts:
        raise robot.error("it has no <link>. Add one.")
    joints = _by_name(robot, "joint").values()
    root = _connect(robot, parts, list(joints))
    no_range = [joint.text("name") for joint in joints if joint.text("type") != "continuous" and _lacks_range(joint)]
    if no_range:
        logger.warning("%s: these joints give no range, so they are unlimited: %s.", path, ", ".join(no_range))
    _report_missing_visuals(robot, path)
    asset = assemble(robot.attributes.get("name", path.stem), root)
    report_shortfalls(path, [asset])
    return asset


def _by_name(robot: Element, tag: str) -> dict[str, Element]:
    elements: dict[str, Element] = {}
    for element in robot.all(tag):
        if elements.setdefault(element.text("name"), element) is not element:
            raise element.error(f"another {tag} has this name. Rename one of them.")
    return elements


def _connect(robot: Element, parts: dict[str, Part], joints: list[Element]) -> Part:
    """Hangs each part under its parent, and returns the root."""

    def part_named(element: Element) -> Part:
        name = element.text("link")
        if name not in parts:
            raise element.error(f"there is no link '{name}'. {suggest(name, parts)}")
        return parts[name]

    joint_above: dict[Part, Element] = {}
    for joint in joints:
        parent, child = part_named(joint.required("parent")), part_named(joint.required("child"))
        if joint_above.setdefault(child, joint) is not joint:
            raise joint.error(f"link '{child.name}' has two parents, which closes a loop. Remove a joint to open it.")
        child.pose, child.joint = pose_of(joint), _joint(joint)
        child.dont_collapse = joint.attributes.get("dont_collapse", "").strip().lower() == "true"
        parent.children.append(child)

    roots = [part for part in parts.values() if part not in joint_above]
    if len(roots) != 1:
        names = ", ".join(part.name for part in roots) or "none"
        raise robot.error(f"exactly one link must have no parent, but these have none: {names}. Join them in one tree.")
    root = roots[0]
    reached = [root]
    for part in reached:
        reached += part.children
    for part, joint in joint_above.items():
        if part not in reached:
            raise joint.error("this joint is in a loop that the root does not reach. Remove a joint to open it.")
        if joint.text("type") == "floating":
            if roots[0].children != [part] or roots[0].inertial.mass or roots[0].shapes:
                raise joint.error(
                    "a floating joint must be the only thing on the root link. Add its child as an actor."
                )
            root = part
    return root


def pose_of(element: Element) -> Pose:
    origin, zeros = element.optional("origin"), [0.0, 0.0, 0.0]
    return Pose.of(origin.numbers("xyz", 3, zeros), quat_from_rpy(*origin.numbers("rpy", 3, zeros)))


def _part(link: Element, path: Path) -> Part:
    shapes = []
    for collision in link.all("collision"):
        form, pose = form_of(collision), pose_of(collision)
        shapes.append(_hull(form, pose, path) if form.tag == "mesh" else primitive(form, pose))
    return Part(link.text("name"), link.where, _inertial(link, shapes), tuple(shapes))


def form_of(element: Element) -> Element:
    """What is in the <geometry> of a <collision> or a <visual>."""
    geometry = element.required("geometry")
    if len(geometry.children) != 1:
        raise geometry.error(f"<geometry> must hold exactly one of: {', '.join(GEOMETRIES)}.")
    return geometry.children[0]


def mesh_scale(mesh: Element) -> list[float]:
    one_number = len(mesh.attributes.get("scale", "").split()) == 1
    scale = mesh.numbers("scale", 1 if one_number else 3, [1.0] * 3)
    if not all(scale):
        raise mesh.error("its mesh has a scale of zero. Use a positive number, or a negative one to mirror it.")
    return scale


def _hull(mesh: Element, pose: Pose, path: Path) -> Shape:
    name = mesh.text("filename")
    if (found := find_mesh(name, path)) is None:
        tried = "".join(f"\n  {place}" for place in places_to_look(name, path))
        raise mesh.error(f"the collision mesh {name} is missing. Put it at one of these paths:{tried}")
    scale = mesh_scale(mesh)
    try:
        return convex_hull(read_triangles(found).reshape(-1, 3) * scale, pose)
    except VecrlError as error:
        raise mesh.error(str(error)) from None


def _report_missing_visuals(robot: Element, path: Path) -> None:
    visuals = [visual for link in robot.all("link") for visual in link.all("visual")]
    meshes = [mesh for visual in visuals for geometry in visual.all("geometry") for mesh in geometry.all("mesh")]
    names = dict.fromkeys(mesh.attributes.get("filename", "") for mesh in meshes)
    if missing := [name for name in names if not find_mesh(name, path)]:
        logger.warning("%s: visual meshes are missing, which changes no motion: %s.", path, abridged(missing))


def primitive(form: Element, pose: Pose) -> Shape:
    if form.tag == "box":
        shape = Shape("box", as_vector(np.divide(form.numbers("size", 3), 2)), pose)
    elif form.tag == "sphere":
        shape = Shape("sphere", (form.number("radius"), form.number("radius"), 0.0), pose)
    elif form.tag in ("capsule", "cylinder"):
        size = (form.number("radius"), form.number("radius"), form.number("length") / 2)
        shape = Shape("capsule" if form.tag == "capsule" else "cylinder", size, pose)
    else:
        raise form.error(f"<{form.tag}> is not a shape. {suggest(form.tag, GEOMETRIES)}")
    if min(shape.size[:2] if shape.kind == "sphere" else shape.size) < LEAST_SIZE:
        raise form.error(f"every size of a <{form.tag}> must be above zero, by more than a nanometre.")
    return shape


def _inertial(link: Element, shapes: list[Shape]) -> Inertial:
    element = link.optional("inertial")
    if not element.children:
        return Inertial()
    mass, pose = element.required("mass").non_negative("value"), pose_of(element)
    tensor = element.optional("inertia")
    xx, yy, zz = (tensor.number(name, None if tensor.attributes else 0.0) for name in ("ixx", "iyy", "izz"))
    xy, xz, yz = (tensor.number(name, 0.0) for name in ("ixy", "ixz", "iyz"))
    if mass > 0 and shapes and not any((xx, yy, zz)):
        logger.warning("%s: it has no inertia tensor; using that of its collision shapes.", link.where)
        estimate = inertia.solid(shapes, mass)
        return Inertial(mass, pose.pos if element.all("origin") else estimate.com, estimate.inertia)
    return inertia.moved(Inertial.of(mass, np.zeros(3), [[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]]), pose)


def _lacks_range(joint: Element) -> bool:
    """A bound that is left out is zero, and exporters write zero for both where they know neither."""
    if joint.text("type") in ("fixed", "floating"):
        return False
    limit = joint.optional("limit")
    return joint.text("type") == "continuous" or limit.number("lower", 0.0) == limit.number("upper", 0.0) == 0


def _joint(element: Element) -> Joint | None:
    kind = element.text("type")
    if kind == "planar":
        raise element.error("planar joints are not supported. Use two prismatic joints and a continuous one.")
    if kind not in JOINT_TYPES:
        raise element.error(f"'{kind}' is not a joint type. {suggest(kind, JOINT_TYPES)}")
    if kind in ("fixed", "floating"):
        return None
    if element.all("mimic"):
        raise element.error("mimic joints are not supported. Remove <mimic> and drive both joints, or fix this one.")
    axis = np.array(element.optional("axis").numbers("xyz", 3, [1.0, 0.0, 0.0]))
    if not np.linalg.norm(axis) > 0:
        raise element.error("its <axis> is zero. Give the direction in which it moves.")
    limit, dynamics = element.optional("limit"), element.optional("dynamics")
    lower = upper = None
    if not _lacks_range(element):
        lower, upper = limit.number("lower", 0.0), limit.number("upper", 0.0)
        if lower > upper:
            raise limit.error(f"lower ({lower:g}) is above upper ({upper:g}). Swap them.")
    return Joint(
        name=element.text("name"),
        kind="slide" if kind == "prismatic" else "hinge",
        axis=as_vector(axis / np.linalg.norm(axis)),
        lower=lower,
        upper=upper,
        effort_limit=_bound(limit, "effort"),
        velocity_limit=_bound(limit, "velocity"),
        damping=dynamics.non_negative("damping", 0.0),
        friction=dynamics.non_negative("friction", 0.0),
    )


def _bound(limit: Element, name: str) -> float | None:
    """URDF requires these two attributes, so files write 0 or -1 for no limit."""
    value = limit.number(name, 0.0)
    return value if value > 0 else None
