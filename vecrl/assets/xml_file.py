"""XML elements that know their file and line, so that every complaint can name them."""

import itertools
import math
from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat

from vecrl.errors import VecrlError
from vecrl.support.files import MEBIBYTE, read_text

MAX_BYTES = 16 * MEBIBYTE
MAX_DEPTH = 100
MAX_NUMBER = 1e9
MAX_ELEMENTS = 200_000


@dataclass(eq=False)
class Element:
    tag: str
    attributes: dict[str, str]
    where: str  # the file, the line, and the top-level element that this one is in
    children: list["Element"] = field(default_factory=list)

    def error(self, message: str) -> VecrlError:
        return VecrlError(f"{self.where}: {message}")

    def all(self, tag: str) -> list["Element"]:
        return [child for child in self.children if child.tag == tag]

    def optional(self, tag: str) -> "Element":
        """Returns the one child with this tag, or an empty element in its place."""
        found = self.all(tag)
        if len(found) > 1:
            raise found[1].error(f"<{self.tag}> has a second <{tag}>. Remove one of them.")
        return found[0] if found else Element(tag, {}, self.where)

    def required(self, tag: str) -> "Element":
        if not self.all(tag):
            raise self.error(f"<{self.tag}> has no <{tag}>. Add one.")
        return self.optional(tag)

    def text(self, name: str) -> str:
        value = self.attributes.get(name, "").strip()
        if not value:
            raise self.error(f'<{self.tag}> has no {name}="...". Add it.')
        return value

    def numbers(self, name: str, count: int, default: list[float] | None = None) -> list[float]:
        if default is not None and name not in self.attributes:
            return default
        text = self.text(name)
        try:
            values = [float(word) for word in text.split()]
        except ValueError:
            values = []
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
    text = read_text(path, MAX_BYTES, encoding_hint=r"""\s*<\?xml[^>]*encoding=["']([\w.-]+)""")
    content = text.lstrip()  # XML allows nothing before its declaration, but editors leave blank lines there
    skipped_lines = text[: len(text) - len(content)].count("\n")
    parser = expat.ParserCreate()
    document = Element("", {}, str(path))
    open_elements, count = [document], itertools.count(1)

    def here() -> str:
        return f"{path}, line {parser.CurrentLineNumber + skipped_lines}"

    def start(tag: str, attributes: dict[str, str]) -> None:
        element = Element(tag, attributes, here())
        if len(open_elements) > MAX_DEPTH or next(count) > MAX_ELEMENTS:
            limits = f"the limits are {MAX_DEPTH} levels of nesting and {MAX_ELEMENTS:,} elements"
            raise element.error(f"{limits}, far above any robot's. Check that this is the right file.")
        owner = open_elements[2] if len(open_elements) > 2 else element
        if len(open_elements) > 1 and "name" in owner.attributes:
            element.where += f", {owner.tag} '{owner.attributes['name']}'"
        if tag.startswith("xacro:") or any("${" in value for value in attributes.values()):
            raise element.error(f"this is unexpanded xacro. Expand it first: xacro {path.name} > robot.urdf")
        open_elements[-1].children.append(element)
        open_elements.append(element)

    def refuse_entity(name: str, *_: object) -> None:
        raise VecrlError(f"{here()}: the XML entity '{name}' is not read. Write its value in its place.")

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: open_elements.pop()
    parser.EntityDeclHandler = refuse_entity
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        raise VecrlError(f"{here()}: {expat.ErrorString(error.code)}. Mend the XML there.") from None
    return document.children[0]
