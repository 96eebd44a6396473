"""Reads URDF files."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from vecrl.assets import inertia
from vecrl.assets.description import Asset, Inertial, Joint, Pose, Shape, as_vector
from vecrl.assets.hulls import report_shortfalls
from vecrl.assets.mesh_paths import first_file, places_to_look
from vecrl.assets.meshes import find_mesh, read_triangles
from vecrl.assets.options import ReadOptions
from vecrl.assets.solids import Solids
from vecrl.assets.tree import Part, assemble, weigh_by_density
from vecrl.assets.urdf_mimics import mimics_of
from vecrl.assets.urdf_vocabulary import report_unread
from vecrl.assets.xml_file import Element, read_xml
from vecrl.errors import VecrlError, abridged, suggest
from vecrl.support.rotations import quat_from_rpy

logger = logging.getLogger(__name__)

MAX_LINKS = 1000
LEAST_SIZE = 5e-10  # m; a smaller shape has no volume to spread a mass over
JOINT_TYPES = ("revolute", "continuous", "prismatic", "spherical", "fixed", "floating")
RANGED = ("revolute", "prismatic")
GEOMETRIES = ("sphere", "capsule", "box", "cylinder", "mesh")


def read_urdf(path: Path, options: ReadOptions) -> Asset:
    robot = read_xml(path)
    if robot.tag != "robot":
        raise robot.error(f"a URDF starts with <robot>, not <{robot.tag}>. Give a URDF or an MJCF file.")
    if (count := len(robot.all("link"))) > MAX_LINKS:
        raise robot.error(f"it has {count:,} links, and the limit is {MAX_LINKS:,}. Merge or drop some.")
    misspellings = report_unread(robot, path)
    try:
        return _asset(robot, path, options)
    except VecrlError as error:
        raise VecrlError("\n".join([str(error), *misspellings])) from None


def _asset(robot: Element, path: Path, options: ReadOptions) -> Asset:
    meshes = _Meshes(path, options)
    parts = {name: _part(element, meshes) for name, element in _by_name(robot, "link").items()}
    if not parts:
        raise robot.error("it has no <link>. Add one.")
    joints = _by_name(robot, "joint").values()
    root = _connect(robot, parts, list(joints))
    no_range = [joint.text("name") for joint in joints if joint.text("type") in RANGED and _lacks_range(joint)]
    if no_range:
        logger.warning("%s: these joints give no range, so they are unlimited: %s.", path, ", ".join(no_range))
    _report_missing_visuals(robot, path, options)
    was_weighed = weigh_by_density(root, options.density, path)
    asset = assemble(robot.attributes.get("name", path.stem), root)
    if anchored := root.name == "world" and not options.is_free:
        logger.warning("%s: the root link is named 'world', so its base is fixed. fixed_base=False frees it.", path)
    meshes.report()
    report_shortfalls(path, [asset])
    as_written = not (was_weighed or meshes.has_strays or options.label or _needs_more_than_mujoco(robot))
    return replace(asset, anchored=anchored, as_written=as_written, couplings=mimics_of(joints, asset))


def _needs_more_than_mujoco(element: Element) -> bool:
    if "quat_xyzw" in element.attributes or element.tag == "density" or len(element.all("inertial")) > 1:
        return True
    return any(map(_needs_more_than_mujoco, element.children))


class _Meshes:
    """Turns a file's collision meshes into shapes, and gathers what is to be said about them."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._path, self._root = path, options.asset_root
        self._solids = Solids(options.collision)
        self._strays: list[str] = []

    @property
    def has_strays(self) -> bool:
        return bool(self._strays)

    def shapes(self, mesh: Element, pose: Pose, link: str) -> list[Shape]:
        name = mesh.text("filename")
        places = places_to_look(name, self._path, self._root)
        if (found := first_file(places)) is None:
            tried = "".join(f"\n  {place}" for place in places)
            raise mesh.error(
                f"the collision mesh {name} is missing. Give asset_root, or put it at one of these paths:{tried}"
            )
        if found not in (places if ":" in name else places[:2]):
            self._strays.append(f"{name} at {found}")
        scale = mesh_scale(mesh)
        try:
            return self._solids.shapes(read_triangles(found) * scale, pose, link)
        except VecrlError as error:
            raise mesh.error(str(error)) from None

    def report(self) -> None:
        if self._strays:
            message = "%s: some meshes are not where it says; taking %s."
            logger.warning(message, self._path, abridged(self._strays, 1))
        self._solids.report(self._path)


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
    if "quat_xyzw" not in origin.attributes:
        return Pose.of(origin.numbers("xyz", 3, zeros), quat_from_rpy(*origin.numbers("rpy", 3, zeros)))
    if "rpy" in origin.attributes:
        raise origin.error("<origin> has both rpy and quat_xyzw. Remove one of them.")
    quat = np.array(origin.numbers("quat_xyzw", 4))
    if not np.linalg.norm(quat) > 1e-9:
        raise origin.error('its quat_xyzw is zero. For no rotation, write "0 0 0 1".')
    return Pose.of(origin.numbers("xyz", 3, zeros), quat / np.linalg.norm(quat))


def _part(link: Element, meshes: _Meshes) -> Part:
    shapes: list[Shape] = []
    for collision in link.all("collision"):
        form, pose = form_of(collision), pose_of(collision)
        shapes += meshes.shapes(form, pose, link.text("name")) if form.tag == "mesh" else [primitive(form, pose)]
    stated = _inertial(link, shapes)
    return Part(link.text("name"), link.where, stated or Inertial(), tuple(shapes), states_mass=stated is not None)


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


def _report_missing_visuals(robot: Element, path: Path, options: ReadOptions) -> None:
    visuals = [visual for link in robot.all("link") for visual in link.all("visual")]
    meshes = [mesh for visual in visuals for geometry in visual.all("geometry") for mesh in geometry.all("mesh")]
    names = dict.fromkeys(mesh.attributes.get("filename", "") for mesh in meshes)
    if missing := [name for name in names if not find_mesh(name, path, options.asset_root)]:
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


def _inertial(link: Element, shapes: list[Shape]) -> Inertial | None:
    """None if the link says nothing of its mass."""
    element = link.optional("inertial")
    if element.all("mass"):
        mass = element.optional("mass").non_negative("value")
        if element.all("density"):
            logger.warning("%s: it has a <mass>, so its <density> is left out.", link.where)
    elif element.all("density"):
        density = element.optional("density").non_negative("value")
        mass = density * inertia.volume(shapes)
        message = "%s: its collision shapes weigh %.4g kg at its <density> of %g kg/m^3."
        logger.warning(message, link.where, mass, density)
    elif element.all("inertia"):
        raise element.error("<inertial> has an <inertia>, but no <mass>. Add one.")
    else:
        if element.all("origin"):
            logger.warning("%s: its <inertial> has no <mass>, so the <origin> there is left out.", link.where)
        return None
    tensor, pose = element.optional("inertia"), pose_of(element)
    xx, yy, zz = (tensor.number(name, None if tensor.attributes else 0.0) for name in ("ixx", "iyy", "izz"))
    xy, xz, yz = (tensor.number(name, 0.0) for name in ("ixy", "ixz", "iyz"))
    if mass > 0 and shapes and not any((xx, yy, zz)):
        if element.all("mass"):
            logger.warning("%s: it has no inertia tensor; using that of its collision shapes.", link.where)
        estimate = inertia.solid(shapes, mass)
        return Inertial(mass, pose.pos if element.all("origin") else estimate.com, estimate.inertia)
    return inertia.moved(Inertial.of(mass, np.zeros(3), [[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]]), pose)


def _lacks_range(joint: Element) -> bool:
    """A bound that is left out is zero, and exporters write zero for both where they know neither."""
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
    axis = np.array(element.optional("axis").numbers("xyz", 3, [1.0, 0.0, 0.0]))
    if not np.linalg.norm(axis) > 0:
        raise element.error("its <axis> is zero. Give the direction in which it moves.")
    limit, dynamics = element.optional("limit"), element.optional("dynamics")
    lower = upper = None
    if not _lacks_range(element):
        lower, upper = limit.number("lower", 0.0), limit.number("upper", 0.0)
        if lower > upper:
            raise limit.error(f"lower ({lower:g}) is above upper ({upper:g}). Swap them.")
        if kind == "spherical":  # its range bounds the angle of its turn, about any axis
            if lower != -upper:
                raise limit.error("a spherical joint's range must be even. Give a lower that is minus its upper.")
            lower, upper = None, upper if upper < np.pi else None
    return Joint(
        name=element.text("name"),
        kind="slide" if kind == "prismatic" else "ball" if kind == "spherical" else "hinge",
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
