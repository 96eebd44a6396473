"""Checks a mesh file before trimesh sees it, since trimesh skips or misreads what is damaged, and says nothing.

Each function takes a file's bytes, and returns them in a form that trimesh reads right, or raises ValueError.
"""

import re
from collections.abc import Iterable

from lxml import etree

from vecrl.assets.xml_file import is_number

STL_HEADER_BYTES, STL_TRIANGLE_BYTES = 84, 50
_STL_LINES = ("facet", "outer", "vertex", "vertex", "vertex", "endloop", "endfacet")
_OBJ_KEPT = ("o", "g", "usemtl", "mtllib")
_OBJ_UNUSED = ("vt", "vn", "vp", "s", "l", "p")
_DAE_NUMBERS = ("float_array", "p", "vcount", "matrix", "translate", "rotate", "scale")


def checked_stl(data: bytes) -> bytes:
    count = int.from_bytes(data[STL_HEADER_BYTES - 4 : STL_HEADER_BYTES], "little")
    length = STL_HEADER_BYTES + STL_TRIANGLE_BYTES * count
    if len(data) >= length:
        if len(data[length:].strip(b"\0 \r\n")) >= STL_TRIANGLE_BYTES - 2:
            raise ValueError(f"it holds more than the {count} triangles that its header counts")
        return data[:length]
    if not re.match(rb"\W*solid\b", data, re.IGNORECASE) or b"\0" in data.rstrip(b"\0"):
        raise ValueError("it is cut off, or is not STL")
    kept, is_open = list[str](), False
    for number, (keyword, *words) in _lines(data.lower().rstrip(b"\0")):
        if keyword in ("solid", "endsolid") and is_open == (keyword == "endsolid") and not len(kept) % len(_STL_LINES):
            is_open = not is_open
        elif is_open and keyword == _STL_LINES[len(kept) % len(_STL_LINES)]:
            if keyword == "vertex":
                _check_numbers(words, f"line {number}", counts=(3,))
            kept.append(" ".join([keyword, *words]) if keyword != "facet" else "facet normal 0 0 0")
        else:
            raise ValueError(f"line {number}: '{keyword[:20]}' is out of place, so a part before it may be cut off")
    if is_open:
        raise ValueError("it is cut off: its last solid has no 'endsolid'")
    return "\n".join(["solid mesh", *kept, "endsolid mesh", ""]).encode()


def checked_obj(data: bytes) -> bytes:
    """Indices that count back from the latest vertex become absolute."""
    kept, vertices, highest, unused_since = [], 0, 0, 0
    for number, (keyword, *words) in _lines(re.sub(rb"\\\r?\n", b" ", re.sub(rb"#[^\r\n]*", b"", data))):
        if keyword == "v":
            _check_numbers(words, f"line {number}", counts=(3, 4, 6, 7))  # a weight or a colour may follow
            kept.append(f"v {words[0]} {words[1]} {words[2]}")
            vertices, unused_since = vertices + 1, unused_since or number
        elif keyword == "f":
            corners = [word.partition("/")[0] for word in words]
            indices = [int(corner) if re.fullmatch("-?[0-9]{1,12}", corner) else 0 for corner in corners]
            indices = [index + (vertices + 1) * (index < 0) for index in indices]
            if len(indices) < 3 or min(indices) < 1:
                raise ValueError(f"line {number}: '{' '.join(words)[:60]}' does not name three or more vertices")
            kept.append("f " + " ".join(map(str, indices)))
            highest, unused_since = max(highest, *indices), 0
        elif keyword in _OBJ_KEPT:
            kept.append(" ".join([keyword, *words]))
        elif keyword in ("l", "p"):
            unused_since = 0
        elif keyword not in _OBJ_UNUSED and (keyword in ("V", "F", "surf") or not re.fullmatch("[A-Za-z_]+", keyword)):
            raise ValueError(f"line {number}: '{keyword[:20]}' is not read")
    if highest > vertices:
        raise ValueError(f"a face names vertex {highest}, and there are {vertices}")
    if unused_since and 0 < highest < vertices:
        raise ValueError(f"it is cut off: no face follows the vertices from line {unused_since} on")
    return "\n".join([*kept, ""]).encode()


def checked_ply(data: bytes) -> bytes:
    header, end, body = data.partition(b"end_header")
    if re.search(rb"format\s+ascii", header):
        rows = [words for _, words in _lines(body)]
        for words in rows:
            _check_numbers(words, "its data")
        if len(rows) != (count := sum(map(int, re.findall(rb"(?m)^element\s+\S+\s+(\d+)", header)))):
            raise ValueError(f"its header counts {count} rows, and it has {len(rows)}")
        return header + end + "".join("\n" + " ".join(words) for words in rows).encode() + b"\n"
    return data


def checked_dae(data: bytes) -> bytes:
    root = etree.fromstring(data, etree.XMLParser(resolve_entities=False, no_network=True, huge_tree=True))
    sources = {node.get("id"): node for node in root.iterfind(".//*[@id]")}
    # Exporters leave NaN among the normals and texture coordinates, which give no shape.
    positions = {node.get("source", "")[1:] for node in root.iterfind(".//{*}input[@semantic='POSITION']")}
    for node in root.iter(*(f"{{*}}{tag}" for tag in _DAE_NUMBERS)):
        words, where = (node.text or "").split(), f"line {node.sourceline}"
        if not node.tag.endswith("float_array"):
            _check_numbers(words, where)
        elif node.getparent().get("id") in positions:
            _check_numbers(words, where, counts=(int(node.get("count", len(words))),))
    for node in root.iter("{*}unit"):
        _check_numbers(node.get("meter", "1").split(), f"line {node.sourceline}", counts=(1,))
    for node in root.iter("{*}instance_geometry", "{*}instance_node"):
        if node.get("url", "")[1:] not in sources:
            raise ValueError(f"line {node.sourceline}: it lacks the part '{node.get('url')}'")
    return data


def _lines(data: bytes) -> Iterable[tuple[int, list[str]]]:
    """The words of each line that has any. Names may be in any encoding, and numbers only in ASCII."""
    for number, line in enumerate(data.splitlines(), start=1):
        if words := line.decode("utf-8-sig" if number == 1 else "utf-8", "replace").split():
            yield number, words


def _check_numbers(words: list[str], where: str, counts: tuple[int, ...] = ()) -> None:
    for word in words:
        if not is_number(word):
            raise ValueError(f"{where}: '{word[:30]}' is not a number like -0.25")
    if counts and len(words) not in counts:
        raise ValueError(f"{where} has {len(words)} numbers in place of {counts[0]}")
