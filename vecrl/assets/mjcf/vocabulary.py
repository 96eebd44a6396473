"""Removes the tags and attributes that MuJoCo does not know. Isaac Gym passes over them, and its files have some."""

import functools
import re
from dataclasses import dataclass, field
from typing import Any

import mujoco
from lxml import etree

from vecrl.assets.mjcf.source import Source
from vecrl.assets.xml_file import nearest_name
from vecrl.errors import VecrlError

# Earlier releases of MuJoCo read these, so they are not misspelt.
RETIRED = "apirate collision convexhull exactmeshinertia mpr_iterations mpr_tolerance passive sensornoise"
MISSPELT = 0.75  # the likeness to a valid name from which an unknown one is an error
_LIKE_A_BODY = ("body", "frame", "replicate")
_NOT_IN_THE_SCHEMA = {"frame": ["class"], "replicate": ["count", "offset", "sep", "prefix"]}


@dataclass
class _Tag:
    attributes: list[str] = field(default_factory=list)
    tags: dict[str, "_Tag"] = field(default_factory=dict)


def remove_unknown(source: Source) -> list[str]:
    """Returns what it removed. A name that is close to a valid one is an error."""
    removed = []

    def judge(node: Any, name: str, what: str, valid: list[str]) -> None:
        is_retired = name in RETIRED.split()
        rearranged = next((each for each in valid if sorted(each) == sorted(name.lower())), None)
        if not is_retired and (meant := rearranged or nearest_name(name, valid, MISSPELT)):
            raise VecrlError(f"{source.where(node)}: MuJoCo cannot compile {what}. Did you mean '{meant}'?")
        near = None if is_retired else nearest_name(name, valid)
        removed.append(what + (f" (did you mean '{near}'?)" if near else ""))

    pending = [(source.root, _schema())]
    while pending:
        node, known = pending.pop()
        attributes = known.attributes + _NOT_IN_THE_SCHEMA.get(node.tag, [])
        for name in list(node.attrib):
            if name not in attributes:
                judge(node, name, f"{name}= of <{node.tag}>", attributes)
                del node.attrib[name]
        for child in list(node.iterchildren(etree.Element)):
            if child.tag in known.tags:
                pending.append((child, known.tags[child.tag]))
            elif child.tag == "composite" or next(child.iter("body", "geom", "joint"), None) is not None:
                judge(child, child.tag, f"<{child.tag}> in <{node.tag}>", list(known.tags))
                raise VecrlError(f"{source.where(child)}: MuJoCo does not read <{child.tag}> there. Move or remove it.")
            elif child.tag != "include":
                judge(child, child.tag, f"<{child.tag}> in <{node.tag}>", list(known.tags))
                node.remove(child)
    return removed


@functools.cache
def _schema() -> _Tag:
    """MuJoCo prints a tag on each line, indented by its depth and followed by its attributes, which may wrap."""
    path = [_Tag()]
    for line in mujoco.mj_printSchema(False, False).splitlines():
        if start := re.match(r"( *)(?:\(world\))?(\w+) \(([!?*R])\)", line):
            del path[len(start[1]) // 3 + 1 :]
            path.append(path[-1].tags.setdefault(start[2], _Tag()))
            if start[3] == "R":
                path[-1].tags |= dict.fromkeys(_LIKE_A_BODY if start[2] == "body" else [start[2]], path[-1])
        path[-1].attributes += line[start.end() if start else 0 :].split()
    root = path[0].tags["mujoco"]
    root.tags["worldbody"] = root.tags.pop("body")
    return root
