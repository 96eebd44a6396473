"""The tags and attributes of URDF that the reader follows, and a report of all others in a file."""

import logging
from collections.abc import Iterator
from pathlib import Path

from vecrl.assets.xml_file import Element, nearest_name
from vecrl.errors import abridged

logger = logging.getLogger(__name__)

MOST_LINES = 20
# For each tag: its attributes, and the tags inside it.
READ = {
    "robot": ("name version", "link joint"),
    "link": ("name type", "inertial collision visual"),
    "inertial": ("", "origin mass density inertia"),
    "mass": ("value", ""),
    "density": ("value", ""),
    "inertia": ("ixx ixy ixz iyy iyz izz", ""),
    "origin": ("xyz rpy quat_xyzw", ""),
    "collision": ("name", "origin geometry"),
    "visual": ("name", "origin geometry"),
    "geometry": ("name", "box sphere cylinder capsule mesh"),
    "box": ("size", ""),
    "sphere": ("radius", ""),
    "cylinder": ("radius length", ""),
    "capsule": ("radius length", ""),
    "mesh": ("filename scale", ""),
    "joint": ("name type dont_collapse", "origin parent child axis limit dynamics mimic"),
    "parent": ("link", ""),
    "child": ("link", ""),
    "axis": ("xyz", ""),
    "limit": ("lower upper effort velocity", ""),
    "dynamics": ("damping friction", ""),
    "mimic": ("joint multiplier offset", ""),
}
REPEATED = ("link", "joint", "collision", "visual")
MOTIONLESS = ("material", "sensor", "visual")  # wherever they are
# Other programs read these, so they are not misspelt.
FOREIGN = """gazebo transmission ros2_control mujoco contact safety_controller calibration loop_joint constraint sdf
    acceleration deceleration jerk spring_stiffness spring_reference stiffness armature concave"""
LISTED_BY_CONTENTS = ("gazebo", "contact")


def report_unread(robot: Element, path: Path) -> list[str]:
    """Logs a line for each name that looks misspelt, and returns those. One more lists all else that may act."""
    unread: dict[tuple[str, str | None], list[Element]] = {}
    for element, what, meant in _unread(robot):
        unread.setdefault((what, meant), []).append(element)
    misspelt = [(what, meant, elements) for (what, meant), elements in unread.items() if meant]
    lines = []
    for what, meant, (first, *more) in misspelt[:MOST_LINES]:
        elsewhere = f", here and in {len(more)} more places" * bool(more)
        lines.append(f"{first.where}: leaving out {what}{elsewhere}. Did you mean '{meant}'?")
        logger.warning("%s", lines[-1])
    rest = [(what, elements) for (what, meant), elements in unread.items() if not meant]
    rest += [(what, elements) for what, _, elements in misspelt[MOST_LINES:]]
    if rest:
        listed = [f"{what} (line {abridged((str(each.line) for each in elements), 1)})" for what, elements in rest]
        logger.warning("%s: leaving out what vecrl does not simulate: %s.", path, abridged(listed, 200))
    return lines


def _unread(element: Element) -> Iterator[tuple[Element, str, str | None]]:
    """Where each is, how to call it, and the valid name that it is near."""
    attributes, tags = (names.split() for names in READ[element.tag])
    for name in element.attributes:
        if name not in attributes and not name.endswith(("chemaLocation", "}lang")):
            yield element, f"{_written(name)}= of <{element.tag}>", _meant(name, attributes)
    if element.content and not tags:
        yield element, f"the text inside <{element.tag}>", None
    if element.tag == "joint":
        yield from ((each, what, None) for each, what in _unread_for_its_type(element))
    seen = set()
    for child in element.children:
        if child.tag in tags and child.tag in seen and child.tag not in REPEATED:
            yield child, f"a second <{child.tag}> in <{element.tag}>", None
        elif child.tag == "visual":
            yield from (finding for finding in _unread(child) if finding[2])
        elif child.tag in tags:
            yield from _unread(child)
        elif child.tag in LISTED_BY_CONTENTS:
            yield from ((each, f"<{child.tag}><{each.tag}>", None) for each in child.children if _may_act(each))
        elif _may_act(child):
            yield child, f"<{child.tag}> in <{element.tag}>", _meant(child.tag, [*tags, *_foreign_in(element)])
        seen.add(child.tag)


def _unread_for_its_type(joint: Element) -> Iterator[tuple[Element, str]]:
    kind, limit = joint.attributes.get("type", "").strip(), joint.optional("limit")
    if kind == "continuous" and any(limit.attributes.get(name, "").strip("0. -") for name in ("lower", "upper")):
        yield limit, "lower= and upper= of a continuous joint"
    if kind in ("fixed", "floating"):
        yield from ((mimic, f"<mimic> of a {kind} joint") for mimic in joint.all("mimic"))
    if kind == "floating":
        for child in joint.children:
            if child.tag in ("origin", "limit", "dynamics") and "".join(child.attributes.values()).strip("0. -"):
                yield child, f"<{child.tag}> of a floating joint"


def _may_act(element: Element) -> bool:
    return element.tag not in MOTIONLESS


def _foreign_in(element: Element) -> list[str]:
    return {"robot": ["gazebo", "transmission", "material"], "joint": ["safety_controller"]}.get(element.tag, [])


def _meant(name: str, valid: list[str]) -> str | None:
    if name in FOREIGN.split() or name in READ or ":" in _written(name):
        return None
    rearranged = (each for each in valid if sorted(each) == sorted(name.lower()) or each.startswith(f"{name}_"))
    return next(rearranged, None) or nearest_name(name, valid)


def _written(attribute: str) -> str:
    """lxml puts a namespace's whole address before the name."""
    return f"...:{attribute.rpartition('}')[2]}" if "}" in attribute else attribute
