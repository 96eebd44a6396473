"""An MJCF file with its includes in place, checked for what MuJoCo would crash on, hang on, or take for a default."""

import contextlib
import math
import re
from pathlib import Path
from typing import Any

from lxml import etree

from vecrl.errors import VecrlError
from vecrl.support.files import is_file, read_bytes

MAX_COPIES = 10_000  # elements that <replicate> and <attach> make; MuJoCo's time grows with their square
MAX_NESTED_FILES = 20
# For a tag: the attributes whose product MuJoCo allocates, and its limit.
MAX_SIZES = {
    "hfield": (("nrow", "ncol"), 25_000_000),
    "texture": (("width", "height"), 2**28),
    "size": (("nkey",), MAX_COPIES),
    "flexcomp": (("count",), MAX_COPIES),
}
_NAMES = re.compile(
    r"name|class|childclass|model|prefix|sep|file\w*|\w*dir|(body|geom|joint|site|tendon|subtree)\d?|\w+(name|site)"
    r"|material|texture|mesh|hfield|target|frame|flex|actuator|instance|plugin|key|value|data|content_type|user"
)
_NUMBERS_MAY_BE_INFINITE = re.compile(r"\w*range|cutoff")


class Source:
    def __init__(self, path: Path, above: tuple[Path, ...] = (), sizes: dict[Path, int] | None = None) -> None:
        """`above` are the files that attach this one, and `sizes` those that have been counted."""
        self.path = path
        self.faults: list[str] = []  # in its XML; MuJoCo takes some that lxml does not
        self._files: dict[Any, Path] = {}
        self._included = {path.resolve()}
        self.root = self._read(path, 0)
        for node in self.root.iter(etree.Element):
            self._check_numbers(node)
        self.size = self._count((*above, path.resolve()), {} if sizes is None else sizes)

    def where(self, node: Any) -> str:
        return f"{self._files[node]}, line {node.sourceline}"

    def as_text(self) -> str:
        """One document for MuJoCo to read, with `modelfiledir` as its folder."""
        if self.faults:
            raise VecrlError(self.faults[0])
        for node in self.root.iter("mesh", "hfield", "texture", "model"):
            own = self._files.get(node, self.path).parent / node.get("file", "")
            if node.tag == "model" and "file" in node.attrib:
                node.set("file", str(self._find(node).absolute()))
            elif own.parent != (self.path.parent / node.get("file", "")).parent and is_file(own):
                node.set("file", str(own.absolute()))
        return str(etree.tostring(self.root, encoding="unicode"))

    def _read(self, path: Path, depth: int) -> Any:
        parser = etree.XMLParser(recover=True, resolve_entities=False, no_network=True, huge_tree=True)
        data, root = read_bytes(path), None
        if data[:2] in (b"\xff\xfe", b"\xfe\xff"):
            data = re.sub(r"<\?xml.*?\?>", "", data.decode("utf-16", "replace")).encode()
        # MuJoCo allows any bytes in a comment, and blank lines before the declaration.
        data = re.sub(rb"(?s)<!--.*?(?:-->|\Z)", lambda comment: b"\n" * comment[0].count(b"\n"), data)
        with contextlib.suppress(etree.XMLSyntaxError):  # it is in the parser's log too
            root = etree.fromstring(re.sub(rb"\A(\s+)(<\?[^>]*>)", rb"\2\1", data), parser)
        for fault in parser.error_log.filter_from_fatals():
            self.faults.append(f"{path}, line {fault.line}: {fault.message.strip()}. Mend the XML there.")
        if root is None:
            raise VecrlError(f"{path} is not XML. Check that it is the right file, and save it as UTF-8.")
        self._files |= dict.fromkeys(root.iter(), path)
        for node in list(root.iter("include")):
            # MuJoCo reports a file that is missing, or included twice.
            if node is not root and is_file(file := self._find(node)) and file.resolve() not in self._included:
                if depth >= MAX_NESTED_FILES:
                    raise VecrlError(f"{self.where(node)}: includes nest over {MAX_NESTED_FILES} deep. Flatten them.")
                self._included.add(file.resolve())
                index = node.getparent().index(node)
                node.getparent()[index : index + 1] = list(self._read(file, depth + 1))
        return root

    def _find(self, node: Any) -> Path:
        """The file that an <include> or a <model> names."""
        places = [folder / node.get("file", "") for folder in (self.path.parent, self._files[node].parent)]
        return next(filter(is_file, places), places[0])

    def _check_numbers(self, node: Any) -> None:
        for name, value in node.items():
            is_number = not _NAMES.fullmatch(name) or name == "dir"
            unread = "nan" if _NUMBERS_MAY_BE_INFINITE.fullmatch(name) else "nan|inf"
            if is_number and re.search(rf"(?i)\A\s*\Z|(?<!\S)[-+]?({unread})", value):
                raise VecrlError(
                    f'{self.where(node)}: <{node.tag} {name}="{value[:60]}"> is empty or not finite. '
                    "Give a value, or remove the attribute."
                )
        names, most = MAX_SIZES.get(node.tag, ((), 1))
        if math.prod(_product(node, name) for name in names) > most:
            size = " times ".join(names)
            raise VecrlError(f"{self.where(node)}: the {size} of a <{node.tag}> may be at most {most:,}. Reduce it.")

    def _count(self, above: tuple[Path, ...], sizes: dict[Path, int]) -> int:
        """Its elements, once <replicate> and <attach> have made their copies."""
        models = {}
        for node in self.root.iter("model"):
            if is_file(file := self._find(node).resolve()) and file.suffix.lower() not in (".mjb", ".mjz", ".zip"):
                if file in above or len(above) > MAX_NESTED_FILES:
                    raise VecrlError(
                        f"{self.where(node)}: <model> names {file}, which holds this <model> or nests over "
                        f"{MAX_NESTED_FILES} files deep. A file cannot attach itself."
                    )
                if file not in sizes:
                    sizes[file] = Source(file, above, sizes).size
                models[node.get("name")] = sizes[file]
        total, made, pending = 0, 0, [(self.root, 1)]
        while pending:
            node, copies = pending.pop()
            copies *= _product(node, "count") if node.tag == "replicate" else 1
            if node.tag == "attach":
                copies *= models.get(node.get("model"), max(models.values(), default=1))
            total, made = total + copies, made + copies * (copies > 1)
            if made > MAX_COPIES:
                raise VecrlError(
                    f"{self.where(node)}: <replicate> and <attach> make over {MAX_COPIES:,} elements, which is the "
                    "limit. Lower a count. For many copies of a scene, raise num_envs instead."
                )
            pending += [(child, copies) for child in node.iterchildren(etree.Element)]
        return total


def _product(node: Any, name: str) -> int:
    """Of an attribute's whole numbers. MuJoCo complains of any others."""
    return math.prod(int(word[:18]) for word in re.findall("[0-9]+", node.get(name, ""))[:3]) or 1
