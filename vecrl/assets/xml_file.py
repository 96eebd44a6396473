"""XML elements that know their file and line, so that every complaint can name them."""

import contextlib
import difflib
import itertools
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lxml import etree

from vecrl.errors import VecrlError
from vecrl.support.files import MEBIBYTE, read_bytes
from vecrl.support.shell import as_command

MAX_BYTES = 16 * MEBIBYTE
MAX_DEPTH = 100
MAX_NUMBER = 1e9
MAX_ELEMENTS = 200_000
# Editors leave blank lines between a byte-order mark and the declaration, which XML forbids. The zeros are UTF-16's.
_LATE_DECLARATION = re.compile(rb"\A(\xef\xbb\xbf|\xff\xfe|\xfe\xff\0|)(\s[\s\0]*+)(<\0?\?[^>]*>\0?)")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_FOR_OTHER_PROGRAMS = ("gazebo", "ros2_control")  # their plugins have a ${...} of their own


def is_number(word: str) -> bool:
    """Stricter than `float`, which takes 1_0 and nan."""
    return _NUMBER.fullmatch(word) is not None


def nearest_name(name: str, valid: Iterable[str], likeness: float = 0.6) -> str | None:
    """The valid name of which `name` may be a misspelling."""
    by_lower_case = {candidate.lower(): candidate for candidate in valid}
    nearest = difflib.get_close_matches(name.lower()[:100], by_lower_case, n=1, cutoff=likeness)
    return by_lower_case[nearest[0]] if nearest else None


@dataclass(eq=False)
class Element:
    tag: str
    attributes: dict[str, str]
    where: str  # the file, the line, and the top-level element that this one is in
    children: list["Element"] = field(default_factory=list)
    content: str = ""  # the text between its tags
    line: int = 0

    def error(self, message: str) -> VecrlError:
        return VecrlError(f"{self.where}: {message}")

    def all(self, tag: str) -> list["Element"]:
        return [child for child in self.children if child.tag == tag]

    def optional(self, tag: str) -> "Element":
        """Returns the first child with this tag, as ROS and Isaac Gym do, or an empty element in its place."""
        return next(iter(self.all(tag)), Element(tag, {}, self.where))

    def required(self, tag: str) -> "Element":
        found = self.all(tag)
        if len(found) > 1:
            raise found[1].error(f"<{self.tag}> has a second <{tag}>. Remove one of them.")
        if not found:
            raise self.error(f"<{self.tag}> has no <{tag}>. Add one.")
        return found[0]

    def text(self, name: str) -> str:
        value = self.attributes.get(name, "").strip()
        if not value:
            raise self.error(f'<{self.tag}> has no {name}="...". Add it.')
        return value

    def numbers(self, name: str, count: int, default: list[float] | None = None) -> list[float]:
        if default is not None and name not in self.attributes:
            return default
        text = self.text(name)
        values = [float(word) if is_number(word) else math.nan for word in text.split()]
        if len(values) != count or not all(map(math.isfinite, values)):
            wanted = "a finite number" if count == 1 else f"{count} finite numbers with spaces between them"
            raise self.error(f'<{self.tag} {name}="{text}"> must be {wanted}, written like 0.25.')
        if self.tag != "limit" and max(map(abs, values)) > MAX_NUMBER:  # a huge limit means none
            raise self.error(f'<{self.tag} {name}="{text}"> is beyond {MAX_NUMBER:g}. Give it in SI units.')
        return values

    def number(self, name: str, default: float | None = None) -> float:
        return self.numbers(name, 1, None if default is None else [default])[0]

    def non_negative(self, name: str, default: float | None = None) -> float:
        value = self.number(name, default)
        if value < 0:
            raise self.error(f'<{self.tag} {name}="{value:g}"> is negative. It must be zero or more.')
        return value


def read_xml(path: Path) -> Element:
    """Returns the root element. Entities and unexpanded xacro are refused."""
    # Without recovery, it would refuse the undeclared prefixes of Gazebo's tags.
    parser = etree.XMLParser(recover=True, resolve_entities=False, no_network=True)
    root, count = None, itertools.count(1)
    with contextlib.suppress(etree.XMLSyntaxError):  # it is in the parser's log too
        root = etree.fromstring(_LATE_DECLARATION.sub(rb"\1\3\2", read_bytes(path, MAX_BYTES)), parser)

    def build(node: Any, depth: int = 0, owner: str = "", is_foreign: bool = False) -> Element:
        tag = (f"{node.prefix}:" if node.prefix else "") + node.tag.rpartition("}")[2]
        owner = f", {tag} '{node.get('name')}'" if depth == 1 and "name" in node.attrib else owner
        element = Element(tag, dict(node.attrib), f"{path}, line {node.sourceline}{owner}")
        if depth >= MAX_DEPTH or next(count) > MAX_ELEMENTS:
            limits = f"the limits are {MAX_DEPTH} levels of nesting and {MAX_ELEMENTS:,} elements"
            raise element.error(f"{limits}, far above any robot's. Check that this is the right file.")
        if tag.startswith("xacro:") or (not is_foreign and any("${" in value for value in node.values())):
            raise element.error(f"this is unexpanded xacro. Expand it first: {as_command('xacro', path)} > robot.urdf")
        is_foreign = is_foreign or tag in _FOR_OTHER_PROGRAMS
        element.children = [build(child, depth + 1, owner, is_foreign) for child in node.iterchildren(etree.Element)]
        element.content, element.line = (node.text or "").strip(), node.sourceline
        return element

    if root is not None:
        if (doctype := root.getroottree().docinfo.internalDTD) and (entities := doctype.entities()):
            raise VecrlError(f"{path}: the XML entity '{entities[0].name}' is not read. Write its value in its place.")
        robot = build(root)
    for fault in parser.error_log.filter_from_fatals():
        unreadable = root is None or "ENCODING" in fault.type_name
        remedy = "Save it as XML in UTF-8, and declare no other encoding." if unreadable else "Mend the XML there."
        raise VecrlError(f"{path}, line {fault.line}: {fault.message.strip()}. {remedy}")
    return robot
