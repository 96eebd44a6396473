"""Reads YAML files and `key=value` overrides, keeping each scalar as the text that was written.

The declared type decides what the text means. YAML's own guesses make `3e-4` a string and `no` a boolean.
"""

import itertools
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from vecrl.errors import VecrlError, printable
from vecrl.support.files import MEBIBYTE, read_bytes

MAX_BYTES = MEBIBYTE
MAX_DEPTH = 50
MAX_NODES = 100_000  # aliases can make a small file expand without bound


class Text(str):
    """A scalar or key, with the place where it was written."""

    where = ""
    line = ""  # of the file, to show in a message
    quoted = False


class Entry(dict[str, Any]):
    """What a dotted key expands to. It sets one entry of a table, where a whole mapping would replace the table."""


def located(value: object, message: str) -> VecrlError:
    if not isinstance(value, Text):
        return VecrlError(message)
    shown = f"\n    {_shown(value.line)}" if value.line else ""
    slip = _slip_in(value) or _slip_in(value.line, is_whole_line=True)
    if not slip and value.isdigit() and re.search(rf"[0-9],{re.escape(value)}", value.line):  # as in {rate: 0,001}
        slip = _slip_in("0,0")
    return VecrlError(f"{value.where}: " * bool(value.where) + message + slip + shown)


def _slip_in(text: str, is_whole_line: bool = False) -> str:
    """Advice on the slip that `text` seems to hold, if any."""
    if odd := next((each for each in text.partition(" #")[0] if _stands_for(each)), None):
        return f" It holds the character {unicodedata.name(odd)} (U+{ord(odd):04X}). {_stands_for(odd)}."
    if joined := re.match(r"\s*(?:- )?([A-Za-z_][\w.]+)(?::|\s*=\s*)([^\s:/\\]\S*)", text):
        return f" A setting needs a colon and then a space, as in '{joined[1]}: {joined[2]}'."
    if not is_whole_line and re.fullmatch(r"[-+]?[0-9.]+(,[0-9]+)+([eE][-+]?[0-9]+)?", text):
        return " Write a number with no comma, as in 0.001 or 4096, and a list in brackets."
    return " For no value, write null." if text.lower() in ("none", "nil") else ""


def _stands_for(character: str) -> str:
    """Advice for what word processors and web pages put in place of a plain character."""
    kind, plain = unicodedata.category(character), unicodedata.normalize("NFKC", character)
    if character.isascii():
        return ""
    if kind in ("Zs", "Cf"):
        return "Type a plain space in its place" if kind == "Zs" else "Delete it"
    plain = "-" if kind == "Pd" or character == "\u2212" else '"' if kind in ("Pi", "Pf") else plain
    return f"Type a plain {plain} in its place" if plain in ("-", '"', ":", ",", ".") else ""


def _shown(line: str) -> str:
    return printable(line.strip(" ")[:200])


def refuse_repeats(mapping: Mapping[str, Any]) -> None:
    """A setting can be written with dots or by nesting, so two different keys can set the same one."""
    seen: dict[str, Any] = {}
    pending = [("", mapping)]
    for prefix, inner in pending:
        for key, value in inner.items():
            if isinstance(value, Mapping) and prefix.count(".") < MAX_DEPTH:
                pending.append((f"{prefix}{key}.", value))
            elif (name := f"{prefix}{key}") in seen:
                other = f", also at {seen[name].where}" if getattr(seen[name], "where", "") else ""
                raise located(key, f"{name} is given twice{other}. Keep one of them.")
            else:
                seen[name] = key


def read_yaml(path: Path) -> dict[str, Any]:
    content = _parse(read_bytes(path, MAX_BYTES), str(path))
    if not isinstance(content, dict | None):
        raise located(content, f"{path} must be a mapping of sections, such as 'env: {{num_envs: 512}}'.")
    refuse_repeats(content or {})
    return content or {}


def parse_overrides(assignments: Sequence[str]) -> dict[str, Any]:
    """Turns ["train.gamma=0.9"] into {"train.gamma": "0.9"}. Lists and mappings are written as in YAML."""
    overrides: dict[str, Any] = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if key and equals and not value:
            raise VecrlError(f"'{assignment}' has no value. For an empty text, quote it twice: \"{key}=''\".")
        if not equals or not key:
            raise VecrlError(f"'{assignment}' is not a setting. Write key=value, such as train.learning_rate=3e-4.")
        if key in overrides:
            raise VecrlError(f"{key} is given twice. Keep one of them.")
        structured = value[0] in "[{'\"" or value in ("null", "~")
        overrides[key] = _parse(value, assignment) if structured else Text(value)
    refuse_repeats(overrides)
    return overrides


def read_overrides(path: Path) -> dict[str, Any]:
    """A YAML file of settings, as the overrides that say the same."""
    overrides: dict[str, Any] = {}
    for name, section in read_yaml(path).items():
        has_keys = isinstance(section, dict) and section
        overrides |= {_written_like(k, f"{name}.{k}"): v for k, v in section.items()} if has_keys else {name: section}
    return {key: value for key, value in overrides.items() if value is not None or "." in key}


def expand_dotted(overrides: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Returns a nested mapping for each override."""
    layers = []
    for key, value in overrides.items():
        if str(key).count(".") > MAX_DEPTH:
            raise VecrlError(f"The key {key[:40]}... nests too deeply (over {MAX_DEPTH} levels). Check it.")
        for part in reversed(str(key).split(".")):
            value = Entry({_written_like(key, part): value})
        layers.append(value)
    return layers


def _written_like(original: object, content: str) -> Text:
    text = Text(content)
    text.where, text.line = getattr(original, "where", ""), getattr(original, "line", "")
    return text


def _parse(text: bytes | str, source: str) -> Any:
    """`text` is the bytes of a file, or the value of an override, which has no lines to name."""
    nodes, lines = 0, list[str]()
    if isinstance(text, bytes):
        encoding = "utf-16" if text[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
        lines = text.decode(encoding, "replace").splitlines()

    def place(mark: Any) -> str:
        return f"{source}, line {mark.line + 1}" if mark and isinstance(text, bytes) else source

    def line_at(mark: Any) -> str:
        return "".join(lines[mark.line : mark.line + 1]) if mark else ""

    def build(node: yaml.Node, depth: int = 0) -> Any:
        nonlocal nodes
        nodes += 1
        if nodes > MAX_NODES:
            raise VecrlError(f"{source} expands to over {MAX_NODES:,} values. Remove some of its aliases.")
        if depth > MAX_DEPTH:
            raise RecursionError
        if isinstance(node, yaml.SequenceNode):
            items = [build(item, depth + 1) for item in node.value]
            for (before, after), item in zip(itertools.pairwise(node.value), items[1:], strict=True):
                is_joined = after.start_mark.index == before.end_mark.index + 1
                if is_joined and isinstance(item, Text) and not item.quoted and re.fullmatch("0[0-9]+", item):
                    raise located(item, f"'{item}' after a comma would be an item of its own in this list.")
            return items
        if isinstance(node, yaml.MappingNode):
            return build_mapping(node, depth + 1)
        if node.tag.endswith(":null"):
            return None
        scalar = Text(node.value)
        scalar.where, scalar.quoted = place(node.start_mark), bool(getattr(node, "style", None))
        scalar.line = line_at(node.start_mark)
        return scalar

    def build_mapping(node: yaml.MappingNode, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key, value = build(key_node, depth), build(value_node, depth)
            if not isinstance(key, Text):
                raise VecrlError(f"{place(key_node.start_mark)}: a key must be a name.")
            if key in own:
                raise located(key, f"'{key}' is repeated. Keep one of them.")
            if key == "<<" and not key.quoted:
                merged = value if isinstance(value, list) else [value]
                if not all(isinstance(each, dict) for each in merged):
                    raise located(key, "<< takes an alias of a mapping, such as *base, or a list of them.")
                for each in reversed(merged):  # the earlier ones win
                    inherited |= each
            else:
                own[key] = value
        return inherited | own

    try:
        root = yaml.compose(text, Loader=yaml.SafeLoader)
        return build(root) if root else None
    except yaml.MarkedYAMLError as error:
        remedy = "Use spaces, not tabs." if "\\t" in str(error.problem) else "Mend the YAML there."
        problem = Text("")
        problem.where, problem.line = place(error.problem_mark), line_at(error.problem_mark)
        # YAML joins a line that is not a setting to the next one, and may only stumble there.
        last = error.problem_mark.line if error.problem_mark else -1
        above = [(number, line) for number, line in enumerate(lines[: last + 1]) if line.strip()[:1] not in "#"]
        for number, suspect in above[-3:]:
            if _slip_in(suspect, is_whole_line=True):
                problem.where, problem.line = f"{source}, line {number + 1}", suspect
                raise located(problem, "this line is not YAML.") from None
        raise located(problem, f"{error.problem}. {remedy}") from None
    except yaml.reader.ReaderError as error:
        if isinstance(text, bytes) and error.encoding != "unicode":  # PyYAML's word for a forbidden character
            line = text.count(b"\n", 0, error.position) + 1
            raise VecrlError(f"{source}, line {line} is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
        raise VecrlError(f"{source} is not YAML text: {str(error).splitlines()[0]}. Save it as UTF-8.") from None
    except RecursionError:
        raise VecrlError(
            f"{source} nests too deeply (over {MAX_DEPTH}), or an alias holds itself. Flatten it."
        ) from None
